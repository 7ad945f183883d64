"""Examples in the order that the MLP's step needs.

The table of all inputs is cut into *patches*, by cutting each input's symbols into equal ranges.
Only one patch's logits exist at a time. Within a patch, a *segment* of one input is the examples
that have the same symbol there.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grokscope.kernels.layout import padded, sort_order
from grokscope.kernels.vectors import BLOCK, Floats, Indices, Masks

_SEGMENT = 56  # the most examples in an average segment, so that few exceed the 64 bits of a mask
_SIDE = 256  # the longest side of a patch, which bounds the memory when the examples are sparse


class Examples(NamedTuple):
    """All batches, one after the other, with the results of their latest forward pass."""

    rows: Indices  # [input, example]: the example's row of the stacked tables
    labels: Indices  # [example]
    members: Indices  # [input, example]: indices in the patch, by segment. For input 0 they ascend
    cuts: np.ndarray  # [batch, patch, input, segment + 1]: where in `members` each segment starts
    margins: Floats  # [example], as in `loss`
    sums: Floats  # [example], as in `loss`
    d_logits: Floats  # [example in patch, classes]: the logits' unscaled gradient
    scales: Floats  # [example in patch]: the factor that `d_logits` lacks
    masks: Masks  # [example in patch, h / 64]: which neurons are active


def lay_out(
    columns: Sequence[np.ndarray], sizes: Sequence[int], d_mlp: int
) -> tuple[Examples, np.ndarray]:
    """Sort each batch by patch, and return the examples with the index that each one had.

    `columns` are the inputs and the labels, each [batch, example], and `sizes` are their ranges.
    A batch's layout does not depend on the other batches, except for patches that it leaves empty.
    """
    (*inputs, labels), (*symbols, classes) = columns, sizes
    batches, count = labels.shape
    sides = _patch_sides(symbols, count)
    blocks = [x // side for x, side in zip(inputs, sides, strict=True)]
    grid = [math.ceil(n / side) for n, side in zip(symbols, sides, strict=True)]
    patches = np.ravel_multi_index(blocks, grid)
    is_used = np.bincount(patches.ravel()) > 0
    patches = np.cumsum(is_used)[patches] - 1

    order = sort_order(patches, *inputs)
    patches = patches.take(order)
    patch_ids = patches + is_used.sum() * np.arange(batches)[:, None]
    patch_sizes = np.bincount(patch_ids.ravel(), minlength=batches * is_used.sum())
    patch_starts = np.cumsum(patch_sizes) - patch_sizes
    members = np.empty((len(inputs), batches * count), np.uint32)
    cuts = np.zeros((len(patch_sizes), len(inputs), max(sides) + 1), np.int64)
    for i, (x, block, side) in enumerate(zip(inputs, blocks, sides, strict=True)):
        segments = (x - block * side).take(order)
        members[i] = (sort_order(patches, segments) - patch_starts[patch_ids]).ravel()
        ids = (patch_ids * max(sides) + segments).ravel()
        counts = np.bincount(ids, minlength=len(cuts) * max(sides))
        cuts[:, i, 1:] = counts.reshape(len(cuts), -1).cumsum(1)
    cuts += patch_starts[:, None, None]

    rows = [x.take(order.ravel()) + sum(symbols[:i]) for i, x in enumerate(inputs)]
    largest = int(patch_sizes.max())
    examples = Examples(
        rows=np.array(rows, np.uint32),
        labels=labels.take(order.ravel()).astype(np.uint32),
        members=members,
        cuts=cuts.reshape(batches, -1, *cuts.shape[1:]),
        margins=np.zeros(labels.size, np.float32),
        sums=np.zeros(labels.size, np.float32),
        d_logits=padded(largest + 1, classes),  # a single row would be another type to Numba
        scales=np.zeros(largest, np.float32),
        masks=np.zeros((largest, math.ceil(d_mlp / BLOCK)), np.uint64),
    )
    return examples, order


def _patch_sides(symbols: Sequence[int], count: int) -> list[int]:
    """Return how many symbols of each input a patch has."""
    segment_cuts = count / max(symbols) / _SEGMENT
    # Cutting every input into r ranges cuts each segment into r ** (inputs - 1) pieces.
    ranges = segment_cuts ** (1 / max(len(symbols) - 1, 1))
    ranges = math.ceil(max(ranges, max(symbols) / _SIDE))
    return [math.ceil(n / ranges) for n in symbols]
