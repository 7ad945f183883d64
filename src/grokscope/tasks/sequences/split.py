"""Keeping examples out of training, and making batches of the rest."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Bool, Int

from grokscope.tasks.sequences.examples import NOT_ASKED, Samples, SequenceExamples
from grokscope.tasks.sequences.hashing import hash_rows
from grokscope.training.data import DrawnBatches, Sequences

TRAIN, VALIDATION, TEST = range(3)
FIT, LONGER = 2000, 1000
"""How many examples an analysis gets to fit on, and how many longer ones."""

HOLDS = 0.9
"""The accuracy on longer inputs at which a model counts as holding on them."""

_HELD_OUT = 10  # one example in this many is for testing, and one for validation
_MOST_TESTED, _MEASURED = 2000, 512  # for the verdict, and for each point of the history
_FEWEST_CHECKED = 16  # validation examples, below which they would not tell when to stop
_RARE, _RARE_SHARE = 100, 0.05  # of the shortest examples, which are all trained on
_LENGTHS = 10  # longer ones that are tested


@dataclass(frozen=True, eq=False)
class Split:
    """The test and validation examples are all different, and none is ever trained on."""

    every: SequenceExamples
    validation: SequenceExamples
    """They decide when to stop, so that the test examples decide nothing but the verdict."""
    test: SequenceExamples

    @classmethod
    def at_random(cls, every: SequenceExamples, seed: int) -> Self:
        distinct = every.distinct()
        pool = distinct[~_is_rare(distinct.lengths)]
        pool = pool[np.argsort(hash_rows(pool.keys[:, None], seed))]
        count = min(math.ceil(len(pool) / _HELD_OUT), _MOST_TESTED, len(distinct) - 1)
        checked = min(count, _MEASURED) * (count >= _FEWEST_CHECKED)
        return cls(every, pool[count : count + checked], pool[:count])

    @classmethod
    def as_given(cls, every: SequenceExamples, parts: Int[np.ndarray, "examples"]) -> Self:
        """An example that is listed on both sides is trained on, and so not tested."""
        train = every[parts == TRAIN]
        validation, test = (every[parts == x].distinct().without(train) for x in (VALIDATION, TEST))
        if not test:
            validation, test = test, validation
        return cls(every, validation.without(test), test)

    @cached_property
    def train(self) -> SequenceExamples:
        return self.for_training(self.every)

    def for_training(self, examples: SequenceExamples) -> SequenceExamples:
        """Drop the held-out examples. Where one is the start of another, hide its last answer."""
        if not len(held := self._held_keys):
            return examples
        keys, is_asked = examples.prefix_keys(), examples.is_asked
        is_held = np.zeros_like(is_asked)
        is_held[is_asked] = held[np.searchsorted(held[:-1], keys[is_asked])] == keys[is_asked]
        targets = examples.targets.copy()
        targets[is_held] = False if examples.has_sets else NOT_ASKED
        is_kept = ~is_held[np.arange(len(examples)), examples.lengths - 1]
        return replace(examples, targets=targets)[is_kept]

    @cached_property
    def _held_keys(self) -> np.ndarray:
        return np.sort(np.concatenate([self.validation.keys, self.test.keys]))

    def batches(
        self, draw: Callable[[int], SequenceExamples], size: int, classes: int, longest: int
    ) -> DrawnBatches:
        """`draw` gives a step's examples, and `longest` is the most tokens that will be tested."""
        width, first = self.every.width, int(self.every.is_asked.any(0).argmax())

        def batch(examples: SequenceExamples) -> Sequences:
            labels = examples.targets[:, first:]
            labels = labels if examples.has_sets else labels.astype(np.int64)
            return Sequences(examples.tokens.astype(np.int64), labels)

        def sample(is_held_out: bool) -> list[Sequences]:
            examples = (is_held_out and (self.validation or self.test)) or self.train
            return [batch(some(examples, _MEASURED))]

        return DrawnBatches(
            draw=lambda step: batch(draw(step)),
            sample=sample,
            batch_size=size,
            classes=classes,
            width=width,
            first_label=first,
            is_held_out=bool(self.test),
            shows_answers=first < width - 1,
            spare_positions=max(0, longest - width),
        )

    def samples(self, labels: Sequence[str]) -> Samples:
        # The hidden answers are put back, as an analysis compares the model with itself.
        fit = some(self.every[~np.isin(self.every.keys, self._held_keys)], FIT)
        fresh, every = some(self.test or fit, _MOST_TESTED), some(self.every, _MOST_TESTED)
        return Samples(fit, fresh, None, labels, every, is_unseen=bool(self.test))


def some(examples: SequenceExamples, most: int) -> SequenceExamples:
    """Return a random sample that is the same each time, in 64-bit integers."""
    rows = np.random.default_rng(0).permutation(len(examples))[:most]
    return SequenceExamples.joined([examples[rows]])


def longer_lengths(length: int, longest: int, count: int) -> dict[int, int]:
    """Share `count` examples among some lengths above `length`, which include `longest`."""
    spread = np.linspace(longest, length + 1, _LENGTHS).round().astype(int).tolist()
    lengths = sorted({one for one in spread if length < one <= longest})
    return {one: math.ceil(count / len(lengths)) for one in lengths}


def _is_rare(lengths: Int[np.ndarray, "examples"]) -> Bool[np.ndarray, "examples"]:
    """Mark the shortest examples if there are so few that each is a special case to be learned."""
    counts = np.bincount(lengths)
    is_rare = (counts < _RARE) & (np.cumsum(counts) < _RARE_SHARE * len(lengths))
    return np.asarray(is_rare[lengths])
