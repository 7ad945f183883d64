"""Cross-entropy that keeps its relative precision in float32, however small the loss.

The usual gradient of the right class, `p - 1`, cancels to nothing once the loss is near 1e-7. Here
the right class stays out of the softmax. With m the largest wrong logit,

    margin = right logit - m        wrong_sum = sum over wrong classes of exp(logit - m)

the loss is `log1p(wrong_sum * exp(-margin))` and a wrong class has the probability
`exp(logit - m) / (exp(margin) + wrong_sum)`. The right class's gradient is minus their sum.
"""

import math

import numpy as np

from grokscope.kernels.compiler import inline, kernel
from grokscope.kernels.host import WIDTH
from grokscope.kernels.vectors import (
    Floats,
    Indices,
    Vector,
    absolute,
    as_exponent,
    full,
    lane_max,
    lane_sum,
    load,
    maximum,
    store,
    where_positive,
)

MASKED = -1e30
"""The logit of a class that takes no part: padding, or the right class. Finite, to avoid NaNs."""

_LN2 = math.log(2)
_LN2_HIGH = round(_LN2 * 512) / 512  # so short that its product with an exponent is exact
_ROUNDER = 1.5 * 2**23 + 127  # adding it rounds to an integer, and leaves that biased in low bits


@inline
def exp(x: Vector) -> Vector:
    """Return e^x for x <= 0, to about 2e-7 of its value, and exactly 0 from -88 down."""
    x = maximum(x, -88)
    biased = x * (1 / _LN2) + _ROUNDER
    k = biased - _ROUNDER
    r = x - k * _LN2_HIGH - k * (_LN2 - _LN2_HIGH)
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * as_exponent(biased)


@inline
def right_and_best_wrong(
    logits: Floats, labels: Indices | Floats, right: Floats, best_wrong: Floats
) -> None:
    """Find each row's right logit, which is then masked, and its largest wrong one."""
    rows, classes = len(labels), logits.shape[1]
    for i in range(rows):
        right[i] = logits[i, int(labels[i])]
        logits[i, int(labels[i])] = MASKED
    for i in range(rows):
        largest = full(MASKED)
        for j in range(0, classes, WIDTH):
            largest = maximum(largest, load(logits, i, j))
        best_wrong[i] = lane_max(largest)


@kernel
def softmax_rows(
    d_logits: Floats, logits: Floats, labels: Indices | Floats, margins: Floats, wrong_sums: Floats
) -> None:
    """Compute each row's margin, wrong_sum and unscaled gradient. Overwrites the logits.

    Each stage has a loop of its own, so that the processor overlaps the rows.
    """
    rows, classes = len(labels), logits.shape[1]
    right_and_best_wrong(logits, labels, margins, wrong_sums)
    for i in range(rows):
        total, m = full(0), wrong_sums[i]
        for j in range(0, classes, WIDTH):
            weights = exp(load(logits, i, j) - m)
            store(d_logits, i, j, weights)
            total += weights
        margins[i] -= m
        wrong_sums[i] = lane_sum(total)
        d_logits[i, int(labels[i])] = -wrong_sums[i]


@kernel
def stablemax_rows(
    d_logits: Floats, logits: Floats, labels: Indices | Floats, margins: Floats, wrong_sums: Floats
) -> None:
    """Do as `softmax_rows`, with 1 + x, or 1 / (1 - x) below 0, in place of exp(x)."""
    rows, classes = len(labels), logits.shape[1]
    right_and_best_wrong(logits, labels, margins, wrong_sums)
    for i in range(rows):
        total, right, largest = full(0), margins[i], _ramp(wrong_sums[i])
        for j in range(0, classes, WIDTH):
            x = load(logits, i, j)
            slope = 1 / (1 + absolute(x))  # of the ramp's logarithm
            weights = (1 + maximum(x, 0)) * (slope + where_positive(x, 1 - slope)) * (1 / largest)
            weights = where_positive(x - MASKED, weights)
            store(d_logits, i, j, weights * slope)
            total += weights
        margins[i], wrong_sums[i] = math.log(_ramp(right) / largest), lane_sum(total)
        d_logits[i, int(labels[i])] = -wrong_sums[i] / (1 + abs(right))


@inline
def _ramp(x: float) -> float:
    return 1.0 + x if x > 0 else 1 / (1.0 - x)


def losses(margins: Floats, wrong_sums: Floats) -> np.ndarray:
    """Return each row's cross-entropy, in float64."""
    return np.logaddexp(0, np.log(wrong_sums, dtype=np.float64) - margins)
