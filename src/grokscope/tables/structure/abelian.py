"""Fit T[a, b] = h(f(a) + g(b)) in an abelian group to a partial table, with h one-to-one.

Each cell gives an equation f(a) + g(b) = u(value) over the integers. Most unknowns follow from a
few by substitution. The remaining equations are relations among those few, and diagonalising them,
as for the Smith normal form, gives the largest abelian group in which all the equations hold.
"""

import math

import numpy as np

from grokscope.groups import families
from grokscope.tables.plain import PlainTable
from grokscope.tables.structure.core import Core
from grokscope.tables.structure.fit import Fit, fit, largest_order
from grokscope.tables.structure.result import Undecided

_MAX_GENERATORS = 48
_MAX_COEFFICIENT = 2**56  # so that the sums between two checks fit in 64 bits
_BLOCK = 2**14  # equations checked at a time
_TOO_LARGE = "it is part of an abelian group's table, because its equations leave too much open"


def fit_abelian(table: PlainTable, core: Core) -> Fit | None:
    """Fit part of an abelian group's table. Return None if no abelian group of any order fits."""
    n_rows, n_columns = core.values.shape
    rows, columns = np.nonzero(core.values >= 0)
    values = np.unique(core.values[rows, columns], return_inverse=True)[1]
    first_value = n_rows + n_columns  # rows, columns and values form one list of unknowns
    equations = np.stack([rows, n_rows + columns, first_value + values])
    vectors = _substitute(equations)
    moduli = [0] * vectors.shape[1]  # 0 stands for the integers
    for start in range(0, len(rows), _BLOCK):
        f, g, u = equations[:, start : start + _BLOCK]
        while (residuals := _reduce(vectors[f] + vectors[g] - vectors[u], moduli)).any():
            vectors, moduli = _impose(residuals[residuals.any(1).argmax()], vectors, moduli)
            if not _are_distinct(vectors[first_value:]):
                return None
    if not moduli or not _are_distinct(vectors[first_value:]):
        return None
    moduli = _make_finite(vectors[first_value:], moduli, largest_order(table))
    elements = np.ravel_multi_index(tuple(_reduce(vectors, moduli).T), moduli)
    group = families.direct_product([families.cyclic(modulus) for modulus in moduli])
    return fit(table, group, core.expand(elements[:n_rows], elements[n_rows:first_value]))


def _substitute(equations: np.ndarray) -> np.ndarray:
    """Write every unknown as an integer combination of a few, with the first cell's as zero."""
    vectors = np.zeros((equations.max() + 1, _MAX_GENERATORS), np.int64)
    is_known = np.zeros(len(vectors), bool)
    is_known[equations[:, 0]] = True
    generators = 0
    while not is_known.all():
        missing = np.sum(~is_known[equations], axis=0)
        equations, missing = equations[:, missing > 0], missing[missing > 0]
        if missing.min() > 1:
            if generators == _MAX_GENERATORS:
                raise Undecided(_TOO_LARGE)
            nearest = equations[:, missing.argmin()]
            free = nearest[is_known[nearest].argmin()]
            vectors[free, generators], is_known[free] = 1, True
            generators += 1
            continue
        solvable = equations[:, missing == 1]
        for role, sign in enumerate((-1, -1, 1)):
            chosen = solvable[:, ~is_known[solvable[role]]]
            unknowns, first = np.unique(chosen[role], return_index=True)
            f, g, u = vectors[chosen[:, first]]  # the unknown's own vector is still zero
            vectors[unknowns], is_known[unknowns] = sign * (f + g - u), True
        _check_size(vectors)
    return vectors[:, :generators]


def _impose(
    relation: np.ndarray, vectors: np.ndarray, moduli: list[int]
) -> tuple[np.ndarray, list[int]]:
    """Return the vectors and moduli of the quotient group in which a relation is zero."""
    size = len(moduli)
    matrix = np.vstack([np.diag(moduli), relation]).astype(object)  # Python's integers are exact
    basis = np.eye(size, dtype=object)
    for i in range(size):
        while (block := matrix[i:, i:]).any():
            # Move the smallest entry to the corner, and take remainders of its row and column.
            row, column = min(np.argwhere(block) + i, key=lambda at: abs(matrix[tuple(at)]))
            matrix[[i, row]] = matrix[[row, i]]
            for array in matrix, basis:
                array[:, [i, column]] = array[:, [column, i]]
            matrix[i + 1 :] -= np.outer(matrix[i + 1 :, i] // matrix[i, i], matrix[i])
            quotients = matrix[i, i + 1 :] // matrix[i, i]
            for array in matrix, basis:
                array[:, i + 1 :] -= np.outer(array[:, i], quotients)
            if not (matrix[i + 1 :, i].any() or matrix[i, i + 1 :].any()):
                break
    kept = [i for i in range(size) if abs(matrix[i, i]) != 1]
    moduli = [abs(matrix[i, i]) for i in kept]
    _check_size(np.array(moduli, object))
    vectors = _reduce(vectors.astype(object) @ basis[:, kept], moduli)
    _check_size(vectors)
    return vectors.astype(np.int64), moduli


def _make_finite(values: np.ndarray, moduli: list[int], limit: int) -> list[int]:
    """Replace each copy of the integers by the smallest cyclic group that keeps values apart."""
    for size in range(2, limit + 1):
        finite = [modulus or size for modulus in moduli]
        if math.prod(finite) > limit:
            break
        if math.prod(finite) >= len(values) and _are_distinct(_reduce(values, finite)):
            return finite
    raise Undecided(
        f"it is part of the table of an abelian group of order at most {limit:,}, because only "
        "a larger one was found, which would say little about it"
    )


def _reduce(vectors: np.ndarray, moduli: list[int]) -> np.ndarray:
    reduced = vectors.copy()
    for i, modulus in enumerate(moduli):
        if modulus:
            reduced[:, i] %= modulus
    return reduced


def _are_distinct(vectors: np.ndarray) -> bool:
    return len({vector.tobytes() for vector in vectors}) == len(vectors)


def _check_size(integers: np.ndarray) -> None:
    if np.abs(integers).max(initial=0) > _MAX_COEFFICIENT:
        raise Undecided(_TOO_LARGE)
