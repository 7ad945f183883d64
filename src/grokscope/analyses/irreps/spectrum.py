"""Functions on a group, split by irrep. Characters are enough for this.

The projector onto the span of an irrep's matrix entries is P[g, h] = rank / (n dim) χ(g h⁻¹).
"""

from collections.abc import Collection
from functools import lru_cache

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import one_hot

from grokscope.groups import Group
from grokscope.groups.familiar import rotations

_DENSE_ORDER, _FEW = 200, 64  # elements, and basis vectors, up to which the FFT is the slower way


class Spectrum:
    def __init__(self, group: Group) -> None:
        self.group, self.names = group, [irrep.name for irrep in group.irreps]
        self.table = torch.from_numpy(group.table.copy())
        self.ranks = as_float64([irrep.rank for irrep in group.irreps])
        self.characters = as_float64(np.stack([irrep.character for irrep in group.irreps]))
        self.quotients = torch.from_numpy(group.table[:, group.inverses])  # g h⁻¹
        turns = rotations(group) if group.order > _DENSE_ORDER else None
        self._transform = _Eigenvectors(self) if turns is None else _Hartley(self, turns)

    def mask(self, irreps: Collection[str]) -> Float[Tensor, "irreps"]:
        return as_float64([name in irreps for name in self.names])

    def basis(self, irreps: Collection[str]) -> Float[Tensor, "n rank"]:
        """Return orthonormal columns that span these irreps' entries."""
        return self._transform.basis(self._is_in(irreps))

    def project(
        self, columns: Float[Tensor, "n k"], irreps: Collection[str]
    ) -> Float[Tensor, "n k"]:
        """Return the part of the columns that lies in these irreps."""
        return self._transform.project(columns.double(), self._is_in(irreps))

    def energy(self, columns: Float[Tensor, "n k"]) -> Float[Tensor, "irreps k"]:
        """Return the squared norm of each irrep's part of each column."""
        squares = self._transform.coefficients(columns.double()).square()
        return squares.new_zeros(len(self.names), squares.shape[1]).index_add(
            0, self._transform.irrep_of, squares
        )

    def character_weights(self, matrix: Float[Tensor, "n n"]) -> Float[Tensor, "irreps"]:
        """Return the least-squares weight of each χ(g h⁻¹) in `matrix[g, h]`."""
        by_quotient = torch.bincount(self.quotients.flatten(), matrix.flatten())
        return self.characters @ by_quotient / (len(matrix) * self.characters.square().sum(1))

    def character_part(
        self, matrix: Float[Tensor, "n n"], irreps: Collection[str]
    ) -> Float[Tensor, "n"]:
        """Return the best fit of `matrix[g, h]` by these characters, as a function of g h⁻¹."""
        return (self.character_weights(matrix) * self.mask(irreps)) @ self.characters

    def _is_in(self, irreps: Collection[str]) -> Bool[Tensor, "n"]:
        return self.mask(irreps)[self._transform.irrep_of] > 0


class _Eigenvectors:
    """An orthonormal basis of any group's functions, in which each vector lies in one irrep."""

    def __init__(self, spectrum: Spectrum) -> None:
        # In the sum of k times the k-th projector, each eigenvalue names its eigenvector's irrep.
        n, irreps = spectrum.group.order, spectrum.group.irreps
        scales = as_float64([k * r.rank / (n * r.dim) for k, r in enumerate(irreps)])
        values, vectors = torch.linalg.eigh((scales @ spectrum.characters)[spectrum.quotients])
        self._vectors: Tensor = vectors
        self.irrep_of: Tensor = values.round().long()

    def coefficients(self, columns: Tensor) -> Tensor:
        return self._vectors.T @ columns

    def basis(self, is_kept: Tensor) -> Tensor:
        return self._vectors[:, is_kept]

    def project(self, columns: Tensor, is_kept: Tensor) -> Tensor:
        basis = self.basis(is_kept)
        return basis @ (basis.T @ columns)


class _Hartley:
    """Such a basis for a cyclic or dihedral group, which the FFT applies in n log n steps.

    Its vectors are cos + sin of each frequency. In a dihedral group they are the same on the
    reflections as on the rotations, or opposite. The transform is its own inverse.
    """

    def __init__(self, spectrum: Spectrum, turns: np.ndarray) -> None:
        group = spectrum.group
        reflections = np.setdiff1d(np.arange(group.order), turns)[:1]
        cosets = [turns, *(group.table[turns, s] for s in reflections)]
        self._elements = torch.from_numpy(np.stack(cosets)).long()
        self._places = self._elements.flatten().argsort()
        self.irrep_of = self.coefficients(spectrum.characters.T).abs().argmax(1)

    def coefficients(self, columns: Tensor) -> Tensor:
        return self._apply(columns[self._elements])

    def basis(self, is_kept: Tensor) -> Tensor:
        return self._functions(one_hot(is_kept.nonzero()[:, 0], len(is_kept)).T.double())

    def project(self, columns: Tensor, is_kept: Tensor) -> Tensor:
        if is_kept.sum() <= _FEW:
            basis = self.basis(is_kept)
            return basis @ (basis.T @ columns)
        return self._functions(self.coefficients(columns) * is_kept[:, None])

    def _functions(self, coefficients: Tensor) -> Tensor:
        return self._apply(torch.unflatten(coefficients, 0, self._elements.shape))[self._places]

    @staticmethod
    def _apply(by_coset: Float[Tensor, "cosets turns k"]) -> Float[Tensor, "n k"]:
        # NumPy's FFT, unlike MKL's, accepts an array with no columns.
        waves = np.fft.fft2(by_coset.numpy(), axes=(0, 1), norm="ortho")
        return torch.from_numpy(waves.real - waves.imag).flatten(0, 1)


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


def principal_plane(rows: Float[np.ndarray, "n d"]) -> Float[np.ndarray, "n 2"]:
    """Return the rows' first two principal components."""
    u, s, _ = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    xy = np.pad(u * s, [(0, 0), (0, 2)])[:, :2]
    return np.asarray(xy * np.sign(xy[np.abs(xy).argmax(0), [0, 1]]))  # LAPACK's signs vary
