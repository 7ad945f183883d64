"""Matrix products that skip the zeros of a ReLU layer, which are about half of it.

A mask has a bit for each of 64 entries, which is set if the entry is not zero. Skipping costs a
load for each multiply-add, which only the L1 cache can supply, so the other operand is read in
small *pieces*. Operands are padded as in `products`.
"""

from typing import TypeAlias

import numpy as np

from grokscope.kernels.compiler import inline, kernel
from grokscope.kernels.host import WIDTH
from grokscope.kernels.vectors import (
    BLOCK,
    REGISTER,
    Floats,
    Masks,
    Vector,
    dot,
    full_block,
    load_block,
    load_half,
    load_line,
    load_one,
    load_register,
    lowest_bit,
    nonzero_mask,
    store,
)

WIDE = 112 + REGISTER
"""The most columns that stay in registers: 128 with AVX-512, and otherwise 120, in 15 of 16."""

_Wide: TypeAlias = tuple[Vector, Vector, Vector, Vector]

_WIDE_ROWS = BLOCK if WIDTH == BLOCK else 48  # in a piece: 23 KB, of AVX2's usual 32 KB of L1 cache
_ONE = np.uint64(1)


@kernel
def add_sparse_product(out: Floats, left: Floats, masks: Masks, right: Floats) -> None:
    """out += left @ right, with `right` in panels and a mask for each 64 columns of `left`."""
    for p in range(len(right)):
        for b in range(masks.shape[1]):
            piece, columns = right[p, b * BLOCK :], left[:, b * BLOCK :]
            _add_piece(out[:, p * BLOCK :], columns, masks[:, b], piece, False)


@kernel
def add_sparse(out: Floats, left: Floats, right: Floats, masks: Masks, transposed: bool) -> None:
    """out += left @ right, or left.T @ right. `masks` is a buffer."""
    is_wide = BLOCK < min(out.shape[1], 2 * BLOCK) <= WIDE
    depth = _WIDE_ROWS if is_wide else BLOCK
    for k in range(0, len(left) if transposed else left.shape[1], depth):
        # A piece of `right` stays in the L1 cache for as many rows as there are masks.
        for i in range(0, len(out), len(masks)):
            rows, inner = slice(i, i + len(masks)), slice(k, k + depth)
            target, strip = out[rows], left[inner, rows] if transposed else left[rows, inner]
            if transposed:
                _column_masks(masks, strip)
            else:
                for row in range(len(strip)):
                    masks[row] = _row_mask(strip, row)
            j = 0
            while j < out.shape[1]:
                if is_wide and out.shape[1] - j > BLOCK:
                    _add_wide_piece(target[:, j:], strip, masks, right[k:, j:], transposed)
                    j += 2 * BLOCK
                else:
                    _add_piece(target[:, j:], strip, masks, right[k:, j:], transposed)
                    j += BLOCK


def prefers_dots(columns: int) -> bool:
    """Whether `add_masked_dots` is faster than the whole product, for rows of this length."""
    return WIDTH < BLOCK and 0.8 * WIDE < columns <= WIDE


@kernel
def add_masked_dots(out: Floats, left: Floats, right: Floats, where: Floats, keep: bool) -> None:
    """Do as `multiply` with `right.T`, but only to the entries at which `where` is not zero.

    The rows of `left` and `right` must be zero from their ends up to `WIDE`.
    """
    for k in range(0, out.shape[1], _WIDE_ROWS):
        piece, strip, target = right[k:], where[:, k : k + _WIDE_ROWS], out[:, k:]
        for i in range(len(out)):
            row, mask = _load_wide(left, i), _row_mask(strip, i)
            while mask:
                n = lowest_bit(mask)
                total = dot(*row, *_load_wide(piece, n))
                store(target, i, n, load_one(target, i, n) + total if keep else total)
                mask &= mask - _ONE


@inline
def _add_piece(out: Floats, left: Floats, masks: Masks, piece: Floats, transposed: bool) -> None:
    """Add `left @ piece`, or `left.T @ piece`, to 64 columns of `out`, skipping masked zeros."""
    for i in range(np.uint64(len(out))):
        total, second, mask = load_block(out, i, 0), full_block(0), masks[i]
        while mask:
            k = lowest_bit(mask)
            x = load_one(left, k, i) if transposed else load_one(left, i, k)
            total += x * load_block(piece, k, 0)
            mask &= mask - _ONE
            # With AVX-512 a block is 4 registers, too few to hide a multiply-add's latency.
            if WIDTH == BLOCK and mask:
                k = lowest_bit(mask)
                x = load_one(left, k, i) if transposed else load_one(left, i, k)
                second += x * load_block(piece, k, 0)
                mask &= mask - _ONE
        store(out, i, 0, total + second if WIDTH == BLOCK else total)


@inline
def _add_wide_piece(
    out: Floats, left: Floats, masks: Masks, piece: Floats, transposed: bool
) -> None:
    """Do as `_add_piece` on `WIDE` columns."""
    down, across = left.strides[0] // left.itemsize, 1
    if transposed:
        down, across = across, down
    for i in range(len(out)):
        (a, b, c, d), mask = _load_wide(out, i), masks[i]
        while mask:
            k = np.int64(lowest_bit(mask))
            x, row = load_one(left, 0, i * down + k * across), _load_wide(piece, k)
            a, b, c, d = a + x * row[0], b + x * row[1], c + x * row[2], d + x * row[3]
            mask &= mask - _ONE
        store(out, i, 0, a)
        store(out, i, 64, b)
        store(out, i, 96, c)
        store(out, i, 112, d)


@inline
def _load_wide(x: Floats, i: int | np.int64) -> _Wide:
    """LLVM keeps a vector in registers only if its length is a power of 2, so this takes four."""
    return load_block(x, i, 0), load_half(x, i, 64), load_line(x, i, 96), load_register(x, i, 112)


@inline
def _row_mask(x: Floats, i: int) -> np.uint64:
    """Mark the entries of a row that are not zero. x has at most 64 columns."""
    mask: np.uint64 = nonzero_mask(load_block(x, i, 0))
    return mask & ~np.uint64(0) >> np.uint64(BLOCK - x.shape[1])


@inline
def _column_masks(masks: Masks, x: Floats) -> None:
    """For each column of x, mark the rows that are not zero. x has at most 64 rows."""
    for j in range(0, x.shape[1], BLOCK):
        for i in range(BLOCK):
            masks[j + i] = nonzero_mask(load_block(x, i, j)) if i < len(x) else np.uint64(0)
        transpose_bits(masks[j:])


@kernel
def transpose_bits(square: Masks) -> None:
    """Transpose a 64 x 64 bit matrix in place, by swapping ever smaller off-diagonal blocks."""
    low = np.uint64(0xFFFFFFFF)
    for size in (32, 16, 8, 4, 2, 1):
        shift = np.uint64(size)
        for corner in range(0, BLOCK, 2 * size):
            for i in range(np.uint64(corner), np.uint64(corner + size)):
                swapped = ((square[i] >> shift) ^ square[i + shift]) & low
                square[i] ^= swapped << shift
                square[i + shift] ^= swapped
        low ^= low << (shift >> _ONE)
