"""What one of a program's variables adds to the output of a layer's heads.

Swapping the whole output of every head gives the donor's answer under any program. So a head is
swapped whole only if the variable is most of what it holds, and otherwise only in that part.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

Term: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""From a variable's values, one row for each position, to a row of all the heads' outputs."""

_MOST = 0.75  # of a head's variance
_PASSES, _RIDGE = 4, 1e-4


class Contribution(NamedTuple):
    term: Term
    is_whole: np.ndarray
    """For each head, whether the variable explains most of its variance."""


def contribution(
    outputs: np.ndarray, own: np.ndarray, others: Sequence[np.ndarray]
) -> Contribution:
    """Fit `outputs` [row, head, width] as a sum of one term for each variable, by backfitting."""
    left = (outputs - outputs.mean(0)).reshape(len(outputs), -1)
    term = _fitted(own, left)
    freedom = own.shape[1] if own.ndim == 2 else len(np.unique(own))
    total, rest = (
        np.square(x).reshape(outputs.shape).sum((0, 2)) for x in (left, left - term(own))
    )
    is_whole = rest * len(own) <= (1 - _MOST) * total * max(1, len(own) - freedom)
    variables = [*others, own]
    parts = [*(np.zeros_like(left) for _ in others), term(own)]
    for _ in range(0 if is_whole.all() else _PASSES):
        for i, values in enumerate(variables):
            term = _fitted(values, left - sum(parts) + parts[i])
            parts[i] = term(values)
    return Contribution(term, is_whole)


def _fitted(values: np.ndarray, outputs: np.ndarray) -> Term:
    """Counts act through their shares, as attention averages. Any other value has its own mean."""
    if values.ndim == 2:
        shares = _shares(values)
        gram = shares.T @ shares + _RIDGE * np.eye(shares.shape[1])
        weights = np.linalg.solve(gram, shares.T @ outputs).astype(outputs.dtype)
        return lambda counts: _shares(counts) @ weights
    seen, which, sizes = np.unique(values, return_inverse=True, return_counts=True)
    sums = np.add.reduceat(outputs[which.argsort(kind="stable")], np.cumsum(sizes) - sizes)
    means = sums / sizes[:, None].astype(outputs.dtype)
    return lambda given: means[np.searchsorted(seen, given).clip(max=len(seen) - 1)]


def _shares(counts: np.ndarray) -> np.ndarray:
    """The last column is for a key that is attended to and not counted, such as START."""
    padded = np.column_stack([counts, np.ones(len(counts))]).astype(np.float32)
    return np.asarray(padded / padded.sum(1, keepdims=True))
