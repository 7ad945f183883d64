"""Rebuild an MLP of any depth from weights under any names."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from jaxtyping import Int
from torch import Tensor
from torch.nn.functional import pad

from grokscope.interop import prompts
from grokscope.interop.layout import Choices, Layout, open_options
from grokscope.interop.mlp_roles import Roles, find_roles
from grokscope.interop.prompts import Room, Shape, Tokens
from grokscope.interop.state_dicts import StateDict
from grokscope.models.folded import INPUT_NAMES, freeze
from grokscope.models.mlp import EMBEDDINGS, MLP
from grokscope.models.network import Activations, Network, Readout
from grokscope.models.parts import ACTIVATIONS, NeuronLayer
from grokscope.spec import Options

# These names fix the forward pass, but for the activation: the matrices in order, as they are
# stored, and how many of them are embeddings.
_KNOWN = {
    ("W_left", "W_right", "W_in", "W_U"): 2,
    ("W_a", "W_b", "W_U"): 2,
    ("W_x", "W_y", "W", "W_U"): 2,  # Chughtai et al.
    ("lembed.weight", "rembed.weight", "linear.weight", "unembed.weight"): 2,  # Stander et al.
}
_ALWAYS_RELU = ("W_x", "lembed.weight")  # in those two projects' code
_MOST_ROLES = 24
_OFFSETS = {"input_offset", "output_offset"}
_POOLINGS = {
    "sum": "",
    "mean": "The embeddings are taken to be averaged.",
    "sum_after_layer": "The first layer is taken to add its bias once for each input.",
}


def mlp_layouts(
    weights: StateDict, hints: Options, settings: Options, shape: Shape | None, inputs: int
) -> Iterator[Layout]:
    found = find_roles(_unstacked(weights), inputs)
    found = [roles for roles in found if settings.get("layers") in (None, len(roles.later))]
    known = [roles for roles in found if _is_known(roles)][:1]
    plausible = [roles for roles in found if shape or hints.keys() & _OFFSETS or _is_square(roles)]
    for roles in known or plausible[:_MOST_ROLES]:
        room = Room(roles.vocabularies, roles.later[-1].shape[1])
        usual: dict[str, list[Any]] = {
            "tokens": prompts.tokenisations([list(INPUT_NAMES[:inputs])], room, hints, shape),
            "activation": [*ACTIVATIONS],
            "pooling": ["sum"] if known else _poolings(roles),
            "last_activation": [True, False] if len(roles.later) > 1 else [True],
        }
        # A value that has no meaning for these roles is about some other reading.
        given, stated = (
            {k: v for k, v in one.items() if v in usual.get(k, ())} for one in (hints, settings)
        )
        options, recorded = open_options(usual, given, stated)
        is_certain = bool(known) and ("activation" in hints or "activation" in recorded)
        yield Layout(
            weights,
            options,
            partial(_build, roles),
            partial(_describe, roles, room, hints, bool(known)),
            decisive={"activation": 2, "last_activation": 2},
            recorded=recorded,
            expected=_expected(roles, weights),
            is_guess=not is_certain,
            is_unfamiliar=len(roles.later) > 1 and "W_mid" not in weights,
        )


def _is_known(roles: Roles) -> bool:
    return _KNOWN.get(tuple(one.name for one in roles.matrices)) == len(roles.embeddings)


def _expected(roles: Roles, weights: StateDict) -> list[str]:
    if _is_known(roles) and roles.embeddings[0].name in _ALWAYS_RELU:
        return ["activation"]
    is_ours = {"W_in", "W_U"} <= weights.keys() and bool({"W_left", "W_E"} & weights.keys())
    return ["last_activation"] * is_ours


def _poolings(roles: Roles) -> list[str]:
    """List the ways to combine the embeddings. A linear layer on one-hot inputs sums them."""
    if not roles.is_summed or not all(one.is_lookup for one in roles.embeddings):
        return ["sum"]
    has_bias = bool(roles.first) and any(layer == 0 for _, layer in roles.biases)
    return [*_POOLINGS] if has_bias else ["sum", "mean"]


def _is_square(roles: Roles) -> bool:
    """Whether there are about as many logits as each input has tokens, or tokens of its own."""
    tokens, logits = roles.vocabularies[0], roles.later[-1].shape[1]
    return min(abs(tokens - logits), abs(tokens - roles.inputs * logits)) <= prompts.SPARE


def _unstacked(weights: StateDict) -> StateDict:
    """Split our own W_mid and b_mid, which have a first axis for the layer."""
    stacked = ("W_mid", "b_mid") if "W_mid" in weights and weights["W_mid"].ndim == 3 else ()
    parts = {f"{n}.{i}": w for n in stacked for i, w in enumerate(weights.get(n, ()))}
    return {name: w for name, w in weights.items() if name not in stacked} | parts


def _describe(
    roles: Roles, room: Room, hints: Options, is_known: bool, chosen: Choices
) -> list[str]:
    tokens: Tokens = chosen["tokens"]
    notes = (
        []
        if is_known
        else [f"Read by its shapes as an MLP: {roles}.", _POOLINGS[chosen["pooling"]]]
    )
    if not chosen["last_activation"]:
        notes.append("Its last hidden layer is taken to have no activation.")
    if (room.tokens, room.logits) != tokens.shape:
        notes.append(f"Its input is taken to be {tokens}.")
    if "activation" not in hints:
        notes.append(f"The activation is taken to be {chosen['activation']}.")
    return [note for note in notes if note]


def _build(roles: Roles, weights: StateDict, chosen: Choices) -> Network:
    tokens: Tokens = chosen["tokens"]
    dtype = torch.float64 if any(w.dtype == torch.float64 for w in weights.values()) else None
    weights = {name: w.to(dtype or w.dtype) for name, w in _unstacked(weights).items()}
    embeddings, w_in = _first_layer(roles, weights)
    matrices = [w_in, *(one.of(weights) for one in roles.later)]
    biases = [w.new_zeros(w.shape[1]) for w in matrices]
    for name, layer in roles.biases:
        biases[layer] = biases[layer] + weights[name]
    if chosen["pooling"] == "mean":
        matrices[0] = w_in / roles.inputs
    elif chosen["pooling"] == "sum_after_layer":
        biases[0] = biases[0] * roles.inputs
    if not chosen["last_activation"]:
        biases[-2:] = [biases[-2] @ matrices[-1] + biases[-1]]
        matrices[-2:] = [matrices[-2] @ matrices[-1]]

    widths = [w.shape[1] for w in matrices[:-1]]
    spans = zip(EMBEDDINGS, embeddings, tokens.offsets, tokens.shape.sizes, strict=False)
    ours = {name: w[start : start + size] for name, w, start, size in spans}
    if (
        len(roles.embeddings) == 1
        and len({*zip(tokens.offsets, tokens.shape.sizes, strict=True)}) == 1
    ):
        ours = {"W_E": ours["W_left"]}
    matrices[-1], biases[-1] = matrices[-1][:, tokens.outputs], biases[-1][tokens.outputs]
    ours |= _layers(matrices, biases, max(widths))
    network = freeze(MLP.from_weights(ours, activation=chosen["activation"]))
    return network if len(set(widths)) == 1 else UnevenMLP(network, widths)


def _first_layer(roles: Roles, weights: StateDict) -> tuple[list[Tensor], Tensor]:
    """Return an embedding for each input, and the matrix from all of them to the neurons."""
    embeddings = [one.of(weights) for one in roles.embeddings]
    first = [one.of(weights) for one in roles.first]
    like = (first or embeddings)[0]
    embeddings = embeddings or [torch.eye(roles.vocabularies[0], device="cpu").to(like)]
    first = first or [torch.eye(like.shape[1], device="cpu").to(like)]
    w_in = torch.cat(first * roles.inputs if roles.is_summed else first)
    return embeddings * (roles.inputs // len(embeddings)), w_in


def _layers(matrices: list[Tensor], biases: list[Tensor], width: int) -> StateDict:
    """Name the layers as `MLP` does. All of its hidden layers are equally wide, so pad with 0."""
    w_in, *w_mid, w_u = matrices
    b_in, *b_mid = (pad(b, (0, width - len(b))) for b in biases[:-1])
    ours = {
        "W_in": pad(w_in, (0, width - w_in.shape[1])),
        "W_U": pad(w_u, (0, 0, 0, width - len(w_u))),
    }
    if w_mid:
        padded = [pad(w, (0, width - w.shape[1], 0, width - len(w))) for w in w_mid]
        ours |= {"W_mid": torch.stack(padded), "b_mid": torch.stack(b_mid)}
    if w_mid or b_in.any():
        ours["b_in"] = b_in
    return ours | {"b_U": biases[-1]} if biases[-1].any() else ours


class UnevenMLP(Network):
    """An MLP whose layers differ in width. It hides the neurons that `_layers` padded them with."""

    def __init__(self, padded: Network, widths: list[int]) -> None:
        self.padded, self._widths = padded, widths
        self.sizes, self.classes, self.embeddings = padded.sizes, padded.classes, padded.embeddings

    def run(self, *inputs: Int[Tensor, "batch"]) -> Activations:
        found = self.padded.run(*inputs)
        layers = zip(found.layers, self._widths, strict=True)
        return found._replace(
            layers=tuple(NeuronLayer(x.pre[:, :n], x.post[:, :n]) for x, n in layers)
        )

    def readout(self) -> Readout | None:
        padded = self.padded.readout()
        return padded and padded._replace(W_U=padded.W_U[: self._widths[-1]])

    def with_embeddings(self, *embeddings: Tensor) -> Network:
        return UnevenMLP(self.padded.with_embeddings(*embeddings), self._widths)
