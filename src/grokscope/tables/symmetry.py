"""What repeats in a table: equal rows and columns, and inputs that can be exchanged."""

import itertools
from collections.abc import Sequence

import numpy as np

from grokscope.groups.cayley import MAX_ORDER
from grokscope.tables.plain import PlainTable

_PROBE = 32  # cells compared first, which rule out most pairs of rows


def positions(labels: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """Return the index of each label in `among`, or -1 where it is absent."""
    index = {label: i for i, label in enumerate(among)}
    return np.array([index.get(label, -1) for label in labels])


def as_operation(table: PlainTable) -> np.ndarray | None:
    """Return the values with all inputs and the values numbered as the first input is.

    Return None unless all inputs range over one set, which also holds every value that occurs.
    """
    elements = table.input_labels[0]
    if any(set(labels) != set(elements) for labels in table.input_labels):
        return None
    if {*table.input_labels, table.value_labels} == {elements}:
        return table.values
    renumber = np.append(positions(table.value_labels, elements), -1).astype(np.int32)
    order = [positions(elements, labels) for labels in table.input_labels]
    operation: np.ndarray = renumber[table.values[np.ix_(*order)]]
    return operation if np.count_nonzero(operation < 0) == table.n_undefined else None


def exchange(table: PlainTable, array: np.ndarray, order: Sequence[int]) -> np.ndarray:
    """Return an array of the table's shape with its inputs permuted, matching them by label."""
    exchanged = array.transpose(order)
    for axis, source in enumerate(order):
        labels, source_labels = table.input_labels[axis], table.input_labels[source]
        if labels != source_labels:
            exchanged = exchanged.take(positions(labels, source_labels), axis)
    return exchanged


def symmetries(table: PlainTable) -> list[tuple[int, ...]]:
    """Return the permutations of the inputs, other than the identity, that change no value.

    Cells are compared where both are defined.
    """
    sets = [set(labels) for labels in table.input_labels]
    found = []
    for order in list(itertools.permutations(range(len(sets))))[1:]:
        is_possible = all(sets[axis] == sets[source] for axis, source in enumerate(order))
        if is_possible and agree(table.values, exchange(table, table.values, order)).all():
            found.append(order)
    return found


def agree(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return where two arrays of values are equal, or either is undefined."""
    return np.asarray((one == other) | (one < 0) | (other < 0))


def merge_rows(values: np.ndarray, overlap: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the class of each row of a matrix, and one row for each class.

    Rows with empty cells are merged if they never differ and have `overlap` cells in common.
    That compares every pair, so it is done only for up to `MAX_ORDER` distinct rows.
    """
    index: dict[bytes, int] = {}
    classes = np.array([index.setdefault(row.tobytes(), len(index)) for row in values])
    distinct = values[np.unique(classes, return_index=True)[1]]
    is_empty = distinct < 0
    if len(distinct) > MAX_ORDER or (is_empty == is_empty[0]).all():
        return classes, distinct
    merged, count = np.empty_like(distinct), 0
    joined = np.empty(len(distinct), np.int64)
    for i, row in enumerate(distinct):
        defined = np.flatnonzero(row >= 0)
        probe = defined[:_PROBE]
        near = np.flatnonzero(agree(merged[:count, probe], row[probe]).all(1))
        others, own = merged[np.ix_(near, defined)], row[defined]
        matches = near[agree(others, own).all(1) & (np.sum(others == own, axis=1) >= overlap)]
        if len(matches):
            joined[i] = matches[0]
            merged[matches[0]] = np.maximum(merged[matches[0]], row)
        else:
            joined[i], merged[count] = count, row
            count += 1
    return joined[classes], merged[:count]


def rows_along(values: np.ndarray, axis: int) -> np.ndarray:
    """Return a matrix with one row for each index of an input."""
    return np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)


def has_repeats(rows: np.ndarray) -> bool:
    """Tell whether some row of a matrix holds a value twice."""
    ordered = np.sort(rows, axis=1)
    return bool(np.any((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)))
