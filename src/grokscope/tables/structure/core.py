"""The part of a table that a group could explain: no empty, absorbing or repeated lines."""

from typing import NamedTuple

import numpy as np

from grokscope.tables.symmetry import merge_rows, rows_along


class Core(NamedTuple):
    """A smaller table, and for each input its line for each original index, or -1 for none."""

    values: np.ndarray
    lines: tuple[np.ndarray, ...]
    absorbing: int | None

    @property
    def is_full(self) -> bool:
        return bool(self.values.min() >= 0)

    @property
    def n_values(self) -> int:
        return int(np.count_nonzero(np.bincount(self.values[self.values >= 0])))

    @property
    def is_overdetermined(self) -> bool:
        """Whether there are more cells than free choices in relabelling inputs and values."""
        choices = sum(self.values.shape) + self.n_values - self.values.ndim
        return bool(np.count_nonzero(self.values >= 0) > choices)

    def expand(self, *maps: np.ndarray) -> tuple[np.ndarray, ...]:
        """Turn maps on the lines into maps on the original indices."""
        return tuple(np.append(one, -1)[lines] for one, lines in zip(maps, self.lines, strict=True))


def set_aside(values: np.ndarray) -> Core:
    """Drop the empty lines, and the constant lines of a value that occurs nowhere else."""
    rows = [rows_along(values, axis) for axis in range(values.ndim)]
    largest = [one.max(1) for one in rows]
    constants = [  # of each line, its only value, or -1
        np.where(((one == top[:, None]) | (one < 0)).all(1), top, -1)
        for one, top in zip(rows, largest, strict=True)
    ]
    kept, absorbing = [top >= 0 for top in largest], None
    if (candidates := np.concatenate(constants)).max() >= 0:
        value = int(np.bincount(candidates[candidates >= 0]).argmax())
        others = [mask & (one != value) for mask, one in zip(kept, constants, strict=True)]
        rest = values[np.ix_(*others)]
        if np.any(rest >= 0) and not np.any(rest == value):
            kept, absorbing = others, value
    lines = tuple(np.where(mask, np.cumsum(mask) - 1, -1) for mask in kept)
    return Core(values[np.ix_(*kept)], lines, absorbing)


def merge(core: Core, overlap: int) -> Core:
    """Merge equal rows and equal columns. With empty cells, one merge can lead to another."""
    while True:
        rows, values = merge_rows(core.values, overlap)
        columns, transposed = merge_rows(np.ascontiguousarray(values.T), overlap)
        if transposed.T.shape == core.values.shape:
            return core
        core = Core(np.ascontiguousarray(transposed.T), core.expand(rows, columns), core.absorbing)
