"""When a sorter has trained enough."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from grokscope.models.build import variant_for
from grokscope.models.last_logits import last_logits
from grokscope.models.transformer import Transformer
from grokscope.runs import Checkpoint, Metrics
from grokscope.tasks.sequences.sorting.lists import Lists, ListSampler, sample_size
from grokscope.tasks.sequences.sorting.settings import SortingRunSpec
from grokscope.tasks.sequences.sorting.sorter import Sorter, sorts

_EVERY = 100  # steps between checks
_CHECKS = 10
_AT_ONCE = 1000  # lists
_RANDOM, _HARD = 0.9998, 0.998


def has_settled(history: Sequence[Metrics], *, perfectly: bool) -> bool:
    """Apply the paper's rule: ten checks in a row that are perfect or, with no layers, equal."""
    if history[-1].step % _EVERY:
        return False
    checks = [row.test_accuracy for row in history if row.step and not row.step % _EVERY]
    return checks[-_CHECKS:] == [1.0 if perfectly else history[-1].test_accuracy] * _CHECKS


def has_mastered(checkpoint: Checkpoint, spec: SortingRunSpec) -> bool:
    """Apply the quick preset's rule: nearly all validation lists and hard lists are sorted."""
    if (latest := checkpoint.history[-1]).step % _EVERY or latest.test_accuracy < 1:
        return False
    variant = variant_for(spec)._asdict()
    model = Transformer.from_weights(checkpoint.weights, activation=spec.activation, **variant)
    sorter = Sorter.of_paper(model.requires_grad_(False))
    # This calls no hooks, and computes only the answer's positions.
    sorter = replace(sorter, module=lambda x: last_logits(model, x, x.shape[1] // 2))
    hard, random = _test_lists(spec.sampler)
    return all(_reaches(sorter, [one], _HARD) for one in hard) and _reaches(sorter, random, _RANDOM)


@lru_cache(maxsize=1)
def _test_lists(sampler: ListSampler) -> tuple[list[Lists], list[Lists]]:
    """Return hard lists by kind, and random ones by length."""
    hard = sampler.hard_cases(sample_size(sampler, 2000), seed=1)
    if not sampler.repeats:
        hard.pop("repeats", None)
    return [*hard.values()], sampler.sample("validation", sample_size(sampler, 20_000))


def _reaches(sorter: Sorter, samples: Sequence[Lists], accuracy: float) -> bool:
    """Whether it sorts this share of the lists. The test ends as soon as too many are wrong."""
    total, wrong = sum(map(len, samples)), 0
    for lists in samples:
        for start in range(0, len(lists), _AT_ONCE):
            wrong += int((~sorts(sorter, lists[start : start + _AT_ONCE])).sum())
            if (total - wrong) / total < accuracy:
                return False
    return True
