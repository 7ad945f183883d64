"""The operations of a program, besides the matrix product. Those named `add_` accumulate.

They work a cache line at a time, so rows must be contiguous, and zero up to a multiple of 16. Index
matrices hold floats, which keeps all of a program's memory in one array.
"""

import math

import numpy as np

from grokscope.kernels.compiler import inline, kernel
from grokscope.kernels.loss import squared_error_rows
from grokscope.kernels.products import add_sparse_piece, transpose_bits
from grokscope.kernels.softmax import MASKED, exp, gradient_scale, softmax_rows
from grokscope.kernels.vectors import (
    BLOCK,
    LINE,
    Floats,
    Masks,
    Vector,
    full_block,
    full_line,
    lane_max,
    lane_sum,
    load_block,
    load_line,
    load_one,
    maximum,
    nonzero_mask,
    store,
    where_positive,
)

_LN_EPS = 1e-5


@inline
def _add(out: Floats, i: int, j: int, line: Vector) -> None:
    store(out, i, j, load_line(out, i, j) + line)


@inline
def _dot(x: Floats, y: Floats, i: int) -> float:
    total = full_line(0)
    for j in range(0, x.shape[1], LINE):
        total += load_line(x, i, j) * load_line(y, i, j)
    result: float = lane_sum(total)
    return result


@inline
def _pad(out: Floats, i: int, start: int, multiple: int, value: float) -> None:
    for j in range(np.uint64(start), np.uint64(out.shape[1] + -out.shape[1] % multiple)):
        out[i, j] = value


@kernel
def clear(out: Floats) -> None:
    for i in range(len(out)):
        for j in range(0, out.shape[1], LINE):
            store(out, i, j, full_line(0))


@kernel
def add_matrix(out: Floats, x: Floats) -> None:
    for i in range(len(out)):
        for j in range(0, out.shape[1], LINE):
            _add(out, i, j, load_line(x, i, j))


@kernel
def add_and_clear(out: Floats, x: Floats) -> None:
    """out += x, and x = 0."""
    for i in range(len(out)):
        for j in range(0, out.shape[1], LINE):
            _add(out, i, j, load_line(x, i, j))
            store(x, i, j, full_line(0))


@kernel
def add_strided(out: Floats, x: Floats) -> None:
    """out += x, with any strides."""
    for i in range(np.uint64(len(out))):
        for j in range(np.uint64(out.shape[1])):
            out[i, j] += x[i, j]


@kernel
def add_scaled_rows(out: Floats, x: Floats, scales: Floats) -> None:
    for i in range(len(out)):
        for j in range(0, out.shape[1], LINE):
            _add(out, i, j, load_line(x, i, j) * scales[i, 0])


@kernel
def add_row_dots(out: Floats, x: Floats, y: Floats) -> None:
    for i in range(len(out)):
        out[i, 0] += _dot(x, y, i)


@kernel
def add_lookup(out: Floats, rows: Floats, table: Floats) -> None:
    for i in range(len(out)):
        row = int(rows[i, 0])
        for j in range(0, out.shape[1], LINE):
            _add(out, i, j, load_line(table, row, j))


@kernel
def lookup_backward(d_table: Floats, rows: Floats, d_out: Floats) -> None:
    for i in range(len(d_out)):
        row = int(rows[i, 0])
        for j in range(0, d_out.shape[1], LINE):
            _add(d_table, row, j, load_line(d_out, i, j))


@kernel
def add_row_sum(out: Floats, rows: Floats, weights: Floats, table: Floats) -> None:
    """out[i] += the sum over k of weights[i, k] * table[rows[i, k]]."""
    for i in range(len(out)):
        for j in range(0, out.shape[1], BLOCK):
            total = load_block(out, i, j)
            for k in range(rows.shape[1]):
                total += load_one(weights, i, k) * load_block(table, int(load_one(rows, i, k)), j)
            store(out, i, j, total)


@kernel
def row_sum_backward(
    d_table: Floats, d_weights: Floats, rows: Floats, weights: Floats, table: Floats, d_out: Floats
) -> None:
    for k in range(rows.shape[1]):  # outermost, so that neighbours find their row in the cache
        for i in range(len(d_out)):
            row, weight, total = int(rows[i, k]), weights[i, k], full_block(0)
            for j in range(0, d_out.shape[1], BLOCK):
                gradient = load_block(d_out, i, j)
                total += gradient * load_block(table, row, j)
                store(d_table, row, j, load_block(d_table, row, j) + weight * gradient)
            d_weights[i, k] += lane_sum(total)


@kernel
def inverse_std(out: Floats, x: Floats) -> None:
    """Write LayerNorm's 1 / std of each row to column 0, and the row's mean to column 1."""
    count = x.shape[1]
    for i in range(len(x)):
        total = squares = full_line(0)
        for j in range(0, count, LINE):
            total += load_line(x, i, j)
        mean = lane_sum(total) / count
        for j in range(0, count, LINE):
            centred = load_line(x, i, j) - mean
            squares += centred * centred
        variance = (lane_sum(squares) - -count % LINE * mean**2) / count  # less the padding's
        out[i, 0], out[i, 1] = 1 / math.sqrt(abs(variance) + _LN_EPS), mean


