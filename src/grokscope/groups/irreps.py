"""Real irreps, and their orthogonal matrices from the table alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Float

from grokscope.groups.cayley import Cayley, Elements, frozen, spanning_tree
from grokscope.groups.characters import IrrepType, real_characters
from grokscope.groups.familiar import frequency, rotations
from grokscope.groups.irrep_names import name_irreps

_TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Irrep:
    """A real irreducible representation."""

    name: str
    dim: int
    type: IrrepType
    rank: int
    """The dimension of the span of its matrix entries: dim², dim²/2 or dim²/4, by type."""
    character: Float[np.ndarray, "n"] = field(repr=False)
    """The trace of each element's matrix."""
    aliases: tuple[str, ...]
    _group: Cayley = field(repr=False)

    @property
    def kernel(self) -> Elements:
        """The elements whose matrix is the identity."""
        return np.flatnonzero(self.character == self.dim)

    @property
    def faithful(self) -> bool:
        """Whether different elements always have different matrices."""
        return len(self.kernel) == 1

    @cached_property
    def matrices(self) -> Float[np.ndarray, "n dim dim"]:
        """Orthogonal matrices with `matrices[a] @ matrices[b] == matrices[ab]`."""
        if self.dim == 1:
            matrices = self.character[:, None, None]
        elif (turns := rotations(self._group)) is not None:
            matrices = _planar_matrices(self._group, turns, frequency(self.character, turns))
        else:
            matrices = _matrices_from_regular(self._group, self)
        _check(self._group, self, matrices)
        return frozen(matrices)


def find_irreps(group: Cayley) -> tuple[Irrep, ...]:
    return tuple(
        Irrep(name, one.dim, one.type, one.rank, one.values, tuple(aliases), group)
        for (name, *aliases), one in name_irreps(group, real_characters(group))
    )


def projector(group: Cayley, irreps: Sequence[Irrep]) -> Float[np.ndarray, "n n"]:
    """Return the projector P[g, h]: the sum over these irreps of rank / (n dim) χ(g⁻¹h)."""
    kernel = sum((r.rank / r.dim * r.character for r in irreps), np.zeros(group.order))
    return np.asarray((kernel / group.order)[group.table][group.inverses])


def _planar_matrices(group: Cayley, turns: Elements, k: int) -> Float[np.ndarray, "n 2 2"]:
    """The paper's matrices: r rotates by 2πk/m, and the first reflection flips the y axis."""
    m = len(turns)
    angles = 2 * np.pi * (k * np.arange(m) % m) / m
    cos, sin = np.cos(angles), np.sin(angles)
    matrices = np.zeros((group.order, 2, 2))
    matrices[turns] = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)
    for s in np.setdiff1d(np.arange(group.order), turns)[:1]:
        matrices[group.table[turns, s]] = matrices[turns] * [1, -1]
    return matrices


def _matrices_from_regular(group: Cayley, irrep: Irrep) -> Float[np.ndarray, "n dim dim"]:
    """Return the irrep's matrices, from one copy of it inside the left regular representation.

    A random symmetric matrix C[g, h] = w(g⁻¹h) commutes with that representation. Inside the
    irrep's isotypic component, each of its eigenspaces is therefore a single copy.
    """
    n, d, rng = group.order, irrep.dim, np.random.default_rng(0)
    component = _orthonormal(projector(group, [irrep]) @ rng.normal(size=(n, irrep.rank)))
    w = rng.normal(size=n)
    commuting = (w + w[group.inverses])[group.table][group.inverses]
    copy = component @ np.linalg.eigh(component.T @ commuting @ component)[1][:, -d:]
    # LAPACK's basis of an eigenspace is arbitrary. This one depends on the space alone.
    basis = copy @ _orthonormal(copy.T @ rng.normal(size=(n, d)))

    rows = [group.table[s] for s in group.generators]
    images = [_nearest_orthogonal(basis[row].T @ basis) for row in rows]
    matrices = np.zeros((n, d, d))
    matrices[group.identity] = np.eye(d)
    for g, s, h in spanning_tree(group.identity, rows):
        matrices[h] = images[s] @ matrices[g]
    return matrices


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    q, r = np.linalg.qr(columns)
    return np.asarray(q * np.sign(r.diagonal()))


def _nearest_orthogonal(matrix: np.ndarray) -> np.ndarray:
    u, _, vt = np.linalg.svd(matrix)
    return np.asarray(u @ vt)


def _check(group: Cayley, irrep: Irrep, matrices: Float[np.ndarray, "n dim dim"]) -> None:
    """Raise unless the matrices are an orthogonal representation with the irrep's character."""
    errors = [
        np.trace(matrices, axis1=1, axis2=2) - irrep.character,
        matrices[group.inverses] - matrices.swapaxes(1, 2),
        *(matrices[s] @ matrices - matrices[group.table[s]] for s in group.generators),
    ]
    if not all(np.abs(error).max() < _TOLERANCE for error in errors):
        raise ArithmeticError(f"The matrices found for {irrep.name} are not a representation.")
