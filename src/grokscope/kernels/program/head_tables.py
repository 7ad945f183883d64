"""Sums of table rows weighted by attention, as operations of a program.

A table has a block of rows for each head, and an example takes the same row of every block:

    out[i] += sum over heads h of weights[i, h] * table[h * block + row of example i]

`order` lists the examples by row: its columns are an example and that example's row. The examples
that share a row are a *segment*, and the rows of four heads stay in registers for all of them.
The tables do not fit in the L2 cache, so each loop prefetches the rows that the next one needs.
"""

from grokscope.kernels.compiler import inline, kernel
from grokscope.kernels.host import WIDTH
from grokscope.kernels.vectors import (
    LINE,
    Floats,
    Vector,
    full,
    lane_sum,
    load,
    load_one,
    prefetch,
    store,
)

_HEADS = 4  # the heads that one loop handles


@kernel
def add_weighted_rows(out: Floats, order: Floats, weights: Floats, table: Floats) -> None:
    heads, start = weights.shape[1], 0
    block = len(table) // heads
    while start < len(order):
        stop = _segment_stop(order, start)
        rows, coming = table[_rows(order, start, block)], table[_rows(order, stop, block)]
        for h in range(0, heads, _HEADS):
            for j in range(0, out.shape[1], WIDTH):
                _prefetch(coming[h : h + _HEADS], j)
                t0, t1, t2, t3 = _load_heads(rows[h:], j)
                for k in range(start, stop):
                    i = int(load_one(order, k, 0))
                    w0, w1, w2, w3 = _weights(weights, i, h)
                    store(out, i, j, load(out, i, j) + w0 * t0 + w1 * t1 + w2 * t2 + w3 * t3)
        start = stop


@kernel
def weighted_rows_backward(
    d_table: Floats, d_weights: Floats, order: Floats, weights: Floats, table: Floats, d_out: Floats
) -> None:
    heads, start = weights.shape[1], 0
    block = len(table) // heads
    while start < len(order):
        stop = _segment_stop(order, start)
        rows, d_rows = table[_rows(order, start, block)], d_table[_rows(order, start, block)]
        coming, segment = table[_rows(order, stop, block)], order[start:stop]
        for h in range(0, heads, _HEADS):
            group = slice(h, h + _HEADS)
            _add_dots(d_weights[:, group], segment, rows[group], d_out, d_rows[group])
            _add_gradients(d_rows[group], segment, weights[:, group], d_out, coming[group])
        start = stop


@inline
def _add_dots(
    d_weights: Floats, segment: Floats, rows: Floats, d_out: Floats, coming: Floats
) -> None:
    last = len(rows) - 1
    for k in range(len(segment)):
        i = int(load_one(segment, k, 0))
        s0 = s1 = s2 = s3 = full(0)
        for j in range(0, d_out.shape[1], WIDTH):
            if k < len(coming):
                _prefetch(coming[k : k + 1], j)
            g = load(d_out, i, j)
            s0, s1 = s0 + g * load(rows, 0, j), s1 + g * load(rows, min(1, last), j)
            s2, s3 = s2 + g * load(rows, min(2, last), j), s3 + g * load(rows, min(3, last), j)
        dots = lane_sum(s0), lane_sum(s1), lane_sum(s2), lane_sum(s3)
        for h in range(len(rows)):
            d_weights[i, h] += dots[h]


@inline
def _add_gradients(
    d_rows: Floats, segment: Floats, weights: Floats, d_out: Floats, coming: Floats
) -> None:
    for j in range(0, d_out.shape[1], WIDTH):
        _prefetch(coming, j)
        s0, s1, s2, s3 = _load_heads(d_rows, j)
        for k in range(len(segment)):
            i = int(load_one(segment, k, 0))
            g, (w0, w1, w2, w3) = load(d_out, i, j), _weights(weights, i, 0)
            s0, s1, s2, s3 = s0 + w0 * g, s1 + w1 * g, s2 + w2 * g, s3 + w3 * g
        store(d_rows, 0, j, s0)
        if len(d_rows) > 1:
            store(d_rows, 1, j, s1)
        if len(d_rows) > 2:
            store(d_rows, 2, j, s2)
        if len(d_rows) > 3:
            store(d_rows, 3, j, s3)


@inline
def _segment_stop(order: Floats, start: int) -> int:
    stop = start + 1
    while stop < len(order) and load_one(order, stop, 1) == load_one(order, start, 1):
        stop += 1
    return stop


@inline
def _rows(order: Floats, k: int, block: int) -> slice:
    """Return each head's row for entry k of the order or, past its end, for the last."""
    return slice(int(load_one(order, min(k, len(order) - 1), 1)), None, block)


@inline
def _prefetch(rows: Floats, j: int) -> None:
    for h in range(len(rows)):
        for line in range(0, WIDTH, LINE):
            prefetch(rows, h, j + line)


@inline
def _load_heads(rows: Floats, j: int) -> tuple[Vector, Vector, Vector, Vector]:
    """Return a vector from each of the first four rows, with zeros for those that are missing."""
    return (
        load(rows, 0, j),
        load(rows, 1, j) if len(rows) > 1 else full(0),
        load(rows, 2, j) if len(rows) > 2 else full(0),
        load(rows, 3, j) if len(rows) > 3 else full(0),
    )


@inline
def _weights(weights: Floats, i: int, h: int) -> tuple[float, float, float, float]:
    """Return four heads' weights. Those of missing heads are padding, which is finite."""
    first, second = load_one(weights, i, h), load_one(weights, i, h + 1)
    return first, second, load_one(weights, i, h + 2), load_one(weights, i, h + 3)
