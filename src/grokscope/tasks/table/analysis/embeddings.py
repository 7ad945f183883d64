"""The irreps and the Fourier frequencies in each input's embedding."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import torch
from jaxtyping import Float

from grokscope.errors import GrokscopeError
from grokscope.groups import Irrep
from grokscope.models.folded import INPUT_NAMES
from grokscope.models.network import Network
from grokscope.results import SOLVED
from grokscope.tasks.table.analysis.parts import Part
from grokscope.tasks.table.analysis.result import EmbeddingIrreps
from grokscope.tasks.table.analysis.scores import logit_blocks

_SAMPLE = 4096  # cells on which an edited network is scored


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
        if ablate and found.shares:
            with suppress(GrokscopeError):  # a black box cannot be edited
                found = embedding.ablate(found)
        yield found


class _Embedding:
    def __init__(self, network: Network, part: Part, axis: int) -> None:
        self._network, self._part, self._axis = network, part, axis
        self._tokens = np.flatnonzero(part.inputs[axis] >= 0)
        self._elements = part.inputs[axis][self._tokens]
        self._rows = (network.embeddings or ())[axis].double().numpy()[self._tokens]
        self._centred = self._rows - self._rows.mean(0)
        bases = {irrep.name: _basis(self._entries(irrep)) for irrep in part.group.irreps}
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
                "kept_accuracy": self._kept_accuracy(chosen),
                "removed_accuracy": self._accuracy(self._rows - self._project(chosen)),
            }
        )

    def _entries(self, irrep: Irrep) -> Float[np.ndarray, "tokens k"]:
        """Return columns that span the functions of this input that belong to the irrep."""
        if self._axis != self._part.point_input:
            return np.reshape(irrep.matrices[self._elements], (len(self._elements), -1))
        images = self._part.moves[:, self._elements].T
        return np.stack([np.bincount(row, irrep.character, len(images)) for row in images])

    def _span(self, irreps: Sequence[str]) -> Float[np.ndarray, "tokens rank"]:
        return _basis(np.hstack([self._bases[name] for name in irreps]))

    def _project(self, irreps: Sequence[str]) -> Float[np.ndarray, "tokens d"]:
        span = self._span(irreps)
        return np.asarray(span @ (span.T @ self._centred))

    def _kept_accuracy(self, irreps: Sequence[str]) -> float:
        return self._accuracy(self._rows.mean(0) + self._project(irreps))

    def _accuracy(self, rows: Float[np.ndarray, "tokens d"]) -> float:
        part, embeddings = self._part, [one.clone() for one in self._network.embeddings or ()]
        embeddings[self._axis][self._tokens] = torch.from_numpy(rows).to(embeddings[self._axis])
        edited, cells = self._network.with_embeddings(*embeddings), part.sample[:_SAMPLE]
        answers = torch.cat([logits.argmax(1) for _, logits in logit_blocks(edited, cells)])
        return float(np.mean(answers.numpy() == part.outputs[part.results.flat[cells]]))


def _basis(columns: Float[np.ndarray, "tokens k"]) -> Float[np.ndarray, "tokens rank"]:
    """Return orthonormal columns that span the same space as the centred columns."""
    vectors, sizes, _ = np.linalg.svd(columns - columns.mean(0), full_matrices=False)
    return np.asarray(vectors[:, sizes > 1e-6])
