"""Rows of truth values, packed 64 to a word. A search compares up to 100,000 of them."""

import numpy as np

_BLOCK = 2**15  # words: few enough to stay in the cache


def packed(holds: np.ndarray) -> np.ndarray:
    """Pack the last axis into words, with zeros at the end."""
    *outer, count = holds.shape
    out = np.zeros((*outer, -(-count // 64) * 8), np.uint8)
    out[..., : -(-count // 8)] = np.packbits(holds, -1)
    return out.view(np.uint64)


def size(bits: np.ndarray) -> np.ndarray:
    """Count each row's true values."""
    return np.asarray(np.bitwise_count(bits).sum(-1, np.int32))


def shared(rows: np.ndarray, bits: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
    """Count the true values that each wanted row shares with `bits`. The other rows get 0."""
    counts, wanted = np.zeros(len(rows), np.int64), np.flatnonzero(is_wanted)
    for start in range(0, len(wanted), step := _BLOCK // len(bits) + 1):
        block = rows[some := wanted[start : start + step]]
        counts[some] = size(np.bitwise_and(block, bits, out=block))
    return counts
