"""The hash that decides whether a sequence is kept out of training."""

import numpy as np
from jaxtyping import Int, UInt64


def hash_rows(rows: Int[np.ndarray, "rows pos"], seed: int) -> UInt64[np.ndarray, "rows"]:
    mixed = np.full(len(rows), seed, np.uint64)
    for column in rows.T.astype(np.uint64):
        mixed = (mixed + column + 1) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> 29
    return mixed
