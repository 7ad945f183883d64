"""The irreps and the Fourier frequencies in each input's embedding."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.irreps.parts.parts import Part
from grokscope.analyses.irreps.results.parts import EmbeddingIrreps
from grokscope.analyses.irreps.results.whole import InputEvidence
from grokscope.analyses.irreps.whole.inputs import SAMPLE, edited_logits, measure_inputs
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
    for axis in range(len(network.embeddings or ())):
        embedding = _Embedding(network, part.own, axis)
        found = embedding.measure()
        yield embedding.ablate(found) if ablate and found.shares else found


def irreps_in_inputs(
    network: Network, part: Part, irreps: Sequence[Sequence[str]]
) -> InputEvidence | None:
    """Measure and ablate these irreps, which are given for each input."""
    spans = []
    for axis, names in enumerate(irreps):
        tokens = np.flatnonzero(part.inputs[axis] >= 0)
        columns = [_entries(part, axis, part.group.irrep(name)) for name in names]
        spans.append((tokens, _basis(np.hstack([np.zeros((len(tokens), 1)), *columns]))))
    return measure_inputs(network, spans, *_examples(network, part.own))


class _Embedding:
    def __init__(self, network: Network, part: Part, axis: int) -> None:
        self._network, self._axis = network, axis
        self._inputs, self._answers = _examples(network, part)
        self._tokens = np.flatnonzero(part.inputs[axis] >= 0)
        self._elements = part.inputs[axis][self._tokens]
        self._rows = (network.embeddings or ())[axis].double().numpy()[self._tokens]
        self._centred = self._rows - self._rows.mean(0)
        bases = {irrep.name: _basis(_entries(part, axis, irrep)) for irrep in part.group.irreps}
        self._bases = {name: basis for name, basis in bases.items() if basis.size}
        self._dimensions = len(np.unique(self._elements)) - 1

    def measure(self) -> EmbeddingIrreps:
        total = np.square(self._centred).sum() or 1
        return EmbeddingIrreps(
            input=INPUT_NAMES[self._axis],
            shares={
                name: np.square(basis.T @ self._centred).sum() / total
                for name, basis in self._bases.items()
            },
            chance={name: one.shape[1] / self._dimensions for name, one in self._bases.items()},
        )

    def ablate(self, found: EmbeddingIrreps) -> EmbeddingIrreps:
        """Find by bisection how many of the strongest irreps the network needs here."""
        if edited_logits(self._network, self._network.embeddings or (), self._inputs) is None:
            return found
        ranked = sorted(found.shares, key=lambda name: -found.shares[name] / found.chance[name])
        enough = SOLVED * self._accuracy(self._rows)
        count = 1 + bisect_left(
            range(1, len(ranked)), True, key=lambda k: self._kept_accuracy(ranked[:k]) >= enough
        )
        chosen = ranked[:count]
        return found.model_copy(
            update={
                "sufficient": [name for name in found.shares if name in chosen],
                "dimensions": (self._span(chosen).shape[1], self._dimensions),
                "sample": len(self._answers),
                "kept_accuracy": self._kept_accuracy(chosen),
                "removed_accuracy": self._accuracy(self._rows - self._project(chosen)),
            }
        )

    def _span(self, irreps: Sequence[str]) -> Float[np.ndarray, "tokens rank"]:
        return _basis(np.hstack([self._bases[name] for name in irreps]))

    def _project(self, irreps: Sequence[str]) -> Float[np.ndarray, "tokens d"]:
        span = self._span(irreps)
        return np.asarray(span @ (span.T @ self._centred))

    def _kept_accuracy(self, irreps: Sequence[str]) -> float:
        return self._accuracy(self._rows.mean(0) + self._project(irreps))

    def _accuracy(self, rows: Float[np.ndarray, "tokens d"]) -> float:
        embeddings = [one.clone() for one in self._network.embeddings or ()]
        embeddings[self._axis][self._tokens] = torch.from_numpy(rows).to(embeddings[self._axis])
        logits = edited_logits(self._network, embeddings, self._inputs)
        assert logits is not None
        return float((logits.argmax(1) == self._answers).double().mean())


def _examples(network: Network, part: Part) -> tuple[list[Tensor], Tensor]:
    """Return the inputs and the answers on which an edited network is scored."""
    cells = part.sample[:SAMPLE]
    inputs = [torch.from_numpy(one.copy()) for one in np.unravel_index(cells, network.sizes)]
    return inputs, torch.from_numpy(part.outputs[part.results.flat[cells]]).long()


def _entries(part: Part, axis: int, irrep: Irrep) -> Float[np.ndarray, "tokens k"]:
    """Return columns that span the functions of one input that belong to the irrep."""
    elements = part.inputs[axis][part.inputs[axis] >= 0]
    if axis != part.point_input:
        return np.reshape(irrep.matrices[elements], (len(elements), -1))
    images = part.moves[:, elements].T
    return np.stack([np.bincount(row, irrep.character, len(images)) for row in images])


def _basis(columns: Float[np.ndarray, "tokens k"]) -> Float[np.ndarray, "tokens rank"]:
    """Return orthonormal columns that span the same space as the centred columns."""
    vectors, sizes, _ = np.linalg.svd(columns - columns.mean(0), full_matrices=False)
    return np.asarray(vectors[:, sizes > 1e-6])
