"""Lower bounds on the margin of the right value y over a rival z, for one query.

By `slots`, the margin is at least a sum over the heads of sum_j w_j F_j / sum_j w_j, where w_j is
exp(score) and F_j is what slot j adds to the margin. A head's part is above a *level* L if

    sum_j w_j (F_j - L) > 0.

The softmax's denominator has gone, so each slot can be bounded by itself. y beats z if each head is
above some level, and those levels sum to at least 0. With one head, the level is simply 0.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from grokscope.analyses.proofs.sorters.slots import Slots

Levels = Float[np.ndarray, "level head pair"]

_TINY = 1e-200  # more than all the terms that underflow
# Exponents are capped so that sums stay finite. A capped loss still outweighs all capped gains.
_MAX_GAIN, _MAX_LOSS = 300, 600


class Pairs(NamedTuple):
    """Right values y, each with a rival z."""

    y: Int[np.ndarray, "pair"]
    z: Int[np.ndarray, "pair"]


class Terms(NamedTuple):
    """For some slots: a lower bound on F, and the range of w."""

    margin: Float[np.ndarray, "... head pair"]
    least_weight: Float[np.ndarray, "... head pair"]
    most_weight: Float[np.ndarray, "... head pair"]

    def at(self, levels: Levels) -> Float[np.ndarray, "... level head pair"]:
        """Return a lower bound on w (F - L)."""
        margin, least, most = (part[..., None, :, :] for part in self)
        excess = margin - levels
        np.minimum(least * excess, most * excess, out=excess)
        return np.asarray(excess)


def list_margins(slots: Slots) -> Float[np.ndarray, "token head y z"]:
    """Return the least of N(o)[y] - N(o)[z] over the positions in the list."""
    low, high = (part[:, slots.inputs].transpose(1, 2, 0, 3) for part in slots.logits)
    least = np.full((*low.shape[1:], low.shape[-1]), np.inf)
    for low_here, high_here in zip(low, high, strict=True):
        np.minimum(least, low_here[..., None] - high_here[..., None, :], out=least)
    return least


class Margins:
    """The terms of the sums for one query."""

    def __init__(self, slots: Slots, in_list: np.ndarray, position: int, token: int) -> None:
        """`in_list` is the result of `list_margins`."""
        self._slots, self._in_list = slots, in_list
        self._scores, self._scales = slots.scores(position, token), slots.scales(position, token)
        low, high = (part[position, token] for part in slots.direct)
        self._direct = (low[:, None] - high) / slots.heads
        bias = slots.bias.low[:, None] - slots.bias.high
        self._bias = bias.clip(max=0) if slots.is_normed else bias
        # Weights are relative to that of y or the query, which keeps those that matter in range.
        own = self._scores.low[:, position, token, None]
        self._reference = np.maximum(self._scores.low[:, slots.inputs].min(1), own)

    def in_list(self, tokens: slice, pairs: Pairs) -> Terms:
        """Return the terms of these tokens, wherever in the list they are."""
        places = slice(None), self._slots.inputs, tokens
        low, high = self._scores.low[places].min(1), self._scores.high[places].max(1)
        margin = self._in_list[tokens][:, :, pairs.y, pairs.z]
        return self._terms(margin, low, high, self._scales[places].max(1), pairs)

    def at(self, position: int, tokens: slice, pairs: Pairs) -> Terms:
        """Return the terms of these tokens at one position."""
        places = slice(None), position, tokens
        low, high = (part[places].swapaxes(0, 1) for part in self._slots.logits)
        margin = low[..., pairs.y] - high[..., pairs.z]
        scores = self._scores.low[places], self._scores.high[places]
        return self._terms(margin, *scores, self._scales[places], pairs)

    def _terms(
        self,
        margin: Float[np.ndarray, "token head pair"],
        low: Float[np.ndarray, "head token"],
        high: Float[np.ndarray, "head token"],
        scales: Float[np.ndarray, "head token"],
        pairs: Pairs,
    ) -> Terms:
        margin = margin + self._direct[pairs] + scales.T[..., None] * self._bias[pairs]
        least = np.exp((low.T[..., None] - self._reference).clip(max=_MAX_GAIN))
        most = np.exp((high.T[..., None] - self._reference).clip(max=_MAX_LOSS))
        return Terms(margin, least[..., pairs.y], most[..., pairs.y])


def levels_above(floors: Float[np.ndarray, "head pair"], count: int) -> Levels:
    """Return levels from each head's known floor up to where it alone would make up the deficit."""
    if len(floors) == 1:
        return np.zeros((1, *floors.shape))
    deficit = -floors.sum(0)
    return np.asarray(floors + np.linspace(0, 1.01, count)[:, None, None] * deficit)


def raised(
    floors: Float[np.ndarray, "head pair"], levels: Levels, sums: Levels
) -> Float[np.ndarray, "head pair"]:
    """Return the highest level that each head is shown to be above, given its sums at `levels`.

    For any one list the sum is linear in the level, so it is at least the line between two bounds.
    """
    sums = sums - _TINY
    holds = sums > 0
    crosses = holds[:-1] & ~holds[1:]
    fall = np.where(crosses, sums[:-1] - sums[1:], np.inf)
    reached = levels.copy()
    reached[:-1] += 0.999 * sums[:-1] / fall * np.diff(levels, axis=0)
    return np.asarray(np.maximum(floors, np.where(holds, reached, -np.inf).max(0)))


def is_proven(floors: Float[np.ndarray, "head pair"]) -> np.ndarray:
    """Return whether the heads' floors sum to at least 0, by more than float64 can be off."""
    return np.asarray(floors.sum(0) >= 1e-12 * np.abs(floors).sum(0))
