"""The memory layout of matrices and examples."""

import math
from typing import NamedTuple

import numpy as np

from grokscope.kernels.vectors import BLOCK, LINE, Floats, Indices, Masks

_SEGMENT = 56  # the most pairs in an average segment, so that few exceed the 64 bits of a mask
_SIDE = 256  # the longest side of a patch, which bounds the memory when the pairs are sparse


def aligned(*shape: int) -> Floats:
    """Return zeros that start on a cache line."""
    size = math.prod(shape)
    memory = np.zeros(size + LINE, np.float32)
    offset = -memory.ctypes.data // memory.itemsize % LINE
    return memory[offset : offset + size].reshape(shape)


def padded(*shape: int) -> Floats:
    """Return zeros whose rows are aligned, and can be read and written in whole blocks.

    Rows lie an odd number of cache lines apart, so that a column uses all sets of the cache.
    """
    *outer, rows, columns = shape
    # Two spare rows keep a tiny array from counting as contiguous, which Numba would compile anew.
    memory = aligned(*outer, rows + 2, columns + -columns % BLOCK + LINE)
    return memory[..., :rows, :columns]


def to_panels(matrix: Floats) -> Floats:
    """Cut a matrix into panels of 64 columns: [..., rows, columns] to [..., panel, rows, 64].

    A kernel that works on 64 columns at a time then reads memory in order, as prefetchers expect.
    """
    padding = [(0, 0)] * (matrix.ndim - 1) + [(0, -matrix.shape[-1] % BLOCK)]
    return np.pad(matrix, padding).reshape(*matrix.shape[:-1], -1, BLOCK).swapaxes(-2, -3)


def from_panels(panels: Floats, columns: int) -> Floats:
    by_row = panels.swapaxes(-2, -3)
    return by_row.reshape(*by_row.shape[:-2], -1)[..., :columns]


class Pairs(NamedTuple):
    """Examples in the order that the MLP's step needs, with the latest forward pass's results.

    The multiplication table is cut into square *patches*, and only one patch's logits exist at a
    time. Within a patch, a *segment* is the pairs with the same a (side 0) or b (side 1).
    """

    rows: Indices  # [side, pair]: the pair's row of the stacked tables, a or n + b
    labels: Indices  # [pair]
    members: Indices  # [side, pair]: indices in the patch, by segment. On side 0 they ascend
    cuts: np.ndarray  # [patch, side, segment + 1]: where in `members` each segment starts
    margins: Floats  # [pair], as in `softmax`
    wrong_sums: Floats  # [pair]
    d_logits: Floats  # [pair in patch, n]: the logits' unscaled gradient
    scales: Floats  # [pair in patch]: the factor that `d_logits` lacks
    masks: Masks  # [pair in patch, h / 64]: which neurons are active


def lay_out(a: np.ndarray, b: np.ndarray, labels: np.ndarray, order: int, d_mlp: int) -> Pairs:
    examples = np.stack([a, b, labels]).astype(np.int64)
    count = examples.shape[1]
    if count == 0 or not 0 <= examples.min() <= examples.max() < order:  # kernels check nothing
        raise ValueError(f"Expected at least one pair, of elements in 0..{order - 1}.")

    across = math.ceil(max(count / order / _SEGMENT, order / _SIDE))
    side = math.ceil(order / across)
    patches = examples[0] // side * across + examples[1] // side
    by_a = np.lexsort((examples[1], examples[0], patches))
    examples, patches = examples[:, by_a], patches[by_a]

    segments = patches * side + examples[:2] % side
    members = np.argsort(segments, axis=1, kind="stable") - np.searchsorted(patches, patches)
    wanted = np.unique(patches)[:, None] * side + np.arange(side + 1)
    cuts = np.stack([np.searchsorted(np.sort(one), wanted) for one in segments], axis=1)
    largest = int(np.bincount(patches).max())
    return Pairs(
        rows=np.ascontiguousarray(examples[:2] + np.array([[0], [order]]), np.uint32),
        labels=examples[2].astype(np.uint32),
        members=np.ascontiguousarray(members, np.uint32),
        cuts=cuts,
        margins=np.zeros(count, np.float32),
        wrong_sums=np.zeros(count, np.float32),
        d_logits=padded(largest + 1, order),  # a single row would be another type to Numba
        scales=np.zeros(largest, np.float32),
        masks=np.zeros((largest, math.ceil(d_mlp / BLOCK)), np.uint64),
    )
