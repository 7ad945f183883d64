"""The ways to read a transformer as a sorter. Only its answers can tell which is right."""

import copy
import itertools
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import nn

from grokscope.errors import GrokscopeError
from grokscope.interop.forward_passes import as_transformer_weights
from grokscope.interop.state_dicts import find_state_dict
from grokscope.models.parts import ACTIVATIONS
from grokscope.models.transformer import Transformer
from grokscope.spec import Options
from grokscope.tasks.sequences.sorting.sorter import Sorter

_MOST_SPECIAL = 3  # START, MID and perhaps padding


class Layout(NamedTuple):
    """Which of a model's tokens are which."""

    values: int
    first: int
    """The token of the smallest value."""
    start: int | None
    mid: int

    def sorter(self, model: Transformer) -> Sorter:
        """Return the model as a sorter, with tokens renumbered so that the values come first."""
        count, first = len(model.W_E), self.first
        if first:
            model = copy.deepcopy(model)
            for weights, axis in (model.W_E, 0), (model.W_U, 1), (model.unembed.b_U, 0):
                if weights is not None:
                    weights.data = weights.data.roll(-first, axis)
        start = None if self.start is None else (self.start - first) % count
        return Sorter(model.requires_grad_(False), start, (self.mid - first) % count)

    def __str__(self) -> str:
        start = "no START" if self.start is None else f"START {self.start}"
        last = self.first + self.values - 1
        return f"the values are tokens {self.first} to {last}, with {start} and MID {self.mid}"


def transformers(model: Any, hints: Options) -> list[tuple[Transformer, Options]]:
    """Return each float32 transformer that the weights fit, with the hints that choose it."""
    if isinstance(model, Transformer):
        hints = {**hints, "layer_norm": False}
    weights = {}
    if isinstance(model, nn.Module | Mapping):
        with suppress(GrokscopeError):  # whoever reads it next will say what is wrong
            weights = find_state_dict(model.state_dict() if isinstance(model, nn.Module) else model)
    known = model.activation if isinstance(model, Transformer) else hints.get("activation")
    found = []
    for ours, chosen in as_transformer_weights(weights, hints):
        ours = {name: w.to(torch.float32) for name, w in ours.items()}
        is_open = "blocks.0.mlp.W_in" in ours and not known
        for activation in ACTIVATIONS if is_open else [known or "relu"]:
            choice = {**chosen, "activation": activation} if is_open else chosen
            found.append((Transformer.from_weights(ours, activation=activation), choice))
    return found


def layouts(model: Transformer, hints: Options) -> list[Layout]:
    """Return the possible layouts, likeliest first. An even context suggests a START token."""
    found = [
        layout
        for layout in _all_layouts(len(model.W_E), model.W_U.shape[1])
        if hints.get("values", layout.values) == layout.values > 1
        and hints.get("start", layout.start is not None) == (layout.start is not None)
        and hints.get("mid", layout.mid) == layout.mid
    ]
    has_start = (model.n_ctx or 0) % 2 == 0
    return sorted(found, key=lambda layout: (layout.start is not None) != has_start)


def lengths(model: Transformer, layout: Layout, hints: Options) -> list[int]:
    """Return the possible list lengths: first the one that fills the context, then others."""
    room = (model.n_ctx or 2**20) - (layout.start is not None)
    if "length" in hints:
        return [hints["length"]] * (2 * hints["length"] <= room)
    likeliest = (room - 1) // 2 if model.n_ctx else min(5, layout.values)
    others = range(min(room // 2, max(likeliest + 1, 16), 64), 1, -1)
    return [n for n in dict.fromkeys([likeliest, *others]) if n > 0]


def _all_layouts(tokens: int, logits: int) -> Iterator[Layout]:
    for special in range(1, _MOST_SPECIAL + 1):
        values = tokens - special
        for first, spare in (0, range(values, tokens)), (special, range(special)):
            if logits == tokens or (first == 0 and values <= logits < tokens):
                pairs = [*itertools.permutations(spare, 2), *((None, mid) for mid in spare)]
                yield from (Layout(values, first, start, mid) for start, mid in pairs)
