"""Means, medians and differences, with 95% intervals that hold for a handful of runs."""

import math

import numpy as np
import scipy  # it loads its parts, which are slow to import, when they are first used
from numpy.typing import ArrayLike

from grokscope.results import Estimate


def mean(values: ArrayLike, low: float = 0, high: float = math.inf) -> Estimate:
    """Return the mean with Student's interval, cut to the range that the values can have."""
    x = np.asarray(values, float)
    error = x.std(ddof=1) / math.sqrt(len(x)) if len(x) > 1 else None
    return with_error(float(x.mean()), error, len(x) - 1, len(x), low, high)


def median(values: ArrayLike) -> Estimate:
    """Return the median, with an interval between order statistics if there are six values."""
    x = np.sort(np.asarray(values, float))
    outside = int(scipy.stats.binom.ppf(0.025, len(x), 0.5))
    interval = (x[outside - 1], x[-outside]) if outside else None
    return Estimate(value=float(np.median(x)), interval=interval, count=len(x))


def difference(first: ArrayLike, second: ArrayLike, low: float, high: float) -> Estimate:
    """Return the difference of the two means, with Welch's interval, cut to its range."""
    x, y = np.asarray(first, float), np.asarray(second, float)
    error, freedom = None, 1.0
    if min(len(x), len(y)) > 1:
        parts = np.array([one.var(ddof=1) / len(one) for one in (x, y)])
        error = math.sqrt(parts.sum())
        freedom = error**4 / (parts**2 / [len(x) - 1, len(y) - 1]).sum() if error else 1
    return with_error(float(x.mean() - y.mean()), error, freedom, len(x) + len(y), low, high)


def paired(first: np.ndarray, second: np.ndarray, low: float, high: float) -> Estimate:
    """Return the mean difference within pairs, with Student's interval, cut to its range.

    A few pairs that differ by the very same amount do not show that all would, and get no interval.
    """
    found = mean(first - second, low, high)
    return found if np.ptp(first - second) else found.model_copy(update={"interval": None})


def paired_shares(first: np.ndarray, second: np.ndarray) -> Estimate:
    """Return the difference of two shares of the same trials, with Bonett and Price's interval.

    That is the normal interval after adding one pair that differs in each direction.
    """
    count, value = len(first), float(first.mean() - second.mean())
    up, down = ((1 + (x & ~y).sum()) / (count + 2) for x, y in ((first, second), (second, first)))
    radius = scipy.stats.norm.ppf(0.975) * math.sqrt((up + down - (up - down) ** 2) / (count + 2))
    interval = min(value, max(-1, up - down - radius)), max(value, min(1, up - down + radius))
    return Estimate(value=value, interval=interval, count=count)


def with_error(
    value: float, error: float | None, freedom: float, count: int, low: float, high: float
) -> Estimate:
    if error is None:
        return Estimate(value=value, interval=None, count=count)
    radius = error * scipy.stats.t.ppf(0.975, freedom)
    interval = max(value - radius, min(low, value)), min(value + radius, max(high, value))
    return Estimate(value=value, interval=interval, count=count)
