"""The memory layout of matrices and examples."""

import math
from collections.abc import Sequence

import numpy as np

from grokscope.kernels.vectors import BLOCK, LINE, Floats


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


def write_panels(panels: Floats, matrix: Floats) -> None:
    """Cut a matrix into panels of 64 columns: [..., rows, columns] to [..., panel, rows, 64].

    A kernel that works on 64 columns at a time then reads memory in order, as prefetchers expect.
    """
    for panel, start in enumerate(range(0, matrix.shape[-1], BLOCK)):
        columns = matrix[..., start : start + BLOCK]
        panels[..., panel, :, : columns.shape[-1]] = columns


def from_panels(panels: Floats, columns: int) -> Floats:
    by_row = panels.swapaxes(-2, -3)
    return by_row.reshape(*by_row.shape[:-2], -1)[..., :columns]


def as_batches(columns: Sequence[np.ndarray], sizes: Sequence[int]) -> list[np.ndarray]:
    """Check the inputs and labels against their sizes, and return each as [batch, example]."""
    shapes = {column.shape for column in columns}
    if len(columns) != len(sizes) or len(shapes) > 1 or columns[0].ndim not in (1, 2):
        raise ValueError(f"Expected {len(sizes)} arrays, all [example] or all [batch, example].")
    for column, size in zip(columns, sizes, strict=True):
        check_range(column, size)
    return [np.atleast_2d(column).astype(np.int64, copy=False) for column in columns]


def check_range(indices: np.ndarray, size: int) -> None:
    """Refuse indices that are out of range, as the kernels check no bounds."""
    if not (indices.size and 0 <= indices.min() <= indices.max() < size):
        raise ValueError(f"Expected at least one example, of numbers in 0..{size - 1}.")


def sort_order(*keys: np.ndarray) -> np.ndarray:
    """Return the flat indices that sort each batch by the first key, then the second, and so on."""
    # NumPy sorts integers of up to 16 bits in linear time.
    short = [key.astype(np.min_scalar_type(key.max())) for key in reversed(keys)]
    batches, count = keys[0].shape
    order: np.ndarray = np.lexsort(short) + count * np.arange(batches)[:, None]
    return order


def inverse_order(order: np.ndarray) -> np.ndarray:
    """Return the flat index to which `sort_order` moves each example."""
    places = np.empty_like(order)
    places.put(order, np.arange(order.size))
    return places
