"""The training step of `logits = f(W_a[a] + W_b[b]) @ W_U`, where f is a ReLU or a square.

A step is a sequence of phases, each cut into the same number of parts, which threads take in turn:

    fold       the tables W_a = W_left @ W_in[:d] + b_in and W_b = W_right @ W_in[d:]
    for each patch of the multiplication table (see `layout.Pairs`):
        side 0     for each a: the forward pass, then W_a's half of the backward pass
        side 1     for each b: W_b's half
    unembed    sum the parts' gradients of W_U, and update it
    factors    backpropagate from the tables to the embeddings and W_in, and update those
"""

from typing import NamedTuple

import numpy as np

from grokscope.kernels import threads
from grokscope.kernels.adamw import AdamW, update
from grokscope.kernels.backward import Layer, Tile, masks_by_neuron, relu_backward, square_backward
from grokscope.kernels.compiler import entry_point, inline, kernel
from grokscope.kernels.layout import Pairs
from grokscope.kernels.products import add, add_sparse_product, fill, multiply, transpose
from grokscope.kernels.softmax import gradient_scale, softmax_rows
from grokscope.kernels.vectors import (
    BLOCK,
    Floats,
    Indices,
    Masks,
    load_block,
    maximum,
    nonzero_mask,
    store,
)


class Weights(NamedTuple):
    """Stacks of the weights, Adam's two moments and (except for `unembed`) the gradient."""

    embed: Floats  # [4, 2 d, n]: W_left.T above W_right.T, so that each row pairs with one of W_in
    w_in: Floats  # [4, 2 d, h]
    bias: Floats  # [4, 1, h]
    unembed: Floats  # [3, panel, h, 64]
    has_bias: bool
    square: bool


class Shared(NamedTuple):
    """Buffers that one phase writes and a later phase reads."""

    tables: Floats  # [2 n, h]: W_a above W_b
    unembed_grads: Floats  # [part, panel, h, 64]
    table_grads: Floats  # [2 n, h]. Only one part writes a segment's row, so they can share it
    table_grads_t: Floats  # [side, h, n]
    blank_logits: Floats  # [1, n]: zero, with `softmax.MASKED` in the padding


class Scratch(NamedTuple):
    """Each part's own buffers for a tile of up to 64 pairs."""

    hidden: Floats  # [part, 64, h]
    logits: Floats  # [part, 64, n]
    strips: Floats  # [part, STRIP_ROWS, 64]
    sums: Floats  # [part, h, 64]
    masks: Masks  # [part, h]


@entry_point
def run(
    counters: threads.Counters,
    weights: Weights,
    shared: Shared,
    scratch: Scratch,
    pairs: Pairs,
    adamw: AdamW,
    needs: threads.Counters,
    rates: np.ndarray,
    steps_before: int,
) -> None:
    """Take a step at each learning rate or, with none, a forward pass. Every thread calls this."""
    parts, sides = len(scratch.hidden), 2 * len(pairs.cuts)
    phases, training = sides + 3, len(rates) > 0
    mode = threads.flush_denormals()
    while True:
        number = threads.claim_job(counters, needs, max(len(rates), 1))
        if number < 0:
            break
        part, phase = number % parts, number // parts % phases
        done = number // parts // phases
        if phase == 0:
            _fold(weights, shared, part, parts)
        elif phase <= sides:
            patch, side = divmod(phase - 1, 2)
            _segments(weights, shared, scratch, pairs, patch, side, training, part, parts)
        elif phase == sides + 1:
            _step_unembed(weights, shared, adamw, rates[done], steps_before + done + 1, part, parts)
        else:
            _step_factors(weights, shared, adamw, rates[done], steps_before + done + 1, part, parts)
        threads.finish_job(counters)
    threads.set_float_mode(mode)


@kernel
def _fold(weights: Weights, shared: Shared, part: int, parts: int) -> None:
    d, n = weights.embed.shape[1] // 2, weights.embed.shape[2]
    for side in range(2):
        start, stop = _rows_of_side(n, side, part, parts)
        rows, factors = slice(side * n + start, side * n + stop), slice(side * d, side * d + d)
        embed = weights.embed[0, factors, start:stop].T
        multiply(shared.tables[rows], embed, weights.w_in[0, factors], False)
        fill(shared.table_grads[rows], 0.0)
        for row in range(start, stop if weights.has_bias and side == 0 else start):
            add(shared.tables[row : row + 1], weights.bias[0])
    for panel in shared.unembed_grads[part]:
        fill(panel, 0.0)


@kernel
def _segments(
    weights: Weights,
    shared: Shared,
    scratch: Scratch,
    pairs: Pairs,
    patch: int,
    side: int,
    training: bool,
    part: int,
    parts: int,
) -> None:
    """Run the passes on this part's segments of one side of a patch."""
    cuts = pairs.cuts[patch, side]
    origin = cuts[0]
    first, last = threads.part_range(cuts[-1] - origin, part, parts)
    for r in range(len(cuts) - 1):
        if not first <= cuts[r] - origin < last:
            continue
        for start in range(cuts[r], cuts[r + 1], BLOCK):
            stop = min(start + BLOCK, cuts[r + 1])
            if side == 0:
                _forward(weights, shared, scratch, pairs, slice(start, stop), origin, part)
            if training:
                tile = pairs.members[side, start:stop]
                _backward(weights, shared, scratch, pairs, tile, origin, side, part)


