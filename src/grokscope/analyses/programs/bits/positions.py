"""Which positions an answer depends on, found by changing one at a time."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

MOST_POSITIONS = 8

_EXAMPLES = 96
_CLEAR = 0.25
"""The share of changed answers from which a position surely matters."""


def effects(
    answer: Callable[[np.ndarray], np.ndarray], tokens: Int[np.ndarray, "examples pos"], most: int
) -> Float[np.ndarray, "pos"] | None:
    """Return how often the answer changes when a position gets another token that occurs there.

    None as soon as more than `most` positions surely matter.
    """
    rng, base = np.random.default_rng(0), tokens[:_EXAMPLES]
    before, found = answer(base), np.zeros(tokens.shape[1])
    for position, column in enumerate(tokens.T):
        if len(options := np.unique(column)) > 1:
            changed, shifts = base.copy(), rng.integers(1, len(options), len(base))
            own = np.searchsorted(options, base[:, position])
            changed[:, position] = options[(own + shifts) % len(options)]
            found[position] = np.mean(answer(changed) != before)
            if (found >= _CLEAR).sum() > most:
                return None
    return found
