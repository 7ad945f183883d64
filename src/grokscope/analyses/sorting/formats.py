"""How a sorter's examples are laid out."""

import copy
import itertools
import math
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int
from torch import Tensor

from grokscope.models.transformer import Transformer
from grokscope.tasks.sequences.examples import Samples, SequenceExamples
from grokscope.tasks.sequences.sorting.lists import ListSampler, sample_size
from grokscope.tasks.sequences.sorting.sorter import Sorter
from grokscope.tasks.sequences.split import FIT
from grokscope.training.data import Sequences

_NAMES = ("START", "MID")
_LOOKED_AT = 1000  # examples


class Format(NamedTuple):
    """Which of a model's tokens are which."""

    values: int
    first: int
    """The token of the smallest value."""
    start: int | None
    mid: int | None

    @classmethod
    def of(cls, examples: SequenceExamples) -> Self | None:
        """Return the format of examples that ask for a list in order, and perhaps an end token."""
        if examples.has_sets:
            return None
        for has_start, has_mid, has_end in itertools.product((1, 0), repeat=3):
            if not _parts(examples, 0, has_start, has_mid, has_end):
                continue
            rows = range(0, len(examples), math.ceil(len(examples) / _LOOKED_AT))
            found = [_parts(examples, i, has_start, has_mid, has_end) for i in rows]
            if None in found or len(marks := {one[1:] for one in found if one}) > 1:
                continue
            values, ((start, mid),) = {x for one in found if one for x in one[0]}, marks
            span = range(min(values), max(values) + 1)
            if (
                start not in span
                and mid not in span
                and any(len(one[0]) > 1 for one in found if one)
            ):
                return cls(len(span), span.start, start, mid)
        return None

    def sorter(self, model: Transformer) -> Sorter:
        """Return the model as a sorter, with tokens renumbered so that the values come first."""
        count, first = len(model.W_E), self.first
        if first:
            model = copy.deepcopy(model)
            for weights, axis in (model.W_E, 0), (model.W_U, 1), (model.unembed.b_U, 0):
                if weights is not None:
                    weights.data = weights.data.roll(-first, axis)
        start = None if self.start is None else (self.start - first) % count
        kind, mid = (_WithoutMid, -1) if self.mid is None else (Sorter, (self.mid - first) % count)
        return kind(model.requires_grad_(False), start, mid)

    def examples(self, lists: Int[np.ndarray, "lists length"]) -> SequenceExamples:
        """Lay out lists and their answers in the model's own numbering."""
        start, mid = ([] if x is None else [np.full((len(lists), 1), x)] for x in self[2:])
        given, answers = lists + self.first, np.sort(lists) + self.first
        tokens = np.hstack([*start, given, *mid, answers[:, :-1]])
        return SequenceExamples.of_batch(Sequences(tokens, answers))

    def samples(self, sampler: ListSampler, tokens: int) -> Samples:
        """Return examples of the sampler's lists, for a model with this many tokens."""
        count = sample_size(sampler, FIT)
        every = self.examples(sampler.sample("test", 2 * count)[-1])
        fresh = every.distinct()[::2]
        names = {self.first + i: str(i) for i in range(self.values)}
        names |= {at: name for at, name in zip(self[2:], _NAMES, strict=True) if at is not None}
        labels = [names.get(token, f"token {token}") for token in range(tokens)]
        return Samples(every.without(fresh) or every, fresh, None, labels, every)

    def __str__(self) -> str:
        start = "no START" if self.start is None else f"START {self.start}"
        mid = "no MID" if self.mid is None else f"MID {self.mid}"
        last = self.first + self.values - 1
        return f"the values are tokens {self.first} to {last}, with {start} and {mid}"


class _WithoutMid(Sorter):
    """Its answer begins at the list's last value. Only its attention can be analysed."""

    def prompt(self, lists: Int[Tensor, "lists length"]) -> Int[Tensor, "lists pos"]:
        return super().prompt(lists)[:, :-1]


def _parts(
    examples: SequenceExamples, row: int, has_start: int, has_mid: int, has_end: int
) -> tuple[list[int], int | None, int | None] | None:
    """Return one example's list, START and MID, if it is laid out in this way."""
    tokens, targets = examples.tokens[row].tolist(), examples.targets[row].tolist()
    first, stop = int(examples.is_asked[row].argmax()), examples.lengths[row] - has_end
    given, answer = tokens[has_start : first + 1 - has_mid], targets[first:stop]
    if not given or sorted(given) != answer or tokens[first + 1 : stop] != answer[:-1]:
        return None
    return given, tokens[0] if has_start else None, tokens[first] if has_mid else None
