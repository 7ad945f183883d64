"""Causal attention on packed sequences, and rotary positions, as operations of a program.

The rows of k and v are a tile's tokens, one sequence after another, with the heads side by side.
The rows of q are all of those tokens or some, in order. For each of them, `spans` has its own row
among the tokens, and then the row at which its sequence begins.
"""

from grokscope.kernels.compiler import inline, kernel
from grokscope.kernels.products import multiply
from grokscope.kernels.program.operations import row_dot
from grokscope.kernels.softmax import MASKED, exp
from grokscope.kernels.vectors import (
    LINE,
    Floats,
    first_lanes,
    full_line,
    lane_max,
    lane_sum,
    load_half_line,
    load_line,
    load_one,
    maximum,
    store,
    transpose_square,
)

QUERIES = 36
"""The queries that attend together. They skip the keys after the last of them."""


@kernel
def forward(
    z: Floats,
    patterns: Floats,
    scratch: Floats,
    q: Floats,
    k: Floats,
    v: Floats,
    spans: Floats,
    heads: int,
    scale: float,
) -> None:
    """Write each head's output to z, and its pattern to its own block of rows of `patterns`."""
    d, stop = q.shape[1] // heads, len(q)
    while stop:
        start, begin, end = _sequence(spans, stop)
        for h in range(heads):
            head, own = slice(h * d, h * d + d), patterns[h * (len(patterns) // heads) :]
            _transpose(scratch, k[begin:end, head])
            for first in range(start, stop, QUERIES):
                rows = slice(first, min(first + QUERIES, stop))
                keys = int(load_one(spans, rows.stop - 1, 0)) + 1 - begin
                pattern = own[rows, :keys]
                multiply(pattern, q[rows, head], scratch, False)
                _softmax(pattern, spans[rows], scale)
                multiply(z[rows, head], pattern, v[begin:, head], False)
        stop = start


@kernel
def backward(
    d_q: Floats,
    d_k: Floats,
    d_v: Floats,
    scratch: Floats,
    q: Floats,
    k: Floats,
    v: Floats,
    patterns: Floats,
    d_z: Floats,
    spans: Floats,
    heads: int,
    scale: float,
) -> None:
    """Overwrite the three gradients. Every sequence's last token must be among the queries."""
    d, stop = q.shape[1] // heads, len(q)
    while stop:
        start, begin, end = _sequence(spans, stop)
        for h in range(heads):
            head, own = slice(h * d, h * d + d), patterns[h * (len(patterns) // heads) :]
            _transpose(scratch, v[begin:end, head])
            # The last queries come first, as they reach every key, and so can overwrite.
            for first in range(stop - 1 - (stop - 1 - start) % QUERIES, start - 1, -QUERIES):
                rows = slice(first, min(first + QUERIES, stop))
                keys = int(load_one(spans, rows.stop - 1, 0)) + 1 - begin
                pattern, d_scores = own[rows, :keys], scratch[d : d + rows.stop - first, :keys]
                multiply(d_scores, d_z[rows, head], scratch, False)
                _softmax_backward(d_scores, pattern, scale)
                multiply(d_q[rows, head], d_scores, k[begin:, head], False)
                multiply(d_k[begin:, head], d_scores.T, q[rows, head], rows.stop < stop)
                multiply(d_v[begin:, head], pattern.T, d_z[rows, head], rows.stop < stop)
        stop = start


@inline
def _sequence(spans: Floats, stop: int) -> tuple[int, int, int]:
    """Return the first query of the sequence whose queries end at `stop`, and its tokens' range."""
    start, begin = stop - 1, load_one(spans, stop - 1, 1)
    while start and load_one(spans, start - 1, 1) == begin:
        start -= 1
    return start, int(begin), int(load_one(spans, stop - 1, 0)) + 1


@kernel
def _transpose(out: Floats, x: Floats) -> None:
    """Transpose whole squares, which reads up to 15 rows beyond x."""
    for i in range(0, len(x), LINE):
        for j in range(0, x.shape[1], LINE):
            transpose_square(out[j:, i:], x[i:, j:], False)


@inline
def _softmax(scores: Floats, spans: Floats, scale: float) -> None:
    """Turn scores into a pattern, in place. It is zero after each query's own position."""
    keys = scores.shape[1]
    for i in range(len(scores)):
        visible = int(load_one(spans, i, 0) - load_one(spans, i, 1)) + 1
        largest = full_line(MASKED)
        for j in range(0, keys, LINE):
            line = first_lanes(visible - j, load_line(scores, i, j), MASKED)
            store(scores, i, j, line)
            largest = maximum(largest, line)
        top = lane_max(largest)
        for j in range(0, keys, LINE):
            store(scores, i, j, (load_line(scores, i, j) - top) * scale)
    # Each stage has a loop of its own, so that the processor overlaps the rows.
    for j in range(0, keys, LINE):
        for i in range(len(scores)):
            store(scores, i, j, exp(load_line(scores, i, j)))
    for i in range(len(scores)):
        total = full_line(0)
        for j in range(0, keys, LINE):
            total += load_line(scores, i, j)
        inverse = 1 / lane_sum(total)
        for j in range(0, keys, LINE):
            store(scores, i, j, load_line(scores, i, j) * inverse)


@inline
def _softmax_backward(gradient: Floats, pattern: Floats, scale: float) -> None:
    """Turn the pattern's gradient into that of the scores, in place."""
    for i in range(len(pattern)):
        mean = row_dot(pattern, gradient, i, 0, pattern.shape[1])
        for j in range(0, pattern.shape[1], LINE):
            centred = load_line(gradient, i, j) - mean
            store(gradient, i, j, load_line(pattern, i, j) * centred * scale)


@kernel
def rotate(x: Floats, positions: Floats, cosines: Floats, sines: Floats, heads: int) -> None:
    """Turn entry j of each head's first half with entry j of its second half, in place.

    The tables have a row for each position. Beyond their columns, `cosines` holds cos - 1 = 0 and
    `sines` 0, so that the lanes past a half stay as they are.
    """
    half = sines.shape[1]
    for i in range(len(x)):
        position = int(load_one(positions, i, 0))
        for j in range(0, half, LINE // 2):
            cos, sin = load_half_line(cosines, position, j) + 1, load_half_line(sines, position, j)
            for at in range(j, x.shape[1], x.shape[1] // heads):
                first, second = load_half_line(x, i, at), load_half_line(x, i, at + half)
                store(x, i, at, first * cos - second * sin)
                store(x, i, at + half, second * cos + first * sin)