@kernel
def inverse_std_backward(d_x: Floats, x: Floats, out: Floats, d_out: Floats) -> None:
    count = x.shape[1]
    for i in range(len(x)):
        slope, mean = -d_out[i, 0] * out[i, 0] ** 3 / count, out[i, 1]
        for j in range(0, count, LINE):
            _add(d_x, i, j, (load_line(x, i, j) - mean) * slope)
        _pad(d_x, i, count, LINE, 0.0)


@kernel
def activate(out: Floats, x: Floats, square: bool) -> None:
    for i in range(len(out)):
        for j in range(0, out.shape[1], LINE):
            pre = load_line(x, i, j)
            store(out, i, j, pre * pre if square else maximum(pre, 0))


@kernel
def activate_backward(d_x: Floats, x: Floats, d_out: Floats, square: bool) -> None:
    for i in range(len(x)):
        for j in range(0, x.shape[1], LINE):
            pre, gradient = load_line(x, i, j), load_line(d_out, i, j)
            _add(d_x, i, j, 2 * pre * gradient if square else where_positive(pre, gradient))


@kernel
def add_sparse(out: Floats, left: Floats, right: Floats, masks: Masks, transposed: bool) -> None:
    """out += left @ right, or left.T @ right, skipping the zeros of `left`."""
    for i in range(0, len(left), BLOCK):
        for k in range(0, left.shape[1], BLOCK):
            square = left[i : i + BLOCK, k : k + BLOCK]
            for row in range(BLOCK):
                is_inside = row < len(square)
                masks[row] = nonzero_mask(load_block(square, row, 0)) if is_inside else np.uint64(0)
            if transposed:
                transpose_bits(masks)
            for j in range(0, out.shape[1], BLOCK):
                if transposed:
                    add_sparse_piece(out[k : k + BLOCK, j:], square, masks, right[i:, j:], True)
                else:
                    add_sparse_piece(out[i : i + BLOCK, j:], square, masks, right[k:, j:], False)


@kernel
def causal_softmax(out: Floats, scores: Floats, scale: float) -> None:
    """Take the softmax of the last positions' scores over all positions. Overwrites the scores."""
    count, width = scores.shape
    for i in range(count):
        _pad(scores, i, width - count + i + 1, LINE, MASKED)
    for i in range(count):
        visible, largest, total = width - count + i + 1, full_line(MASKED), full_line(0)
        for j in range(0, visible, LINE):
            largest = maximum(largest, load_line(scores, i, j))
        top = lane_max(largest)
        for j in range(0, visible, LINE):
            weights = exp((load_line(scores, i, j) - top) * scale)
            store(out, i, j, weights)
            total += weights
        inverse = 1 / lane_sum(total)
        for j in range(0, visible, LINE):
            store(out, i, j, load_line(out, i, j) * inverse)


@kernel
def softmax_backward(d_scores: Floats, out: Floats, d_out: Floats, scale: float) -> None:
    for i in range(len(out)):
        mean = _dot(out, d_out, i)
        for j in range(0, out.shape[1], LINE):
            _add(d_scores, i, j, load_line(out, i, j) * (load_line(d_out, i, j) - mean) * scale)


@kernel
def lookup_softmax(out: Floats, rows: Floats, scores: Floats, keys: int) -> None:
    """Look up each head's `keys` scores, and take their softmax with one more score of 0."""
    for i in range(len(out)):
        for first in range(0, rows.shape[1], keys):
            top = total = np.float32(0)
            for k in range(first, first + keys):
                out[i, k] = scores[int(rows[i, k]), 0]
                top = max(out[i, k], top)
            for k in range(first, first + keys):
                out[i, k] = math.exp(out[i, k] - top)
                total += out[i, k]
            total += math.exp(-top)
            for k in range(first, first + keys):
                out[i, k] /= total


@kernel
def lookup_softmax_backward(
    d_scores: Floats, rows: Floats, out: Floats, d_out: Floats, keys: int
) -> None:
    for i in range(len(out)):
        for first in range(0, rows.shape[1], keys):
            mean = np.float32(0)
            for k in range(first, first + keys):
                mean += out[i, k] * d_out[i, k]
            for k in range(first, first + keys):
                d_scores[int(rows[i, k]), 0] += out[i, k] * (d_out[i, k] - mean)


@kernel
def loss(
    d_logits: Floats, results: Floats, logits: Floats, targets: Floats, squared_error: bool
) -> None:
    """Compute each row's gradient and results. `targets` has its label and its weight."""
    for i in range(len(logits)):
        _pad(logits, i, logits.shape[1], BLOCK, MASKED)
    labels, margins, sums = targets[:, 0], results[:, 0], results[:, 1]
    if squared_error:
        squared_error_rows(d_logits, logits, labels, margins, sums)
    else:
        softmax_rows(d_logits, logits, labels, margins, sums)
    for i in range(len(logits)):
        scale = 2 / logits.shape[1] if squared_error else gradient_scale(margins[i], sums[i])
        for j in range(0, logits.shape[1], LINE):
            store(d_logits, i, j, load_line(d_logits, i, j) * (scale * targets[i, 1]))
