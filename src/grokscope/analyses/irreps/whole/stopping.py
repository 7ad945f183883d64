"""The quick preset's stopping rule for a group."""

import math
from collections.abc import Callable, Sequence

from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.runs import Metrics

_WINDOW = 200  # steps
_ACCURACY = 0.999
_LOSS_RATIO = 2
_PURITY = 0.95
_TRANSFORMER_PURITY = 0.85  # the authors' fully trained ones have as little as 90%


def is_clean(measure: Callable[[], ActivationMeans], history: Sequence[Metrics]) -> bool:
    """Whether the network has generalised, is stable, and has dropped what it memorised.

    Test accuracy has been at least 99.9% for 200 steps. Test loss is within a factor of 2 of its
    lowest in that time, so this is no spike. And nearly all of each embedding lies in the key
    irreps or is constant. With no test pairs, the training pairs stand in.
    """
    if (step := history[-1].step) < _WINDOW:
        return False
    recent = [_held_out(row) for row in history[-_WINDOW:] if row.step >= step - _WINDOW]
    losses, accuracies = zip(*recent, strict=True)
    if min(accuracies) < _ACCURACY or losses[-1] > _LOSS_RATIO * min(losses):
        return False
    means = measure()
    used = ["trivial", *means.key_irreps]
    purity = _TRANSFORMER_PURITY if means.network.positions else _PURITY
    return all(sum(means.fve[w][name] for name in used) >= purity for w in ("W_a", "W_b"))


def _held_out(row: Metrics) -> tuple[float, float]:
    if math.isnan(row.test_accuracy):
        return row.train_loss, row.train_accuracy
    return row.test_loss, row.test_accuracy
