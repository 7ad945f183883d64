"""The irreps and the Fourier frequencies in each input's embedding."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.causal.edits import Weights
from grokscope.analyses.causal.engine import score
from grokscope.analyses.causal.forward import can_edit_embeddings
from grokscope.analyses.irreps.inputs import SAMPLE, Span, measure_inputs
from grokscope.analyses.irreps.parts.parts import Part
from grokscope.analyses.irreps.results.parts import EmbeddingIrreps
from grokscope.analyses.irreps.results.whole import InputEvidence
from grokscope.groups import Irrep
from grokscope.models.folded import INPUT_NAMES
from grokscope.models.network import Network
from grokscope.results import SOLVED


def fourier_shares(network: Network) -> dict[str, list[float]]:
    """Return each embedding's share of variance at the frequencies from 1 to half its size."""
    shares = {}
    for name, rows in zip(INPUT_NAMES, network.embeddings or (), strict=False):
        n = len(rows)
        power = np.square(np.abs(np.fft.fft(rows.double().numpy(), axis=0))).sum(1)
        folded = np.bincount(np.minimum(np.arange(n), n - np.arange(n)), power)[1:]
        shares[name] = (folded / (folded.sum() or 1)).tolist()
    return shares


def embedding_irreps(network: Network, part: Part, *, ablate: bool) -> Iterator[EmbeddingIrreps]:
    """Measure each known embedding, on the rows of the inputs that lie in the group."""
    is_ablated = ablate and can_edit_embeddings(network)
    for axis in range(len(network.embeddings or ())):
        embedding = _Embedding(network, part.own, axis)
        found = embedding.measure()
        yield embedding.ablate(found) if is_ablated and found.shares else found


def irreps_in_inputs(
    network: Network, part: Part, irreps: Sequence[Sequence[str]]
) -> InputEvidence | None:
    """Measure and ablate these irreps, which are given for each input."""
    spans = [_span(part, axis, names) for axis, names in enumerate(irreps)]
    return measure_inputs(network, spans, part.own.examples(SAMPLE))


class _Embedding:
    def __init__(self, network: Network, part: Part, axis: int) -> None:
        self._network, self._part, self._axis = network, part, axis
        self._table, self._examples = (network.embeddings or ())[axis], part.examples(SAMPLE)
        self._dimensions = len(np.unique(part.inputs[axis][part.inputs[axis] >= 0])) - 1

    def measure(self) -> EmbeddingIrreps:
        spans = {x.name: _span(self._part, self._axis, [x.name]) for x in self._part.group.irreps}
        spans = {name: span for name, span in spans.items() if span.basis.size}
        return EmbeddingIrreps(
            input=INPUT_NAMES[self._axis],
            shares={name: span.share(self._table) for name, span in spans.items()},
            chance={name: span.basis.shape[1] / self._dimensions for name, span in spans.items()},
        )

    def ablate(self, found: EmbeddingIrreps) -> EmbeddingIrreps:
        """Find by bisection how many of the strongest irreps the network needs here."""
        ranked = sorted(found.shares, key=lambda name: -found.shares[name] / found.chance[name])
        enough = SOLVED * self._accuracy(self._table)

        def is_enough(count: int) -> bool:
            only, _ = _span(self._part, self._axis, ranked[:count]).split(self._table)
            return self._accuracy(only) >= enough

        chosen = ranked[: 1 + bisect_left(range(1, len(ranked)), True, key=is_enough)]
        span = _span(self._part, self._axis, chosen)
        kept, removed = map(self._accuracy, span.split(self._table))
        return found.model_copy(
            update={
                "sufficient": [name for name in found.shares if name in chosen],
                "dimensions": (span.basis.shape[1], self._dimensions),
                "sample": len(self._examples),
                "kept_accuracy": kept,
                "removed_accuracy": removed,
            }
        )

    def _accuracy(self, table: Tensor) -> float:
        tables = [*(self._network.embeddings or ())]
        tables[self._axis] = table
        return score(self._network, self._examples, [Weights(tables)])[0].accuracy.all


def _span(part: Part, axis: int, irreps: Sequence[str]) -> Span:
    rows = np.flatnonzero(part.inputs[axis] >= 0)
    entries = (_entries(part, axis, part.group.irrep(name)) for name in irreps)
    columns = np.hstack([np.zeros((len(rows), 1)), *entries])
    vectors, sizes, _ = np.linalg.svd(columns - columns.mean(0), full_matrices=False)
    return Span(rows, vectors[:, sizes > 1e-6])


def _entries(part: Part, axis: int, irrep: Irrep) -> Float[np.ndarray, "tokens k"]:
    """Return columns that span the functions of one input that belong to the irrep."""
    elements = part.inputs[axis][part.inputs[axis] >= 0]
    if axis != part.point_input:
        return np.reshape(irrep.matrices[elements], (len(elements), -1))
    images = part.moves[:, elements].T
    return np.stack([np.bincount(row, irrep.character, len(images)) for row in images])
