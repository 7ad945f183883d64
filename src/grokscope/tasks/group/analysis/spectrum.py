"""Functions on a group, split by irrep. Characters are enough for this.

The projector onto the span of an irrep's matrix entries is P[g, h] = rank / (n dim) χ(g h⁻¹).
"""

from collections.abc import Collection
from functools import lru_cache

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.groups import Group


class Spectrum:
    def __init__(self, group: Group) -> None:
        self.group, self.names = group, [irrep.name for irrep in group.irreps]
        self.table = torch.from_numpy(group.table.copy())
        self.ranks = as_float64([irrep.rank for irrep in group.irreps])
        self.characters = as_float64(np.stack([irrep.character for irrep in group.irreps]))
        self.quotients = torch.from_numpy(group.table[:, group.inverses])  # g h⁻¹
        # In the sum of k times the k-th projector, each eigenvalue names its eigenvector's irrep.
        scales = as_float64(
            [k * r.rank / (group.order * r.dim) for k, r in enumerate(group.irreps)]
        )
        values, self._basis = torch.linalg.eigh((scales @ self.characters)[self.quotients])
        self._irrep_of = values.round().long()

    def mask(self, irreps: Collection[str]) -> Float[Tensor, "irreps"]:
        return as_float64([name in irreps for name in self.names])

    def basis(self, irreps: Collection[str]) -> Float[Tensor, "n rank"]:
        """Return orthonormal columns that span these irreps' entries."""
        columns: Tensor = self._basis[:, self.mask(irreps)[self._irrep_of] > 0]
        return columns

    def project(
        self, columns: Float[Tensor, "n k"], irreps: Collection[str]
    ) -> Float[Tensor, "n k"]:
        """Return the part of the columns that lies in these irreps."""
        basis = self.basis(irreps)
        return basis @ (basis.T @ columns.double())

    def energy(self, columns: Float[Tensor, "n k"]) -> Float[Tensor, "irreps k"]:
        """Return the squared norm of each irrep's part of each column."""
        squares: Tensor = (self._basis.T @ columns.double()).square()
        return squares.new_zeros(len(self.names), squares.shape[1]).index_add(
            0, self._irrep_of, squares
        )

    def character_weights(self, matrix: Float[Tensor, "n n"]) -> Float[Tensor, "irreps"]:
        """Return the least-squares weight of each χ(g h⁻¹) in `matrix[g, h]`."""
        by_quotient = torch.bincount(self.quotients.flatten(), matrix.flatten())
        return self.characters @ by_quotient / (len(matrix) * self.characters.square().sum(1))

    def character_part(
        self, matrix: Float[Tensor, "n n"], irreps: Collection[str]
    ) -> Float[Tensor, "n n"]:
        weights = self.character_weights(matrix) * self.mask(irreps)
        return (weights @ self.characters)[self.quotients]


@lru_cache(maxsize=1)
def spectrum_of(group: Group) -> Spectrum:
    """Return the group's spectrum, which all the snapshots of a run share."""
    return Spectrum(group)


def as_float64(values: object) -> Tensor:
    return torch.tensor(values, dtype=torch.float64, device="cpu")


def ratio(part: Tensor, whole: Tensor) -> Tensor:
    """Divide, with 0 where `whole` is 0."""
    return torch.where(whole > 0, part / whole, 0)


def cosine(one: Tensor, other: Tensor) -> float:
    return float(ratio((one * other).sum(), one.norm() * other.norm()))
