"""Matrix products.

Left operands may have any strides, so a transpose is free. Right operands and results are read and
written in whole vectors, so their rows must be contiguous and padded with zeros to whole blocks.

Inner loops count in `np.uint64`, as Numba would test a signed index for being negative.
"""

import numpy as np

from grokscope.kernels.compiler import inline, kernel
from grokscope.kernels.host import WIDTH
from grokscope.kernels.vectors import (
    BLOCK,
    Floats,
    Masks,
    full,
    full_block,
    load,
    load_block,
    load_one,
    lowest_bit,
    store,
)

_ROWS = 6  # that `multiply` keeps in registers: each vector loaded feeds this many multiply-adds
_ONE = np.uint64(1)


@kernel
def multiply(out: Floats, left: Floats, right: Floats) -> None:
    """out = left @ right."""
    rows, depth = left.shape
    # Columns outermost: one strip of `right` stays in the L1 cache while the rows stream past.
    for j in range(0, out.shape[1], WIDTH):
        for i in range(0, rows, _ROWS):
            # A ragged last group repeats the last row, which is cheaper than a second loop.
            i0, i1, i2 = _clamp(i, rows), _clamp(i + 1, rows), _clamp(i + 2, rows)
            i3, i4, i5 = _clamp(i + 3, rows), _clamp(i + 4, rows), _clamp(i + 5, rows)
            sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = full(0)
            for k in range(np.uint64(depth)):
                strip = load(right, k, j)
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
def add_sparse_product(out: Floats, left: Floats, masks: Masks, right: Floats) -> None:
    """out += left @ right, with `right` in panels and a mask for each 64 columns of `left`.

    About half of a ReLU layer is zero, and the masks' bits mark the rest. Skipping the zeros costs
    a load for each multiply-add, which only the L1 cache can supply, so the work goes in 64 x 64
    pieces of `right` (16 KB).
    """
    for p in range(len(right)):
        for b in range(masks.shape[1]):
            piece, columns = right[p, b * BLOCK :], left[:, b * BLOCK :]
            for i in range(np.uint64(len(left))):
                total, spare, mask = load_block(out, i, p * BLOCK), full_block(0), masks[i, b]
                while mask:
                    k = lowest_bit(mask)
                    total += load_one(columns, i, k) * load_block(piece, k, 0)
                    mask &= mask - _ONE
                    # With AVX-512 a block is 4 registers, too few to hide a multiply-add's latency.
                    if WIDTH == BLOCK and mask:
                        k = lowest_bit(mask)
                        spare += load_one(columns, i, k) * load_block(piece, k, 0)
                        mask &= mask - _ONE
                store(out, i, p * BLOCK, total + spare if WIDTH == BLOCK else total)


@kernel
def fill(matrix: Floats, value: float) -> None:
    for i in range(matrix.shape[0]):
        for j in range(0, matrix.shape[1], WIDTH):
            store(matrix, i, j, full(value))


@kernel
def transpose(out: Floats, matrix: Floats) -> None:
    """out = matrix.T, for when a transpose has to be a right operand."""
    for i in range(np.uint64(out.shape[0])):
        for j in range(np.uint64(out.shape[1])):
            out[i, j] = matrix[j, i]


@kernel
def add(out: Floats, matrix: Floats) -> None:
    """out += matrix."""
    for i in range(out.shape[0]):
        for j in range(0, out.shape[1], WIDTH):
            store(out, i, j, load(out, i, j) + load(matrix, i, j))
