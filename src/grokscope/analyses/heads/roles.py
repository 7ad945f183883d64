"""Measuring each head: where it attends, what it moves, and what the model does without it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

from grokscope.analyses.causal.ablation import Cut
from grokscope.analyses.causal.attention import head_place
from grokscope.analyses.causal.cases import Cases, cases_of
from grokscope.analyses.causal.cuts import Cutter
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.causal.inside import Inputs, Inside
from grokscope.analyses.causal.scoring import score_logits
from grokscope.analyses.causal.sites import Site
from grokscope.analyses.causal.subjects import inside_of
from grokscope.analyses.heads.rules import Text, fit_rules
from grokscope.analyses.subject import Subject
from grokscope.models.folded import INPUT_NAMES
from grokscope.models.transformer import Transformer
from grokscope.results import Result

_SPARE, _ROUNDING = 0.02, 1e-6
_EXAMPLES, _FEWEST = 256, 64
_CELLS, _WORK = 2**18, 5 * 10**9  # of one head's patterns; tokens times `cost`


class HeadRole(Result):
    head: str
    """As `LAYER.HEAD`."""
    queries: str
    """`answers` or `prompt`: where it matters most. What follows is measured from there."""
    attends_to: list[str]
    """The simple rule that fits its attention, and any that fit nearly as well."""
    attention: float | None
    """The share of its attention that follows that rule."""
    if_even: float | None
    """The share that even attention would put there."""
    coverage: float | None
    """The share of the queries to which the rule applies."""
    moves: dict[str, float]
    """How much of the variance of what it carries is explained by each fact about the key."""
    attends_to_answer: float | None
    """How often the token that it attends to most is the model's answer."""
    accuracy_without: float
    """With its output replaced by its mean at each position."""


class Heads(Result):
    examples: int
    accuracy: float
    """Of the intact model on those."""
    roles: list[HeadRole]
    spare: list[str]
    """The heads whose removal, one at a time, costs under two points of accuracy."""
    accuracy_without_spare: float
    """With all of those removed at once."""


class _Sample(NamedTuple):
    examples: Examples
    lengths: Tensor | None
    text: Text


def find_roles(subject: Subject) -> Heads | None:
    """Return None if the model has no attention that can be seen."""
    if not ((inside := inside_of(subject, rebuilt=True)) and inside.attention_layers):
        return None
    sample = examples, lengths, text = _sample(inside, cases_of(subject))
    patterns = _patterns(inside, examples.inputs)
    if patterns.shape[-1] != text.tokens.shape[1]:  # its positions are not the tokens
        return None
    layers, removals = inside.attention_layers, _Removals(inside, sample)
    heads = [(i, j) for i in layers for j in range(inside.place(head_place(i)).heads)]
    without, are_late = zip(*map(removals.effect, heads), strict=True)
    queries = [text.is_asked if is_late else text.is_real & ~text.is_asked for is_late in are_late]

    def attend(given: Text) -> Tensor:
        return patterns if given is text else _patterns(inside, given.tokens)

    fits, values = fit_rules(text, attend, torch.stack(queries, 1)), _values(inside, examples)
    roles = []
    for i, (layer, head) in enumerate(heads):
        pattern, copied = patterns[:, i], None
        if are_late[i] and lengths is not None and examples.targets.ndim == 2:
            is_answer = text.tokens.gather(1, pattern.argmax(2)) == removals.logits.argmax(2)
            copied = float(is_answer[text.is_asked].double().mean())
        role = HeadRole(
            head=f"{layer}.{head}",
            queries="answers" if are_late[i] else "prompt",
            **fits[i]._asdict(),
            moves=_moved(text, values[i], (pattern * queries[i][..., None]).sum(1)),
            attends_to_answer=copied,
            accuracy_without=without[i],
        )
        roles.append(role)
    spare = [i for i, accuracy in enumerate(without) if accuracy > removals.accuracy - _SPARE]
    return Heads(
        examples=len(examples),
        accuracy=removals.accuracy,
        roles=roles,
        spare=[roles[i].head for i in spare],
        accuracy_without_spare=removals.score([heads[i] for i in spare])[1],
    )


class _Removals:
    def __init__(self, inside: Inside, sample: _Sample) -> None:
        self._examples, lengths, self._text = sample
        self._run = inside.rerun(self._examples.inputs)
        self._cutter = Cutter(inside, self._examples, lengths)
        self._last = 0 if lengths is None else inside.attention_layers[-1]
        self.logits, (self._loss, self.accuracy) = self._run([]), self.score([])

    def score(
        self, heads: Sequence[tuple[int, int]], positions: Tensor | None = None
    ) -> tuple[float, float]:
        """Return the loss and the accuracy with the means in place of these heads' outputs."""
        edits = self._cutter.edits([Cut(False, None, tuple(heads), instead="mean")])
        logits = self._run([replace(edit, positions=positions) for edit in edits])
        loss, accuracy, _ = score_logits(logits, self._examples.targets).mean(0).tolist()
        return loss, accuracy

    def effect(self, head: tuple[int, int]) -> tuple[float, bool]:
        """Return the accuracy without it, and whether it does most where an answer is asked."""
        (loss, accuracy), text = self.score([head]), self._text
        if head[0] >= self._last or text.is_asked.equal(text.is_real):
            return accuracy, True
        return accuracy, self.score([head], text.is_asked)[0] >= (self._loss + loss) / 2


