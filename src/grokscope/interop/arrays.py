"""A model given as nothing but its logits for every input."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int
from torch import Tensor

from grokscope.errors import GrokscopeError
from grokscope.interop import prompts
from grokscope.interop.layout import Layout
from grokscope.interop.prompts import Room, Shape, Tokens
from grokscope.interop.state_dicts import as_tensor, is_array
from grokscope.models.folded import INPUT_NAMES
from grokscope.models.network import Activations, Network
from grokscope.spec import Options


class LogitTable(Network):
    """Logits for every input, with an axis for each input and a last one for the classes."""

    def __init__(self, logits: Tensor, tokens: Tokens) -> None:
        (self.sizes, self.classes), self._logits, self._tokens = tokens.shape, logits, tokens

    def run(self, *inputs: Int[Tensor, "batch"]) -> Activations:
        rows = self._logits[tuple(self._tokens.encode(inputs).T)]
        return Activations(rows[:, self._tokens.outputs].double())


def logits_or_same(model: Any) -> Any:
    """Return the array of a dictionary that holds nothing but logits."""
    if isinstance(model, Mapping) and is_array(model.get("logits")):
        return model["logits"]
    if isinstance(model, Mapping) and len(model) == 1 and all(map(is_array, model.values())):
        return next(iter(model.values()))
    return model


def array_layout(array: Any, hints: Options, shape: Shape | None, counts: Sequence[int]) -> Layout:
    logits = as_tensor(array)
    sizes = tuple(logits.shape[:-1])
    if len(sizes) == 1 and 1 not in counts[:1]:  # one row for each input
        sizes = shape.sizes if shape else (math.isqrt(len(logits)),) * 2
        sizes = sizes if math.prod(sizes) == len(logits) else (math.isqrt(len(logits)),) * 2
    if len(sizes) not in counts or not logits.numel() or math.prod(sizes) != logits[..., 0].numel():
        raise GrokscopeError(
            "An array of logits has an axis for each input and then one for the classes, as in "
            f"(n, n, n), or is (n * n, n). This is {tuple(logits.shape)}. For weights, pass a "
            "dictionary of them by name."
        )
    room = Room(sizes, logits.shape[-1])
    tokens = prompts.tokenisations([list(INPUT_NAMES[: len(sizes)])], room, hints, shape)

    def build(source: Any, chosen: Options) -> Network:
        if np.shape(source) != logits.shape:
            raise GrokscopeError("It has another shape than the final model.")
        return LogitTable(as_tensor(source).reshape(*sizes, -1), chosen["tokens"])

    def notes(chosen: Options) -> list[str]:
        is_whole = chosen["tokens"].shape == (room.tokens, room.logits)
        return [] if is_whole else [f"Its input is taken to be {chosen['tokens']}."]

    return Layout(logits, {"tokens": tokens}, build, notes)
