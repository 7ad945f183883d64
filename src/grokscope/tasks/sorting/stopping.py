"""When a sorter has trained enough."""

from collections.abc import Callable, Sequence

import numpy as np

from grokscope.runs import Metrics
from grokscope.tasks.sorting.analysis.accuracy import sample_size, sorts
from grokscope.tasks.sorting.lists import ListSampler
from grokscope.tasks.sorting.sorter import Sorter

_EVERY = 100  # steps between checks
_CHECKS = 10
_RANDOM, _HARD = 0.9998, 0.998


def has_settled(history: Sequence[Metrics], *, perfectly: bool) -> bool:
    """Apply the paper's rule: ten checks in a row that are perfect or, with no layers, equal."""
    if history[-1].step % _EVERY:
        return False
    checks = [row.test_accuracy for row in history if row.step and not row.step % _EVERY]
    return checks[-_CHECKS:] == [1.0 if perfectly else history[-1].test_accuracy] * _CHECKS


def has_mastered(
    sampler: ListSampler, build: Callable[[], Sorter], history: Sequence[Metrics]
) -> bool:
    """Apply the quick preset's rule: nearly all validation lists and hard lists are sorted."""
    if history[-1].step % _EVERY or history[-1].test_accuracy < 1:
        return False
    sorter, hard = build(), sampler.hard_cases(sample_size(sampler, 2000), seed=1)
    if not sampler.repeats:
        hard.pop("repeats", None)
    if any(sorts(sorter, lists).mean() < _HARD for lists in hard.values()):
        return False
    samples = sampler.sample("validation", sample_size(sampler, 20_000))
    return bool(np.mean([sorts(sorter, lists).mean() for lists in samples]) >= _RANDOM)
