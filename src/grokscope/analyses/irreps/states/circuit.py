"""A model of running products, and the sequences that it is measured on."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import nn

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.models.recurrent import Recurrent
from grokscope.models.transformer import Transformer
from grokscope.tasks.sequences.running.products import draw_sequences
from grokscope.training.data import Sequences

_TOKENS = 2**14  # at a time, which bounds the memory


class RunningCircuit:
    """A model of running products. Get one as `run.circuit`."""

    def __init__(self, model: nn.Module, group: Group, length: int, batch_size: int = 0) -> None:
        self.model, self.group, self.length = model, group, length
        self.batch_size = batch_size

    def predict(self, tokens: Int[np.ndarray, "batch pos"]) -> Int[np.ndarray, "batch pos"]:
        """Return the element that the model predicts at each position."""
        return np.concatenate([self.model(one).argmax(-1) for one in self._chunks(tokens)])

    def state(self, tokens: Int[np.ndarray, "batch pos"]) -> Float[np.ndarray, "batch state"]:
        """Return the state after each sequence. A transformer's is its last residual stream."""
        return np.concatenate([self._state(one) for one in self._chunks(tokens)])

    @cached_property
    def sample(self) -> Sequences:
        """Random sequences of the training length, enough for about 20 of each product."""
        return draw_sequences(self.group, self.length, max(2000, 20 * self.group.order), (0, 2))

    def _state(self, tokens: torch.Tensor) -> torch.Tensor:
        if isinstance(model := self.model, Recurrent):
            return model.continue_from(None, tokens)[1]
        assert isinstance(model, Transformer)
        name = f"blocks.{len(model.blocks) - 1}.hook_resid_post" if model.blocks else "hook_embed"
        return model.run_with_cache(tokens, names_filter=name)[1][name][:, -1]

    def _chunks(self, tokens: np.ndarray) -> Sequence[torch.Tensor]:
        given = np.asarray(tokens)
        is_whole = given.dtype.kind in "iu" and given.ndim == 2 and given.size
        if not (is_whole and 0 <= given.min() <= given.max() < self.group.order):
            raise GrokscopeError(f"Give rows of elements, each from 0 to {self.group.order - 1}.")
        return torch.split(torch.from_numpy(given).long(), max(1, _TOKENS // given.shape[1]))

    def __repr__(self) -> str:
        return f"<RunningCircuit on {self.group.name}>"