def attention_shift(subject: Subject, untrained: Subject) -> list[list[float]] | None:
    """Return for each layer and head the share of its attention that training moved elsewhere."""
    now, then = inside_of(subject), inside_of(untrained)
    if not (now and then and now.attention_layers):
        return None
    examples, lengths, text = _sample(now, cases_of(subject))
    after, before = (_patterns(one, examples.inputs) for one in (now, then))
    if after.shape[-1] != text.tokens.shape[1]:
        return None
    moved = ((after - before).abs().sum(3) / 2).transpose(1, 2)
    # The answers may be a small part of a sequence, and yet be all that a head works on.
    parts = [text.is_asked] if lengths is None else [text.is_asked, text.is_real]
    shifts = torch.stack([moved[part].mean(0) for part in parts]).amax(0)
    heads = [now.place(head_place(layer)).heads for layer in now.attention_layers]
    return [one.tolist() for one in torch.split(shifts, heads)]


def cost(inside: Inside) -> int:
    """Return its weights times its heads, each of which takes a pass."""
    heads = sum(inside.place(head_place(layer)).heads for layer in inside.attention_layers)
    return heads * sum(one.numel() for one in inside.module.parameters())


def _patterns(inside: Inside, inputs: Inputs) -> Float[Tensor, "examples head query key"]:
    """Return those of all layers' heads, in order."""
    places = [inside.place(head_place(layer, "pattern")) for layer in inside.attention_layers]
    each = zip(places, inside.read(inputs, [*map(Site, places)]), strict=True)
    by_head = [torch.unflatten(x.float(), 2, (place.heads, -1)) for place, x in each]
    return torch.cat(by_head, 2).transpose(1, 2)


def _sample(inside: Inside, cases: Cases) -> _Sample:
    width = len(inside.positions) or cases.examples.inputs[0].shape[1]
    affordable = max(_FEWEST, _WORK // (width * cost(inside) + 1))
    examples = next(cases.examples.batches(min(_EXAMPLES, affordable, max(8, _CELLS // width**2))))
    steps = torch.arange(width, device="cpu").expand(len(examples), -1)
    if cases.lengths is None:
        named = dict(zip(INPUT_NAMES, examples.inputs, strict=False))
        tokens = torch.stack([named.get(x, 0 * examples.targets) for x in inside.positions], 1)
        text = Text(width * tokens + steps, steps >= 0, steps == width - 1, (), inside.positions)
        return _Sample(examples, None, text)
    lengths, targets = cases.lengths[: len(examples)], examples.targets
    is_asked = targets.any(2) if targets.ndim == 3 else targets >= 0
    text = Text(examples.inputs[0], steps < lengths[:, None], is_asked, cases.outputs.labels)
    return _Sample(examples, lengths, text)


def _values(inside: Inside, examples: Examples) -> list[Float[Tensor, "examples key width"]]:
    """Return what each head can take from each position, scaled by its W_O if that is known."""
    sites = [inside.site(head_place(layer, "v")) for layer in inside.attention_layers]
    each = zip(sites, inside.read(examples.inputs, sites), strict=True)
    values = [own for site, every in each for own in every.chunk(site.place.heads, 2)]
    if not isinstance(inside.module, Transformer):
        return values
    maps = [w_o.detach() for block in inside.module.layers for w_o in block.attn.W_O]
    return [own @ torch.linalg.qr(w_o.T).R.T for own, w_o in zip(values, maps, strict=True)]


def _moved(text: Text, values: Tensor, weights: Float[Tensor, "examples key"]) -> dict[str, float]:
    """Return the share of the values' variance that each fact explains, as they are attended to.

    Each key is predicted by the mean of the other keys that have the same fact.
    """
    tokens, positions = text.tokens, torch.arange(values.shape[1], device="cpu")
    facts = {"token": tokens, "position": positions.expand_as(tokens)}
    if not text.names:
        facts["previous token"] = functional.pad(tokens + 1, (1, -1))
    x, w = values.double().flatten(0, 1), weights.double().flatten()
    centred = x - w @ x / w.sum()
    if w @ centred.square().sum(1) <= _ROUNDING * w @ x.square().sum(1):
        return {}
    shares, weighted = {}, w[:, None] * centred
    for name, fact in ((name, fact.flatten()) for name, fact in facts.items()):
        others = fact.bincount(w)[fact] - w
        sums = x.new_zeros(int(fact.max()) + 1, x.shape[1]).index_add_(0, fact, weighted)
        predicted = (sums[fact] - weighted) / others.clamp(min=_ROUNDING)[:, None]
        counted = w * (others > _ROUNDING)
        left, total = (counted @ one.square().sum(1) for one in (centred - predicted, centred))
        shares[name] = float((1 - left / total).nan_to_num(0).clamp(min=0))
    return shares
