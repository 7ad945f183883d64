"""The training step of `logits = f(W_a[a] + W_b[b] + ...) @ W_U`, where f is a ReLU or a square.

A step is a sequence of phases, each cut into the same number of parts, which threads take in turn:

    fold       the tables W_a = W_left @ W_in[:d] + b_in, W_b = W_right @ W_in[d : 2 d] and so on
    for each patch of the examples (see `mlp_examples`):
        input 0    for each a: the forward pass, then W_a's share of the backward pass
        input 1    for each b: W_b's share, and so on
    unembed    sum the parts' gradients of W_U, and update it
    factors    backpropagate from the tables to the embeddings and W_in, and update those
"""

from typing import NamedTuple

import numpy as np

from grokscope.kernels import threads
from grokscope.kernels.adamw import AdamW, update
from grokscope.kernels.backward import Layer, Tile, masks_by_neuron, relu_backward, square_backward
from grokscope.kernels.compiler import entry_point, inline, kernel, single_use
from grokscope.kernels.loss import gradient_scale, loss_rows
from grokscope.kernels.mlp_examples import Examples
from grokscope.kernels.products import add, fill, multiply, transpose
from grokscope.kernels.sparse import add_sparse_product
from grokscope.kernels.vectors import (
    BLOCK,
    Floats,
    Indices,
    Masks,
    Vector,
    load_block,
    maximum,
    nonzero_mask,
    store,
)


class Weights(NamedTuple):
    """Stacks of the weights, Adam's two moments and (except for `unembed`) the gradient."""

    embed: Floats  # [4, inputs * d, symbols]: the transposed embeddings, one above the other
    w_in: Floats  # [4, inputs * d, h]
    bias: Floats  # [4, 1, h]
    unembed: Floats  # [3, panel, h, 64]
    starts: np.ndarray  # [inputs + 1]: where each input's rows start in the stacked tables
    has_bias: bool
    square: bool
    loss: int


class Shared(NamedTuple):
    """Buffers that one phase writes and a later phase reads."""

    tables: Floats  # [all symbols, h]: W_a above W_b and so on
    unembed_grads: Floats  # [part, panel, h, 64]
    table_grads: Floats  # as `tables`. Only one part writes a segment's row, so they can share it
    table_grads_t: Floats  # [input, h, symbols]
    blank_logits: Floats  # [1, classes]: zero, with `softmax.MASKED` in the padding


class Scratch(NamedTuple):
    """Each part's own buffers for a tile of up to 64 examples."""

    hidden: Floats  # [part, 64, h]
    logits: Floats  # [part, 64, classes]
    strips: Floats  # [part, STRIP_ROWS, 64]
    sums: Floats  # [part, h, 64]
    masks: Masks  # [part, h]


@entry_point
def run(
    counters: threads.Counters,
    weights: Weights,
    shared: Shared,
    scratch: Scratch,
    examples: Examples,
    adamw: AdamW,
    needs: threads.Counters,
    rates: np.ndarray,
    steps_before: int,
) -> None:
    """Take a step at each learning rate or, with none, run each batch forward.

    Every thread calls this.
    """
    batches, patches, inputs, _ = examples.cuts.shape
    parts, training = len(scratch.hidden), len(rates) > 0
    passes = inputs if training else 1  # over each patch
    mode = threads.flush_denormals()
    while True:
        number = threads.claim_job(counters, needs, len(rates) if training else batches)
        if number < 0:
            break
        done, job = divmod(number, len(needs))
        phase, part = divmod(job, parts)
        if phase == 0:
            _fold(weights, shared, training, part, parts)
        elif phase <= patches * passes:
            patch, axis = divmod(phase - 1, passes)
            cuts = examples.cuts[done % batches, patch, axis]
            _segments(weights, shared, scratch, examples, cuts, axis, training, part, parts)
        elif phase == patches * passes + 1:
            _step_unembed(weights, shared, adamw, rates[done], steps_before + done + 1, part, parts)
        else:
            _step_factors(weights, shared, adamw, rates[done], steps_before + done + 1, part, parts)
        threads.finish_job(counters)
    threads.set_float_mode(mode)


@kernel
def _fold(weights: Weights, shared: Shared, training: bool, part: int, parts: int) -> None:
    starts, inputs = weights.starts, len(weights.starts) - 1
    d = weights.embed.shape[1] // inputs
    for axis in range(inputs):
        first = starts[axis]
        start, stop = _part_within(first, starts[axis + 1], starts[-1], part, parts)
        factors = slice(axis * d, axis * d + d)
        embed = weights.embed[0, factors, start - first : stop - first].T
        multiply(shared.tables[start:stop], embed, weights.w_in[0, factors], False)
        if training:  # evaluating leaves the gradients of a step that has begun
            fill(shared.table_grads[start:stop], 0.0)
        if weights.has_bias and axis == 0:
            for row in range(start, stop):
                add(shared.tables[row : row + 1], weights.bias[0])
    if training:
        for panel in shared.unembed_grads[part]:
            fill(panel, 0.0)


