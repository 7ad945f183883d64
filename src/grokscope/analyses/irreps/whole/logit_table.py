"""An n x n table of logits, kept as factors because an analysis holds dozens of them at once."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.irreps.spectrum import Spectrum


@dataclass(frozen=True)
class LogitTable:
    """table[g, c] = (left @ right)[g, c] + constant[c] + by_quotient[g c⁻¹]."""

    spectrum: Spectrum
    left: Float[Tensor, "n k"]
    right: Float[Tensor, "k n"]
    constant: Float[Tensor, "n"]
    by_quotient: Float[Tensor, "n"] | None = None

    @classmethod
    def zeros(cls, spectrum: Spectrum) -> Self:
        empty = spectrum.characters[:0]
        return cls(spectrum, empty.T, empty, empty.sum(0))

    @classmethod
    def written_by(
        cls,
        spectrum: Spectrum,
        hidden: Float[Tensor, "n h"],
        irreps: Collection[str],
        w_u: Float[Tensor, "h n"],
    ) -> Self:
        """Return what the neurons' part in these irreps adds to the logits."""
        zeros = cls.zeros(spectrum)
        if spectrum.ranks @ spectrum.mask(irreps) > len(w_u):
            return replace(zeros, left=spectrum.project(hidden, irreps), right=w_u)
        basis = spectrum.basis(irreps)
        return replace(zeros, left=basis, right=basis.T @ hidden @ w_u)

    def with_outputs_in(self, irreps: Collection[str]) -> Self:
        """Project each row onto these irreps. The table must have no `by_quotient`."""
        rows = self.spectrum.project(torch.vstack([self.right, self.constant]).T, irreps).T
        return replace(self, right=rows[:-1], constant=rows[-1])

    def __getitem__(self, rows: slice) -> Float[Tensor, "rows n"]:
        table = torch.addmm(self.constant, self.left[rows], self.right)
        if self.by_quotient is not None:
            table += self.by_quotient[self.spectrum.quotients[rows]]
        return table
