"""The intact network on every cell of a table: the engine's case of no edits."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Bool, Float, Int

from grokscope.analyses.causal.engine import score_batches
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.causal.variants import Variant
from grokscope.errors import GrokscopeError
from grokscope.models.network import Network

NOT_FINITE = "The model's logits hold NaN or infinity, so it has no analysis."


class CellScores(NamedTuple):
    """Undefined cells hold zeros. Only a network that `is_compiled` gives the last two."""

    loss: Float[np.ndarray, "*sizes"]
    is_right: Bool[np.ndarray, "*sizes"]
    right_logits: Float[np.ndarray, "*sizes"]
    energy: float
    """The sum of the squares of the centred logits."""


# Several analyses need this pass, which is the slowest step on a large table.
_KNOWN: WeakKeyDictionary[Network, tuple[np.ndarray, CellScores]] = WeakKeyDictionary()


def score_cells(network: Network, values: Int[np.ndarray, "*sizes"]) -> CellScores:
    if (known := _KNOWN.get(network)) and np.array_equal(known[0], values):
        return known[1]
    loss, is_right, right = (np.zeros(values.shape, kind) for kind in (float, bool, np.float32))
    energy = 0.0
    for batch, scored in score_batches(network, Examples.of_table(values), [Variant.of([])]):
        cells = tuple(one.numpy() for one in batch.inputs)
        loss[cells], is_right[cells], _ = scored.scores[0].numpy().T
        if scored.right is not None and scored.energy is not None:
            right[cells] = scored.right.numpy()
            energy += float(scored.energy.double().sum())
    if not np.isfinite(loss.sum() + energy):
        raise GrokscopeError(NOT_FINITE)
    _KNOWN[network] = values, (found := CellScores(loss, is_right, right, energy))
    return found
