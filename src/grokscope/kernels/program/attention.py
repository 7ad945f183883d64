"""Causal attention on packed sequences, and rotary positions, as operations of a program.

The rows of k and v are a tile's tokens, one sequence after another, with the heads side by side.
The rows of q are all of those tokens or some, in order. For each of them, `spans` has its own row
among the tokens, and then the row at which its sequence begins.

Queries go 16 at a time, and skip the keys after the last of them. Patterns have a row for each key
and a lane for each query, so that the softmax never has to sum across lanes.
"""

from grokscope.kernels.compiler import inline, kernel
from grokscope.kernels.products import multiply
from grokscope.kernels.softmax import MASKED, exp
from grokscope.kernels.vectors import (
    HALF_LINE,
    LINE,
    Floats,
    Vector,
    full_line,
    load_half_line,
    load_line,
    load_one,
    maximum,
    store,
    transpose_square,
    where_positive,
)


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
        start, begin = _sequence(spans, stop)
        for first in range(start, stop, LINE):
            count, lanes = min(LINE, stop - first), slice(first - start, first - start + LINE)
            for i in range(LINE):
                scratch[d, i] = load_one(spans, first + min(i, count - 1), 0) - begin
            keys, rows = slice(begin, begin + int(scratch[d, -1]) + 1), slice(first, first + count)
            for h in range(heads):
                head = slice(h * d, h * d + d)
                pattern = patterns[h * (len(patterns) // heads) :][keys, lanes]
                _transpose(scratch, q[rows, head])
                multiply(pattern[:, :count], k[keys, head], scratch, False)
                _softmax(pattern, load_line(scratch, d, 0), scale)
                multiply(z[rows, head], pattern[:, :count].T, v[keys, head], False)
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
        start, begin = _sequence(spans, stop)
        # The last queries come first, as they reach every key, and so can overwrite.
        for first in range(stop - 1 - (stop - 1 - start) % LINE, start - 1, -LINE):
            rows = slice(first, min(first + LINE, stop))
            keys = slice(begin, int(load_one(spans, rows.stop - 1, 0)) + 1)
            lanes, keep = slice(first - start, rows.stop - start), rows.stop < stop
            d_scores = scratch[d : d + keys.stop - begin, : rows.stop - first]
            for h in range(heads):
                head = slice(h * d, h * d + d)
                pattern = patterns[h * (len(patterns) // heads) :][keys, lanes]
                _transpose(scratch, d_z[rows, head])
                multiply(d_scores, v[keys, head], scratch, False)
                multiply(d_v[keys, head], pattern, d_z[rows, head], keep)
                _softmax_backward(d_scores, pattern, scale)
                multiply(d_k[keys, head], d_scores, q[rows, head], keep)
                multiply(d_q[rows, head], d_scores.T, k[keys, head], False)
        stop = start


@inline
def _sequence(spans: Floats, stop: int) -> tuple[int, int]:
    """Return the first query and the first token of the sequence whose queries end at `stop`."""
    start, begin = stop - 1, load_one(spans, stop - 1, 1)
    while start and load_one(spans, start - 1, 1) == begin:
        start -= 1
    return start, int(begin)


@inline
def _transpose(out: Floats, x: Floats) -> None:
    """Transpose whole squares, which reads up to 7 rows beyond x."""
    for i in range(0, len(x), HALF_LINE):
        for j in range(0, x.shape[1], HALF_LINE):
            transpose_square(out, x, i, j, False)


@inline
def _softmax(scores: Floats, positions: Vector, scale: float) -> None:
    """Turn scores into a pattern, in place. It is zero after each query's own position."""
    top, total, masked = full_line(MASKED), full_line(0), full_line(MASKED)
    for key in range(len(scores)):
        visible = load_line(scores, key, 0) + where_positive(key - positions, masked)
        store(scores, key, 0, visible)
        top = maximum(top, visible)
    for key in range(len(scores)):
        weights = exp((load_line(scores, key, 0) - top) * scale)
        store(scores, key, 0, weights)
        total += weights
    inverse = 1 / total
    for key in range(len(scores)):
        store(scores, key, 0, load_line(scores, key, 0) * inverse)


@inline
def _softmax_backward(gradient: Floats, pattern: Floats, scale: float) -> None:
    """Turn the pattern's gradient into that of the scores, in place."""
    mean = full_line(0)
    for key in range(len(pattern)):
        mean += load_line(pattern, key, 0) * load_line(gradient, key, 0)
    for key in range(len(pattern)):
        centred = load_line(gradient, key, 0) - mean
        store(gradient, key, 0, load_line(pattern, key, 0) * centred * scale)


@kernel
def rotate(x: Floats, positions: Floats, cosines: Floats, sines: Floats, heads: int) -> None:
    """Turn entry j of each head's first half with entry j of its second half, in place.

    The tables have a row for each position. Beyond their columns, `cosines` holds cos - 1 = 0 and
    `sines` 0, so that the lanes past a half stay as they are.
    """
    half = sines.shape[1]
    for i in range(len(x)):
        position = int(load_one(positions, i, 0))
        for j in range(0, half, HALF_LINE):
            cos, sin = load_half_line(cosines, position, j) + 1, load_half_line(sines, position, j)
            for at in range(j, x.shape[1], x.shape[1] // heads):
                first, second = load_half_line(x, i, at), load_half_line(x, i, at + half)
                store(x, i, at, first * cos - second * sin)
                store(x, i, at + half, second * cos + first * sin)
