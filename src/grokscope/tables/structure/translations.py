"""Fit T[a, b] = h(f(a) g(b)) in any group, if f or g is onto and h is one-to-one.

If T[a, b] = h(f(a) g(b)), multiplying on the left by one element permutes the rows and the values
together. Sending one row to another determines that permutation, cell by cell. A few such
permutations generate the group. Cells may be empty, and columns missing.
"""

from collections.abc import Sequence

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.axioms import check_group
from grokscope.groups.cayley import Cayley, spanning_tree, table_from_rows
from grokscope.tables.plain import PlainTable
from grokscope.tables.structure.core import Core
from grokscope.tables.structure.fit import Fit
from grokscope.tables.structure.products import fit_product


def fit_whole_group(table: PlainTable, core: Core) -> Fit | None:
    """Fit a group with one element for each row, or each column, and for each value."""
    occurring, values = np.unique(np.append(core.values, -1), return_inverse=True)
    occurring, values = occurring[1:], values[:-1].reshape(core.values.shape) - 1
    for rows in values, values.T:
        if len(rows) == len(occurring) and (recovered := _recover(rows)):
            group, of_values = recovered
            elements = np.full(table.n_values, -1)
            elements[occurring] = of_values
            if found := fit_product(table, core, group, elements):
                return found
    return None


def regular_group(identity: int, permutations: Sequence[np.ndarray]) -> Cayley | None:
    """Return the group in which these transitive permutations are products on the left, if any."""
    product = table_from_rows(len(permutations[0]), identity, permutations)
    try:
        check_group(product, [""] * len(product), "")
    except GrokscopeError:
        return None
    return Cayley(product)


def _recover(values: np.ndarray) -> tuple[Cayley, np.ndarray] | None:
    """Return a group whose elements are the rows, and the element of each value."""
    n = len(values)
    rows, columns = np.nonzero(values >= 0)
    row_of = np.full_like(values, -1)  # by value and column
    row_of[values[rows, columns], columns] = rows
    by_fullness = np.argsort(np.sum(values < 0, axis=1), kind="stable").tolist()
    first = by_fullness[0]
    on_rows, on_values, reached = [], [], {first}
    for target in by_fullness:
        if target not in reached:
            if (maps := _translation(values, row_of, first, target)) is None:
                return None
            on_rows.append(maps[0])
            on_values.append(maps[1])
            reached.update(h for _, _, h in spanning_tree(first, on_rows))
            if len(reached) < 2 ** len(on_rows):  # in a group, each generator doubles the orbit
                return None
    if not on_rows or (group := regular_group(first, on_rows)) is None:
        return None
    start = int(values[first, np.argmax(values[first] >= 0)])
    elements = np.full(n, -1)
    elements[start] = first
    for value, generator, image in spanning_tree(start, on_values):
        elements[image] = on_rows[generator][elements[value]]
    return (group, elements) if len(np.unique(elements[elements >= 0])) == n else None


def _translation(
    values: np.ndarray, row_of: np.ndarray, source: int, target: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the permutations of rows and of values that follow from moving one row to another."""
    n = len(values)
    on_rows, on_values = np.full(n, -1), np.full(n, -1)
    on_rows[source] = target
    fresh = np.array([source])
    while len(fresh):
        fresh = _extend(on_values, values[fresh], values[on_rows[fresh]])
        fresh = _extend(on_rows, row_of[fresh], row_of[on_values[fresh]])
    if all(np.array_equal(np.sort(one), np.arange(n)) for one in (on_rows, on_values)):
        return on_rows, on_values
    return None


def _extend(mapping: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Add these pairs to a partial map, and return the points that are new to it."""
    was_unknown = mapping < 0
    usable = (sources >= 0) & (targets >= 0) & was_unknown[sources]
    mapping[sources[usable]] = targets[usable]
    return np.flatnonzero(was_unknown & (mapping >= 0))
