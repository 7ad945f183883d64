"""Solve for the inputs' group elements when those of the values are known."""

import itertools
from collections.abc import Sequence

import numpy as np

from grokscope.groups.cayley import Cayley
from grokscope.tables.plain import PlainTable
from grokscope.tables.structure.core import Core
from grokscope.tables.structure.fit import Fit, fit, product_word
from grokscope.tables.symmetry import rows_along


def factorise(products: np.ndarray, group: Cayley) -> list[np.ndarray] | None:
    """Return the only candidates for f, g, ... with `products[a, b, ...]` = f(a) g(b) ...

    All factors but the first are the identity at the first defined cell. Each further factor is
    read from one cell, so the caller must check the rest. Return None if cells are too few.
    """
    factors = [np.full(size, -1) for size in products.shape]
    start = np.unravel_index(np.argmax(products >= 0), products.shape)
    for factor, index in zip(factors[1:], start[1:], strict=True):
        factor[index] = group.identity
    while any(factor.min() < 0 for factor in factors):
        if not sum(_solve(products, group, factors, axis) for axis in range(products.ndim)):
            return None
    return factors


def _solve(products: np.ndarray, group: Cayley, factors: Sequence[np.ndarray], axis: int) -> int:
    """Fill in the factors of one input that the others' now determine, and return how many."""
    indices = [np.flatnonzero((one < 0) == (i == axis)) for i, one in enumerate(factors)]
    if not all(map(len, indices)):
        return 0
    rows = rows_along(products[np.ix_(*indices)], axis)
    solved = np.flatnonzero(rows.max(1) >= 0)
    cells = np.argmax(rows[solved] >= 0, axis=1)
    others = [i for i in range(products.ndim) if i != axis]
    places = np.unravel_index(cells, [len(indices[i]) for i in others])
    known = [factors[i][indices[i][place]] for i, place in zip(others, places, strict=True)]
    rest = rows[solved, cells]
    for before in known[:axis]:
        rest = group.table[group.inverses[before], rest]
    for after in reversed(known[axis:]):
        rest = group.table[rest, group.inverses[after]]
    factors[axis][indices[axis][solved]] = rest
    return len(solved)


def fit_product(table: PlainTable, core: Core, group: Cayley, elements: np.ndarray) -> Fit | None:
    """Fit a product of all inputs, in any order, given the group element of each value."""
    products = np.append(elements, -1)[core.values]
    if not np.array_equal(products < 0, core.values < 0):
        return None
    for order in itertools.permutations(range(products.ndim)):
        if (factors := factorise(products.transpose(order), group)) is None:
            return None
        factors = [factors[order.index(axis)] for axis in range(products.ndim)]
        if order == (1, 0):  # ba is the inverse of a⁻¹b⁻¹, so two inputs need no other word
            factors, order = [group.inverses[factor] for factor in factors], (0, 1)
        found = fit(table, group, core.expand(*factors), product_word(order))
        if found and found.is_one_to_one:
            return found
    return None