@single_use
def _segments(
    weights: Weights,
    shared: Shared,
    scratch: Scratch,
    examples: Examples,
    cuts: np.ndarray,
    axis: int,
    training: bool,
    part: int,
    parts: int,
) -> None:
    """Run the passes on this part's segments of a patch, for input number `axis`."""
    origin = cuts[0]
    first, last = threads.part_range(cuts[-1] - origin, part, parts)
    for r in range(len(cuts) - 1):
        if not first <= cuts[r] - origin < last:
            continue
        for start in range(cuts[r], cuts[r + 1], BLOCK):
            stop = min(start + BLOCK, cuts[r + 1])
            if axis == 0:
                _forward(weights, shared, scratch, examples, slice(start, stop), origin, part)
            if training:
                tile = examples.members[axis, start:stop]
                _backward(weights, shared, scratch, examples, tile, origin, axis, part)


@kernel
def _forward(
    weights: Weights,
    shared: Shared,
    scratch: Scratch,
    examples: Examples,
    tile: slice,
    origin: int,
    part: int,
) -> None:
    """Run up to 64 consecutive examples forward, and store their masks and logits' gradient."""
    count, in_patch = tile.stop - tile.start, slice(tile.start - origin, tile.stop - origin)
    hidden, logits = scratch.hidden[part, :count], scratch.logits[part, :count]
    masks = examples.masks[in_patch]
    for i in range(count):
        for j in range(0, hidden.shape[1], BLOCK):
            pre = _pre_activations(shared.tables, examples.rows, tile.start + i, j)
            active = pre * pre if weights.square else maximum(pre, 0)
            store(hidden, i, j, active)
            masks[i, j // BLOCK] = nonzero_mask(active)
        for j in range(0, logits.shape[1], BLOCK):
            store(logits, i, j, load_block(shared.blank_logits, 0, j))
    add_sparse_product(logits, hidden, masks, weights.unembed[0])

    labels, margins, sums = examples.labels[tile], examples.margins[tile], examples.sums[tile]
    d_logits, scales = examples.d_logits[in_patch], examples.scales[in_patch]
    batch_size = len(examples.labels) // len(examples.cuts)
    loss_rows(d_logits, logits, labels, margins, sums, weights.loss)
    for i in range(count):
        scales[i] = gradient_scale(margins[i], sums[i], logits.shape[1], weights.loss) / batch_size


@inline
def _pre_activations(tables: Floats, rows: Indices, example: int, j: int) -> Vector:
    """Return the inputs of the 64 neurons from j on."""
    index = np.uint64(example)
    pre = load_block(tables, rows[0, index], j)
    if len(rows) > 1:  # tests are faster than a loop this short
        pre += load_block(tables, rows[1, index], j)
    if len(rows) > 2:
        pre += load_block(tables, rows[2, index], j)
    if len(rows) > 3:
        pre += load_block(tables, rows[3, index], j)
    return pre


@kernel
def _backward(
    weights: Weights,
    shared: Shared,
    scratch: Scratch,
    examples: Examples,
    members: Indices,
    origin: int,
    axis: int,
    part: int,
) -> None:
    tables, row = shared.tables, examples.rows[axis, origin + members[0]]
    tile = Tile(members, examples.d_logits, examples.scales, scratch.strips[part])
    unembed, unembed_grad = weights.unembed[0], shared.unembed_grads[part]
    layer = Layer(tables[row], shared.table_grads[row], unembed, unembed_grad)
    if not weights.square:
        masks_by_neuron(scratch.masks[part], examples.masks, members)
        relu_backward(layer, tile, scratch.masks[part])
        return
    pre = scratch.hidden[part, : len(members)]
    for i in range(len(members)):
        for j in range(0, pre.shape[1], BLOCK):
            store(pre, i, j, _pre_activations(tables, examples.rows, origin + members[i], j))
    square_backward(layer, tile, pre, scratch.sums[part])


@kernel
def _step_unembed(
    weights: Weights, shared: Shared, adamw: AdamW, lr: float, step: int, part: int, parts: int
) -> None:
    """Update W_U, and transpose the tables' gradients for the next phase."""
    starts, inputs, h = weights.starts, len(weights.starts) - 1, weights.w_in.shape[2]
    for axis in range(inputs):
        start, stop = _part_within(axis * h, axis * h + h, inputs * h, part, parts)
        neurons = slice(start - axis * h, stop - axis * h)
        table_grad = shared.table_grads[starts[axis] : starts[axis + 1], neurons]
        transpose(shared.table_grads_t[axis, neurons, : len(table_grad)], table_grad, False)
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
    """Update the embeddings, W_in and b_in."""
    starts, inputs = weights.starts, len(weights.starts) - 1
    d = weights.embed.shape[1] // inputs
    for axis in range(inputs):
        start, stop = _part_within(axis * d, axis * d + d, inputs * d, part, parts)
        table_grad = shared.table_grads[starts[axis] : starts[axis + 1]]
        embed, w_in = weights.embed[:, start:stop, : len(table_grad)], weights.w_in[:, start:stop]
        multiply(embed[3], w_in[0], shared.table_grads_t[axis], False)
        multiply(w_in[3], embed[0], table_grad, False)
        update(embed, embed[3], adamw, lr, step)
        update(w_in, w_in[3], adamw, lr, step)
    if weights.has_bias and part == parts - 1:  # the smallest part
        fill(weights.bias[3], 0.0)
        for row in range(starts[1]):
            add(weights.bias[3], shared.table_grads[row : row + 1])
        update(weights.bias, weights.bias[3], adamw, lr, step)


@inline
def _part_within(first: int, last: int, total: int, part: int, parts: int) -> tuple[int, int]:
    """Divide `total` rows among the parts, and return this part's rows from `first` to `last`."""
    start, stop = threads.part_range(total, part, parts)
    return min(max(start, first), last), min(max(stop, first), last)
