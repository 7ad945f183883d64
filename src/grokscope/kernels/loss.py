"""The choice of loss, the squared error, and each example's scores under any loss.

A forward pass leaves two numbers for each example. The first is its margin: the right logit minus
the largest wrong one. The second is its `wrong_sum` (see `softmax`) or, for the squared error and
for sets, its loss. For a set, the margin is that of the class nearest to the wrong side of 0.
"""

import math
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from grokscope.kernels import softmax
from grokscope.kernels.compiler import inline, kernel
from grokscope.kernels.host import WIDTH
from grokscope.kernels.vectors import Floats, Indices, full, lane_sum, load, store

Loss: TypeAlias = Literal["cross_entropy", "squared_error", "stablemax"]
"""The squared error is the mean over examples and classes of (logit - one-hot label)^2."""

CROSS_ENTROPY, SQUARED_ERROR, STABLEMAX = range(3)


class Scores(NamedTuple):
    """Each example's loss, and whether it is right. A tie for the largest logit is wrong."""

    losses: np.ndarray
    correct: np.ndarray

    def means(self) -> tuple[float, float]:
        """Return the mean loss and the accuracy."""
        return float(self.losses.mean()), float(self.correct.mean())


def loss_number(loss: Loss) -> int:
    return get_args(Loss).index(loss)


def to_scores(margins: Floats, sums: Floats, kind: int, has_sets: bool = False) -> Scores:
    """Convert the two numbers that a forward pass leaves for each example."""
    if kind == SQUARED_ERROR or has_sets:
        return Scores(sums.astype(np.float64), margins > 0)
    with np.errstate(invalid="ignore", divide="ignore"):  # the caller looks for NaN
        return Scores(softmax.losses(margins, sums), margins > 0)


@inline
def loss_rows(
    d_logits: Floats,
    logits: Floats,
    labels: Indices | Floats,
    margins: Floats,
    sums: Floats,
    kind: int,
) -> None:
    """Compute each row's two numbers and unscaled gradient. Overwrites the logits."""
    labels = labels[: len(logits)]
    if kind == CROSS_ENTROPY:
        softmax.softmax_rows(d_logits, logits, labels, margins, sums)
    elif kind == STABLEMAX:
        softmax.stablemax_rows(d_logits, logits, labels, margins, sums)
    else:
        _squared_error_rows(d_logits, logits, labels, margins, sums)


@inline
def gradient_scale(margin: float, wrong_sum: float, classes: int, kind: int) -> float:
    """Return the factor that makes a row from `loss_rows` the gradient of its loss."""
    return 2 / classes if kind == SQUARED_ERROR else 1 / (math.exp(margin) + wrong_sum)


@inline
def set_loss(x: float, kind: int) -> tuple[float, float]:
    """Return one class's loss and its slope, given its logit, negated if it is not in the set."""
    if kind == SQUARED_ERROR:
        return (x - 1.0) ** 2, 2 * (x - 1.0)
    odds = math.exp(-abs(x)) if kind == CROSS_ENTROPY else 1 / (1.0 + abs(x))
    slope = -(odds if x > 0 else 1.0) / (1 + odds)
    if kind == CROSS_ENTROPY:
        return math.log1p(odds) - min(x, 0.0), slope
    return math.log1p(odds if x > 0 else 1 / odds), slope * odds


@kernel
def _squared_error_rows(
    d_logits: Floats, logits: Floats, labels: Indices | Floats, margins: Floats, errors: Floats
) -> None:
    """Compute each row's margin and squared error, and its gradient times classes / 2.

    The logits' padding must be `softmax.MASKED`. Overwrites the logits.
    """
    classes = logits.shape[1]
    softmax.right_and_best_wrong(logits, labels, margins, errors)
    for i in range(len(labels)):
        logits[i, int(labels[i])] = margins[i] - 1
        for j in range(classes, classes + -classes % WIDTH):
            logits[i, j] = 0
    for i in range(len(labels)):
        total = full(0)
        for j in range(0, classes, WIDTH):
            difference = load(logits, i, j)
            store(d_logits, i, j, difference)
            total += difference * difference
        margins[i] -= errors[i]
        errors[i] = lane_sum(total) / classes
