"""What the state of a model of running products holds of the product."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import nn

from grokscope.analyses.causal.edits import INITIAL_STATE, Replace, Rows
from grokscope.analyses.causal.engine import score
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.irreps.spectrum import spectrum_of
from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.models.recurrent import Recurrent
from grokscope.models.transformer import Transformer
from grokscope.results import Rate, wilson
from grokscope.tasks.sequences.running.products import draw_sequences
from grokscope.training.data import Sequences

_CONTINUED = 4  # elements that are read after the state is replaced
_TOKENS = 2**14  # at a time, which bounds the memory


class RunningCircuit:
    """A model of running products. Get one as `run.circuit`."""

    def __init__(self, model: nn.Module, group: Group, length: int) -> None:
        self.model, self.group, self.length = model, group, length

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


def _mean_states(circuit: RunningCircuit) -> tuple[Float[np.ndarray, "n state"], float]:
    """Return the mean final state for each product, and the total variance of the state."""
    tokens, products = circuit.sample
    states, last, n = circuit.state(tokens).astype(float), products[:, -1], circuit.group.order
    sums, counts = np.zeros((n, states.shape[1])), np.bincount(last, minlength=n)
    np.add.at(sums, last, states - states.mean(0))
    return states.mean(0) + sums / np.maximum(counts, 1)[:, None], float(states.var(0).sum())


def irrep_shares(circuit: RunningCircuit) -> dict[str, float]:
    """Return the share of the state's variance that is a function of the product in each irrep."""
    group, (means, variance) = circuit.group, _mean_states(circuit)
    spectrum = spectrum_of(group)
    shares = spectrum.energy(torch.from_numpy(means)).sum(1) / group.order / (variance or 1)
    return dict(zip(spectrum.names[1:], shares[1:].tolist(), strict=True))


def from_mean_states(circuit: RunningCircuit) -> Rate | None:
    """Start a recurrent model from the mean state of a product, and see if it goes on from there.

    If it does, the product is all that it needs of the sequence so far. None for a transformer.
    """
    if not isinstance(model := circuit.model, Recurrent):
        return None
    tokens, products = map(
        torch.from_numpy, draw_sequences(circuit.group, 1 + _CONTINUED, 2000, (0, 3))
    )
    start = Rows(torch.from_numpy(_mean_states(circuit)[0])[tokens[:, 0]], "example")
    examples = Examples((tokens[:, 1:],), products[:, 1:])
    (found,) = score(model, examples, [Replace(INITIAL_STATE, start)])
    share, count = found.accuracy.all, len(examples)
    return Rate(value=share, interval=wilson(share, count), count=count)
