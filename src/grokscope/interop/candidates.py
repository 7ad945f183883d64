"""The ways to read a model as a network. Only its answers can tell which is right."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.interop import prompts
from grokscope.interop.black_box import BlackBox, Encoder, LogitTable, call
from grokscope.interop.mlp_layouts import as_mlp_weights, trimmed
from grokscope.interop.state_dicts import StateDict, as_tensor, describe, find_state_dict, is_array
from grokscope.interop.transformer_layouts import as_transformer_weights
from grokscope.models.folded import Prompt, freeze, random_inputs
from grokscope.models.mlp import MLP
from grokscope.models.network import Network
from grokscope.models.parts import ACTIVATIONS, squared_norm
from grokscope.models.transformer import Transformer
from grokscope.spec import Options


class Candidate(NamedTuple):
    order: int
    build: Callable[[], Network]
    notes: tuple[str, ...] = ()
    """What it assumes."""
    is_trimmed: bool = False
    """Whether it leaves tokens unused with no better reason than to get this order."""


def candidates(model: Any, hints: Options, order: int | None) -> list[Candidate]:
    """List the ways to read a model, the likeliest first. `order` is the named group's.

    A module gets called and hooked, so it should be a `private_copy`.
    """
    if "hidden" in hints and not isinstance(model, nn.Module):
        raise GrokscopeError("`hidden` names a layer of an nn.Module, and this is not one.")
    if isinstance(model, MLP | Transformer) and "hidden" not in hints:
        own = {**hints, "activation": model.activation, "layer_norm": False}
        return _of_weights(find_state_dict(model.state_dict()), own, order)
    if isinstance(model, nn.Module):
        return _of_module(model, hints, order)
    if isinstance(model, Mapping) and is_array(model.get("logits")):
        model = model["logits"]
    if isinstance(model, Mapping) and len(model) == 1 and all(map(is_array, model.values())):
        (model,) = model.values()
    if is_array(model):
        table = LogitTable(as_tensor(model))
        return [Candidate(table.classes, lambda: table)]
    if callable(model):
        return _of_callable(model, hints, order)
    weights = find_state_dict(model)
    if not (found := _of_weights(weights, hints, order)):
        raise GrokscopeError(
            f"These weights are in no layout that grokscope knows: {describe(weights)}. In Python, "
            "pass gs.analyze the nn.Module itself, its logits, or for one hidden layer the arrays "
            '{"W_a": (n, h), "W_b": (n, h), "W_U": (h, n)}, with "b_in" and "b_U" if it has them.'
        )
    return found


def _of_weights(weights: StateDict, hints: Options, order: int | None) -> list[Candidate]:
    found = []
    for activation in [hints["activation"]] if "activation" in hints else ACTIVATIONS:
        assumed = [f"The activation is taken to be {activation}."] * ("activation" not in hints)
        for one in _of_layouts(weights, activation, hints, order):
            build = partial(_with_norm, one.build, weights)
            found.append(one._replace(build=build, notes=(*one.notes, *assumed)))
    return found


def _of_layouts(
    weights: StateDict, activation: str, hints: Options, order: int | None
) -> Iterator[Candidate]:
    start, first_logit = hints.get("input_offset", 0), hints.get("output_offset", 0)
    for ours, assumed in as_mlp_weights(weights):
        room = min(len(ours["W_left"]) - start, ours["W_U"].shape[1] - first_logit)
        for n, is_trimmed in _orders(room, order, hints):
            build = partial(_mlp, trimmed(ours, n, start, first_logit), activation)
            spare = n < max(len(ours["W_left"]), ours["W_U"].shape[1])
            notes = assumed + [f"Only {n} of its tokens and logits are elements."] * spare
            yield Candidate(n, build, tuple(notes), is_trimmed)
    for ours, assumed in as_transformer_weights(weights, hints):
        model = Transformer.from_weights(ours, activation=activation)
        for words in prompts.templates(hints, model.n_ctx):
            inputs = len(model.W_E) - max(start, len(prompts.specials(words)))
            for n, is_trimmed in _orders(
                min(inputs, model.W_U.shape[1] - first_logit), order, hints
            ):
                for prompt in prompts.prompts(words, n, hints):
                    if all(t < len(model.W_E) for t in prompt.tokens if isinstance(t, int)):
                        build = partial(freeze, model, prompt)
                        yield Candidate(n, build, (*assumed, prompts.in_words(prompt)), is_trimmed)


def _orders(room: int, named: int | None, hints: Options) -> list[tuple[int, bool]]:
    """All the tokens that there is room for, or fewer, and whether that is a stretch."""
    is_explained = bool({"template", "input_offset", "output_offset"} & hints.keys())
    fewer = [named] if named and named < room else [room - 1, room - 2]
    return [(n, n < room and not is_explained) for n in [room, *fewer] if n > 0]


def _mlp(weights: StateDict, activation: str) -> Network:
    return freeze(MLP.from_weights(weights, activation=activation))


def _with_norm(build: Callable[[], Network], weights: StateDict) -> Network:
    """Build the network, and record the squared norm of the original weights."""
    network = build()
    network.squared_weights = squared_norm(weights.values())
    return network


def _of_module(module: nn.Module, hints: Options, order: int | None) -> list[Candidate]:
    """As one of our models if one gives the same logits, since that allows every analysis."""
    layers = [name for name, _ in module.named_modules() if name]
    if (hidden := hints.get("hidden")) is not None and hidden not in layers:
        raise GrokscopeError(f"The module has no layer {hidden!r}. It has: {', '.join(layers)}.")
    outside = _of_callable(module, hints, order)
    inside: list[Candidate] = []
    with suppress(GrokscopeError):
        inside = [] if hidden else _of_weights(find_state_dict(module.state_dict()), hints, order)
    answers = [_sample(one) for one in outside]

    def gives_same_logits(one: Candidate) -> bool:
        ours = _sample(one)
        alike = (theirs for theirs in answers if theirs.shape == ours.shape)
        return any((ours - theirs).norm() <= 1e-5 * theirs.norm() for theirs in alike)

    return [
        one._replace(notes=tuple(note for note in one.notes if note.startswith("Its input")))
        for one in inside
        if gives_same_logits(one)
    ] or outside


def _sample(candidate: Candidate) -> Tensor:
    network = candidate.build()
    logits = network.run(*random_inputs(network.sizes, 32)).logits.double()
    return logits - logits.mean(1, keepdim=True)  # so that log-probabilities match too


def _of_callable(model: Callable[..., Any], hints: Options, order: int | None) -> list[Candidate]:
    found, errors = [], []
    first_logit = hints.get("output_offset", 0)
    zeros = torch.zeros(3, dtype=torch.long, device="cpu")
    for encoders in _conventions(model, hints, order):
        try:
            # Element 0 of the smallest group is safe to ask about, and tells the number of logits.
            width = call(model, encoders(1)[0][0](zeros, zeros), 3).shape[1] - first_logit
        except Exception as error:  # the user's code, called in a way that it may not expect
            errors.append(error)
            continue
        orders = _orders(width, order, hints)
        for n, is_trimmed in orders:
            for encode, note in encoders(n):
                with suppress(Exception):
                    call(model, encode(zeros + n - 1, zeros + n - 1), 3)
                    outputs = slice(first_logit, first_logit + n)
                    build = partial(BlackBox, model, encode, outputs, hints.get("hidden"))
                    found.append(Candidate(n, build, (note,), is_trimmed))
    if not found:
        cause = f" The first raised {errors[0]!r}." if errors else ""
        raise GrokscopeError(
            "Cannot get logits from the model as model(pairs), model(a, b), model(tokens) or "
            f"model(one_hot).{cause} Wrap it in a function from a tensor of shape (k, 2) to logits."
        )
    # A logit that could not be an input is no element, so leaving it out is no stretch.
    largest = max(one.order for one in found)
    return [one._replace(is_trimmed=one.is_trimmed and one.order < largest) for one in found]


def _conventions(
    model: Callable[..., Any], hints: Options, order: int | None
) -> Iterator[Callable[[int], list[tuple[Encoder, str]]]]:
    """Ways to call it. Each gives, for an order, its encoders and what they assume."""

    def with_tokens(words: list[str], n: int) -> list[tuple[Encoder, str]]:
        return [
            (partial(_tokens, p), prompts.in_words(p)) for p in prompts.prompts(words, n, hints)
        ]

    for words in sorted(prompts.templates(hints), key=len):
        yield partial(with_tokens, words)
    yield lambda _: [(lambda a, b: (a, b), "It is called as model(a, b).")]
    layers = model.modules() if isinstance(model, nn.Module) else ()
    first = next((layer for layer in layers if isinstance(layer, nn.Linear)), None)
    if size := first.in_features // 2 if first else order:
        encode = partial(_one_hot, size, first.weight.dtype if first else torch.float32)
        yield lambda _: [(encode, "Its input is taken to be a and b one-hot, side by side.")]


def _tokens(prompt: Prompt, a: Tensor, b: Tensor) -> tuple[Tensor]:
    sides = {"a": a + prompt.input_offset, "b": b + prompt.input_offset}
    return (torch.stack([sides[t] if isinstance(t, str) else 0 * a + t for t in prompt.tokens], 1),)


def _one_hot(size: int, dtype: torch.dtype, a: Tensor, b: Tensor) -> tuple[Tensor]:
    return (nn.functional.one_hot(torch.stack([a, b], 1), size).flatten(1).to(dtype),)