@kernel
def _forward(
    weights: Weights,
    shared: Shared,
    scratch: Scratch,
    pairs: Pairs,
    tile: slice,
    origin: int,
    part: int,
) -> None:
    """Run up to 64 consecutive pairs forward, and store their masks and logits' gradient."""
    a, b, tables = pairs.rows[0, tile], pairs.rows[1, tile], shared.tables
    in_patch = slice(tile.start - origin, tile.stop - origin)
    hidden, logits = scratch.hidden[part, : len(a)], scratch.logits[part, : len(a)]
    masks = pairs.masks[in_patch]
    for i in range(len(a)):
        for j in range(0, hidden.shape[1], BLOCK):
            pre = load_block(tables, a[i], j) + load_block(tables, b[i], j)
            active = pre * pre if weights.square else maximum(pre, 0)
            store(hidden, i, j, active)
            masks[i, j // BLOCK] = nonzero_mask(active)
        for j in range(0, logits.shape[1], BLOCK):
            store(logits, i, j, load_block(shared.blank_logits, 0, j))
    add_sparse_product(logits, hidden, masks, weights.unembed[0])

    margins, wrong_sums = pairs.margins[tile], pairs.wrong_sums[tile]
    scales = pairs.scales[in_patch]
    softmax_rows(pairs.d_logits[in_patch], logits, pairs.labels[tile], margins, wrong_sums)
    for i in range(len(a)):
        scales[i] = gradient_scale(margins[i], wrong_sums[i]) / len(pairs.labels)


@kernel
def _backward(
    weights: Weights,
    shared: Shared,
    scratch: Scratch,
    pairs: Pairs,
    members: Indices,
    origin: int,
    side: int,
    part: int,
) -> None:
    tables, row = shared.tables, pairs.rows[side, origin + members[0]]
    tile = Tile(members, pairs.d_logits, pairs.scales, scratch.strips[part])
    unembed, unembed_grad = weights.unembed[0], shared.unembed_grads[part]
    layer = Layer(tables[row], shared.table_grads[row], unembed, unembed_grad)
    if not weights.square:
        masks_by_neuron(scratch.masks[part], pairs.masks, members)
        relu_backward(layer, tile, scratch.masks[part])
        return
    pre = scratch.hidden[part, : len(members)]
    for i in range(len(members)):
        other = pairs.rows[1 - side, origin + members[i]]
        for j in range(0, pre.shape[1], BLOCK):
            store(pre, i, j, load_block(tables, row, j) + load_block(tables, other, j))
    square_backward(layer, tile, pre, scratch.sums[part])


@kernel
def _step_unembed(
    weights: Weights, shared: Shared, adamw: AdamW, lr: float, step: int, part: int, parts: int
) -> None:
    _, h, n = shared.table_grads_t.shape
    for side in range(2):
        start, stop = _rows_of_side(h, side, part, parts)
        table_grad = shared.table_grads[side * n : side * n + n, start:stop]
        transpose(shared.table_grads_t[side, start:stop], table_grad)
    start, stop = threads.part_range(h, part, parts)
    for p in range(weights.unembed.shape[1]):
        grads = shared.unembed_grads[:, p, start:stop]
        for other in range(1, parts):
            add(grads[0], grads[other])
        update(weights.unembed[:, p, start:stop], grads[0], adamw, lr, step)


@kernel
def _step_factors(
    weights: Weights, shared: Shared, adamw: AdamW, lr: float, step: int, part: int, parts: int
) -> None:
    d, n = weights.embed.shape[1] // 2, weights.embed.shape[2]
    for side in range(2):
        start, stop = _rows_of_side(d, side, part, parts)
        rows = slice(side * d + start, side * d + stop)
        embed, w_in = weights.embed[:, rows], weights.w_in[:, rows]
        multiply(embed[3], w_in[0], shared.table_grads_t[side], False)
        multiply(w_in[3], embed[0], shared.table_grads[side * n : side * n + n], False)
        update(embed, embed[3], adamw, lr, step)
        update(w_in, w_in[3], adamw, lr, step)
    if weights.has_bias and part == parts - 1:  # the smallest part
        fill(weights.bias[3], 0.0)
        for row in range(n):
            add(weights.bias[3], shared.table_grads[row : row + 1])
        update(weights.bias, weights.bias[3], adamw, lr, step)


@inline
def _rows_of_side(rows: int, side: int, part: int, parts: int) -> tuple[int, int]:
    """Divide the rows of both sides among the parts, and return this part's rows on this side."""
    start, stop = threads.part_range(2 * rows, part, parts)
    return min(max(start - side * rows, 0), rows), min(max(stop - side * rows, 0), rows)
