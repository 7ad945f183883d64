"""The operations of a program, that are linear or act on each entry.

Those named `add_` add to their output or, if they take `keep` and it is false, overwrite it.

They work a cache line at a time, so rows must be contiguous, and zero up to a multiple of 16. Index
matrices hold floats, which keeps all of a program's memory in one array.
"""

import numpy as np

from grokscope.kernels.compiler import inline, kernel
from grokscope.kernels.vectors import (
    LINE,
    Floats,
    Vector,
    full_line,
    lane_sum,
    load_line,
    store,
)


@inline
def unsigned_range(stop: int) -> range:
    """Count without a sign, as Numba would test a signed index for being negative."""
    return range(np.uint64(stop))


@inline
def add_line(out: Floats, i: int, j: int, line: Vector, keep: bool) -> None:
    store(out, i, j, load_line(out, i, j) + line if keep else line)


@inline
def row_dot(x: Floats, y: Floats, i: int, start: int, stop: int) -> float:
    total = full_line(0)
    for j in range(start, stop, LINE):
        total += load_line(x, i, j) * load_line(y, i, j)
    result: float = lane_sum(total)
    return result


@inline
def pad_row(out: Floats, i: int, start: int, multiple: int, value: float) -> None:
    """Fill row i from `start` to the end of its padding, at a multiple of `multiple`."""
    for j in range(np.uint64(start), np.uint64(out.shape[1] + -out.shape[1] % multiple)):
        out[i, j] = value


@kernel
def clear(out: Floats) -> None:
    for i in range(len(out)):
        for j in range(0, out.shape[1], LINE):
            store(out, i, j, full_line(0))


@kernel
def add_matrix(out: Floats, x: Floats, keep: bool) -> None:
    for i in range(len(out)):
        for j in range(0, out.shape[1], LINE):
            add_line(out, i, j, load_line(x, i, j), keep)


@kernel
def add_and_clear(out: Floats, x: Floats, keep: bool) -> None:
    """out += x, and x = 0."""
    for i in range(len(out)):
        for j in range(0, out.shape[1], LINE):
            add_line(out, i, j, load_line(x, i, j), keep)
            store(x, i, j, full_line(0))


@kernel
def add_scaled_rows(out: Floats, x: Floats, scales: Floats, keep: bool) -> None:
    """Cut each row of x into a block for each column of `scales`, and add the scaled blocks."""
    width = x.shape[1] // scales.shape[1]
    for i in unsigned_range(len(out)):
        start = 0
        for block in unsigned_range(scales.shape[1]):
            scale = scales[i, block]
            for j in range(start, start + width, LINE):
                add_line(out, i, j, load_line(x, i, j) * scale, keep)
            start += width


@kernel
def add_scaled_columns(out: Floats, x: Floats, scales: Floats, keep: bool) -> None:
    for i in range(len(out)):
        for j in range(0, out.shape[1], LINE):
            add_line(out, i, j, load_line(x, i, j) * load_line(scales, 0, j), keep)


@kernel
def add_row_dots(out: Floats, x: Floats, y: Floats) -> None:
    """Cut the rows into a block for each column of `out`, and add the blocks' dot products."""
    width = x.shape[1] // out.shape[1]
    for i in unsigned_range(len(out)):
        start = 0
        for block in unsigned_range(out.shape[1]):
            out[i, block] += row_dot(x, y, i, start, start + width)
            start += width


@kernel
def add_lookup(out: Floats, rows: Floats, table: Floats, keep: bool) -> None:
    for i in range(len(out)):
        row = int(rows[i, 0])
        for j in range(0, out.shape[1], LINE):
            add_line(out, i, j, load_line(table, row, j), keep)


@kernel
def lookup_backward(d_table: Floats, rows: Floats, d_out: Floats) -> None:
    for i in range(len(d_out)):
        row = int(rows[i, 0])
        for j in range(0, d_out.shape[1], LINE):
            add_line(d_table, row, j, load_line(d_out, i, j), True)
