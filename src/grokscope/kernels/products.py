"""Matrix products.

Left operands may have any strides, so a transpose is free. Right operands and results are read and
written in whole vectors, so their rows must be contiguous and padded with zeros to whole blocks.

Inner loops count in `np.uint64`, as Numba would test a signed index for being negative.
"""

import numpy as np

from grokscope.kernels.compiler import inline, kernel
from grokscope.kernels.host import WIDTH
from grokscope.kernels.vectors import (
    HALF_LINE,
    LINE,
    Floats,
    Vector,
    full,
    full_half,
    full_line,
    load,
    load_like,
    store,
    transpose_square,
)

_ROWS = 6  # the rows that `multiply` keeps in registers, and so the multiply-adds for each load


@kernel
def multiply(out: Floats, left: Floats, right: Floats, keep: bool) -> None:
    """out = left @ right, or with `keep` out += left @ right.

    The outer loop is over strips of columns, so that a strip of `right` stays in the L1 cache. The
    last strips are narrower, so that nothing is written beyond the last cache line of a row.
    """
    j = int(np.int64(0))  # for a literal 0, Numba would compile each strip twice
    while j < out.shape[1]:
        remaining = out.shape[1] - j
        if remaining > WIDTH - LINE:
            _multiply_strip(out, left, right, keep, j, full(0))
            j += WIDTH
        elif remaining > LINE:
            _multiply_strip(out, left, right, keep, j, full_half(0))
            j += 2 * LINE
        else:
            _multiply_strip(out, left, right, keep, j, full_line(0))
            j += LINE


@inline
def _multiply_strip(
    out: Floats, left: Floats, right: Floats, keep: bool, j: int, zero: Vector
) -> None:
    rows, depth = left.shape
    for i in range(0, rows, _ROWS):
        # An incomplete last group repeats the last row, which is cheaper than a second loop.
        i0, i1, i2 = _clamp(i, rows), _clamp(i + 1, rows), _clamp(i + 2, rows)
        i3, i4, i5 = _clamp(i + 3, rows), _clamp(i + 4, rows), _clamp(i + 5, rows)
        sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = zero
        if keep:
            sum0, sum1 = load_like(out, i0, j, zero), load_like(out, i1, j, zero)
            sum2, sum3 = load_like(out, i2, j, zero), load_like(out, i3, j, zero)
            sum4, sum5 = load_like(out, i4, j, zero), load_like(out, i5, j, zero)
        for k in range(np.uint64(depth)):
            strip = load_like(right, k, j, zero)
            sum0 += left[i0, k] * strip
            sum1 += left[i1, k] * strip
            sum2 += left[i2, k] * strip
            sum3 += left[i3, k] * strip
            sum4 += left[i4, k] * strip
            sum5 += left[i5, k] * strip
        store(out, i0, j, sum0)
        store(out, i1, j, sum1)
        store(out, i2, j, sum2)
        store(out, i3, j, sum3)
        store(out, i4, j, sum4)
        store(out, i5, j, sum5)


@inline
def _clamp(row: int, rows: int) -> np.uint64:
    return np.uint64(min(row, rows - 1))


@kernel
def fill(matrix: Floats, value: float) -> None:
    for i in range(matrix.shape[0]):
        for j in range(0, matrix.shape[1], WIDTH):
            store(matrix, i, j, full(value))


@kernel
def transpose(out: Floats, matrix: Floats, keep: bool) -> None:
    """out = matrix.T, or with `keep` out += matrix.T. A right operand cannot be a view `.T`."""
    rows, columns = out.shape
    whole_rows, whole_columns = rows - rows % HALF_LINE, columns - columns % HALF_LINE
    for i in range(0, whole_rows, HALF_LINE):
        for j in range(0, whole_columns, HALF_LINE):
            transpose_square(out, matrix, j, i, keep)
    for row in range(np.uint64(rows)):
        for column in range(
            np.uint64(whole_columns if row < whole_rows else 0), np.uint64(columns)
        ):
            out[row, column] = (
                out[row, column] + matrix[column, row] if keep else matrix[column, row]
            )


@kernel
def add(out: Floats, matrix: Floats) -> None:
    """out += matrix."""
    for i in range(out.shape[0]):
        for j in range(0, out.shape[1], WIDTH):
            store(out, i, j, load(out, i, j) + load(matrix, i, j))
