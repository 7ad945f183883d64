"""The backward pass through `relu(W_a[a] + W_b[b]) @ W_U`, in a quarter of the usual arithmetic.

Fix a neuron j and an element a. Let S be the sum of the logits' gradients over those pairs (a, b)
on which j is active. Wherever it is active it is linear, so

    gradient of W_a[a, j]  =  S . W_U[j]
    gradient of W_U[j]    +=  S * W_a[a, j]

and the same with b fixed gives the gradient of W_b and the rest of W_U's. Each S is a plain sum of
rows. If j is active on most pairs, S is the total minus the other rows, so on average only a
quarter of the rows are read. Two such passes replace two dense matrix products. Each further input
adds one pass.

A square in place of the ReLU has the same form, with each pair weighted in S by the neuron's input,
and a factor of 2 in the gradient of W_a.
"""

from typing import NamedTuple

import numpy as np

from grokscope.kernels.compiler import inline, kernel
from grokscope.kernels.products import multiply
from grokscope.kernels.sparse import transpose_bits
from grokscope.kernels.vectors import (
    BLOCK,
    Floats,
    Indices,
    Masks,
    Vector,
    count_bits,
    full_block,
    lane_sum,
    load_block,
    lowest_bit,
    store,
)

STRIP_ROWS = BLOCK + 2
"""A strip holds 64 columns of a tile's rows, then a row of zeros, then minus the rows' total."""

_ONE = np.uint64(1)


class Layer(NamedTuple):
    """The row of W_a or W_b that a tile looks up, and W_U in panels, with their gradients."""

    row: Floats
    row_grad: Floats
    unembed: Floats
    unembed_grad: Floats


class Tile(NamedTuple):
    """Up to 64 pairs. Pair i has the gradient `d_logits[members[i]] * scales[members[i]]`."""

    members: Indices
    d_logits: Floats
    scales: Floats
    strip: Floats


@kernel
def relu_backward(layer: Layer, tile: Tile, active: Masks) -> None:
    """Add a tile's gradients to the layer's. Bit i of `active[neuron]` is for pair i."""
    size, strip = len(tile.members), tile.strip
    all_bits = ~np.uint64(0) >> np.uint64(BLOCK - size)
    for p in range(len(layer.unembed)):
        _fill_strip(tile, p)
        panel, panel_grad = layer.unembed[p], layer.unembed_grad[p]
        for neuron in range(np.uint64(len(layer.row))):
            # Arithmetic in place of a branch, which would be mispredicted half of the time.
            invert = np.uint64(2 * count_bits(active[neuron]) > size)
            mask, sign = active[neuron] ^ (all_bits * invert), np.float32(1 - 2 * np.int64(invert))
            s = load_block(strip, np.uint64(BLOCK) + invert, 0)
            while mask:
                s += load_block(strip, lowest_bit(mask), 0)
                mask &= mask - _ONE
            _add_to_row(panel_grad, neuron, s * (sign * layer.row[neuron]))
            layer.row_grad[neuron] += sign * lane_sum(s * load_block(panel, neuron, 0))


@kernel
def square_backward(layer: Layer, tile: Tile, pre: Floats, sums: Floats) -> None:
    """Add a tile's gradients, given its pre-activations. `sums` is a buffer for each S."""
    for p in range(len(layer.unembed)):
        _fill_strip(tile, p)
        multiply(sums[:, :], pre.T, tile.strip[:, :], False)  # as strided, to compile only once
        panel, panel_grad = layer.unembed[p], layer.unembed_grad[p]
        for neuron in range(np.uint64(len(layer.row))):
            s = load_block(sums, neuron, 0)
            _add_to_row(panel_grad, neuron, s * layer.row[neuron])
            layer.row_grad[neuron] += 2 * lane_sum(s * load_block(panel, neuron, 0))


@inline
def _fill_strip(tile: Tile, panel: int) -> None:
    """Copy 64 columns of the tile's gradients into the strip, which fits in the L1 cache."""
    total = full_block(0)
    for i in range(len(tile.members)):
        pair = tile.members[i]
        gradient = load_block(tile.d_logits, pair, panel * BLOCK) * tile.scales[pair]
        store(tile.strip, i, 0, gradient)
        total -= gradient
    store(tile.strip, BLOCK + 1, 0, total)


@inline
def _add_to_row(panel: Floats, row: int, block: Vector) -> None:
    store(panel, row, 0, load_block(panel, row, 0) + block)


@kernel
def masks_by_neuron(active: Masks, masks: Masks, tile: Indices) -> None:
    """Transpose the bit masks: from each pair's active neurons to each neuron's active pairs."""
    for block in range(masks.shape[1]):
        square = active[block * BLOCK : (block + 1) * BLOCK]
        for i in range(BLOCK):
            square[i] = masks[tile[i], block] if i < len(tile) else np.uint64(0)
        transpose_bits(square)
