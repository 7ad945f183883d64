"""The choice of loss, the squared error, and each example's scores under either loss.

A forward pass leaves two numbers for each example. The first is its margin: the right logit minus
the largest wrong one. The second is its `wrong_sum` (see `softmax`) or its squared error.
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from grokscope.kernels import softmax
from grokscope.kernels.compiler import kernel
from grokscope.kernels.host import WIDTH
from grokscope.kernels.vectors import Floats, Indices, full, lane_sum, load, store

Loss: TypeAlias = Literal["cross_entropy", "squared_error"]
"""The squared error is the mean over examples and classes of (logit - one-hot label)^2."""


class Scores(NamedTuple):
    """Each example's loss, and whether it is right. A tie for the largest logit is wrong."""

    losses: np.ndarray
    correct: np.ndarray

    def means(self) -> tuple[float, float]:
        """Return the mean loss and the accuracy."""
        return float(self.losses.mean()), float(self.correct.mean())


def is_squared_error(loss: Loss) -> bool:
    return {"cross_entropy": False, "squared_error": True}[loss]


def to_scores(margins: Floats, sums: Floats, squared_error: bool) -> Scores:
    """Convert the two numbers that a forward pass leaves for each example."""
    if squared_error:
        return Scores(sums.astype(np.float64), margins > 0)
    with np.errstate(invalid="ignore", divide="ignore"):  # the caller looks for NaN
        return Scores(softmax.losses(margins, sums), margins > 0)


@kernel
def squared_error_rows(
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
