"""The intact network on every cell of a table: the engine's case of no edits."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from jaxtyping import Bool, Float, Int

from grokscope.analyses.causal import scoring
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
        if scored.margins is not None and (layer := network.folded_layer()) and layer.tolerance:
            # These scores are a stand-in's, so the module decides where the two could disagree.
            margins, doubt = scored.margins.numpy(), 4 * layer.tolerance
            is_close = (margins >= -doubt) & ((margins <= doubt) | ~is_right[cells])
            _run_again(network, values, tuple(one[is_close] for one in cells), is_right)
    if not np.isfinite(loss.sum() + energy):
        raise GrokscopeError(NOT_FINITE)
    _KNOWN[network] = values, (found := CellScores(loss, is_right, right, energy))
    return found


def _run_again(
    network: Network, values: np.ndarray, cells: tuple[np.ndarray, ...], out: np.ndarray
) -> None:
    """Write whether `Network.run` is right on each of these cells."""
    size = scoring.batch_size(network.classes)
    for start in range(0, len(cells[0]), size):
        some = tuple(one[start : start + size] for one in cells)
        logits = network.run(*map(torch.from_numpy, some)).logits
        out[some] = scoring.is_right(logits, torch.from_numpy(values[some]).long())
