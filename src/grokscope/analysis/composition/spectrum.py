"""Functions on a group, split by irrep. Characters are enough for this.

The projector onto the span of an irrep's matrix entries is P[g, h] = rank / (n dim) χ(g h⁻¹).
"""

from collections.abc import Collection

import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.groups import Group


class Spectrum:
    def __init__(self, group: Group) -> None:
        self.names = [irrep.name for irrep in group.irreps]
        self.characters = torch.stack([as_float64(irrep.character) for irrep in group.irreps])
        scales = as_float64([irrep.rank / (group.order * irrep.dim) for irrep in group.irreps])
        self._kernels = self.characters * scales[:, None]
        self._quotients = torch.from_numpy(group.table[:, group.inverses])  # g h⁻¹

    def sum_by_quotient(self, matrix: Float[Tensor, "n n"]) -> Float[Tensor, "n"]:
        """For each element x, the sum of the entries [g, h] with g h⁻¹ = x."""
        return torch.bincount(self._quotients.flatten(), matrix.flatten())

    def energy(self, columns: Float[Tensor, "n k"]) -> Float[Tensor, "irreps"]:
        """The squared norm of each irrep's part of the columns. They sum to the whole."""
        return (self._kernels @ self.sum_by_quotient(columns @ columns.T)).clamp(min=0)

    def project(
        self, columns: Float[Tensor, "n k"], irreps: Collection[str]
    ) -> Float[Tensor, "n k"]:
        """The part of the columns that lies in these irreps."""
        chosen = as_float64([name in irreps for name in self.names])
        return (chosen @ self._kernels)[self._quotients] @ columns


def as_float64(values: object) -> Tensor:
    return torch.tensor(values, dtype=torch.float64, device="cpu")
