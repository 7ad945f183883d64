"""Test cells whose answers are in the training data already, and a split that has none.

Two cells are twins if one becomes the other by exchanging inputs in which the table is symmetric
(mirrors), or by replacing an input with one whose whole row or column is the same. A network can
answer a cell from its twin without learning the operation.
"""

from functools import lru_cache

import numpy as np

from grokscope.tables.symmetry import exchange, merge_rows, rows_along, symmetries
from grokscope.tables.table import Table

_OVERLAP = 8  # cells that two rows with empty cells must share to count as equal


def twin_classes(table: Table, *, mirrors: bool = True) -> np.ndarray:
    """Return the class of each cell, numbered from 0, with -1 for undefined cells.

    Twins share a class. Pass `mirrors=False` for a network with a separate embedding per input.
    """
    values = table.values
    lines = [np.arange(size) for size in table.shape]
    if values.ndim > 1:  # with one input, a "row" is the answer itself
        lines = [merge_rows(rows_along(values, axis), _OVERLAP)[0] for axis in range(values.ndim)]
    cells = keys = np.asarray(np.ravel_multi_index(np.ix_(*lines), table.shape))
    for order in symmetries(table) if mirrors else []:
        keys = np.minimum(keys, exchange(table, cells, order))
    defined = values >= 0
    classes = np.full(table.shape, -1, np.int32)
    # A chain of twins through an empty cell may join different values. Keep those apart.
    keys = keys[defined] * table.n_values + values[defined]
    classes[defined] = np.unique(keys, return_inverse=True)[1]
    return classes


def leaked(classes: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Return a mask of the defined cells outside the mask `train` that have a twin inside it."""
    is_trained = np.zeros(classes.max() + 2, bool)
    is_trained[classes[train]] = True
    return np.asarray(is_trained[classes] & ~train & (classes >= 0))


def unleaked(table: Table, train: np.ndarray, *, mirrors: bool) -> np.ndarray:
    """Return a mask of the defined cells that are neither in `train` nor twins of cells in it."""
    values = table.values
    if table.named_group is not None and np.array_equal(values, table.named_group.table):
        # No two rows of a group are equal, and a pair that commutes is the twin of its mirror.
        return np.asarray(~train & ~(mirrors & train.T & (values == values.T)))
    classes = _recent_twin_classes(table, mirrors=mirrors)
    return np.asarray((classes >= 0) & ~train & ~leaked(classes, train))


# Every snapshot of a run asks for the same classes.
_recent_twin_classes = lru_cache(maxsize=1)(twin_classes)
