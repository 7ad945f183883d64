"""The ways in which a sorter may take its lists. Only its answers can tell which is right."""

import copy
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from grokscope.models.transformer import Transformer
from grokscope.spec import Options
from grokscope.tasks.sequences.examples import Samples, SequenceExamples
from grokscope.tasks.sequences.sorting.lists import ListSampler, sample_size
from grokscope.tasks.sequences.sorting.sorter import Sorter
from grokscope.tasks.sequences.split import FIT
from grokscope.training.data import Sequences

_MOST_SPECIAL = 4  # START, MID, and perhaps tokens for the end and for padding
_NAMES = ("START", "MID")


class Format(NamedTuple):
    """Which of a model's tokens are which."""

    values: int
    first: int
    """The token of the smallest value."""
    start: int | None
    mid: int

    def sorter(self, model: Transformer) -> Sorter:
        """Return the model as a sorter, with tokens renumbered so that the values come first."""
        count, first = len(model.W_E), self.first
        if first:
            model = copy.deepcopy(model)
            for weights, axis in (model.W_E, 0), (model.W_U, 1), (model.unembed.b_U, 0):
                if weights is not None:
                    weights.data = weights.data.roll(-first, axis)
        start = None if self.start is None else (self.start - first) % count
        return Sorter(model.requires_grad_(False), start, (self.mid - first) % count)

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
        last = self.first + self.values - 1
        return f"the values are tokens {self.first} to {last}, with {start} and MID {self.mid}"


def formats(model: Transformer, hints: Options) -> list[Format]:
    """Return the possible formats, likeliest first. An even context suggests a START token."""
    found = [
        form
        for form in _all_formats(len(model.W_E), model.W_U.shape[1])
        if hints.get("values", form.values) == form.values > 1
        and hints.get("start", form.start is not None) == (form.start is not None)
        and hints.get("mid", form.mid) == form.mid
    ]
    has_start = (model.n_ctx or 0) % 2 == 0
    return sorted(found, key=lambda form: (form.start is not None) != has_start)


def lengths(model: Transformer, form: Format, hints: Options) -> list[int]:
    """Return the possible list lengths: first the one that fills the context, then others."""
    room = (model.n_ctx or 2**20) - (form.start is not None)
    if "length" in hints:
        return [hints["length"]] * (2 * hints["length"] <= room)
    likeliest = (room - 1) // 2 if model.n_ctx else min(5, form.values)
    others = range(min(room // 2, max(likeliest + 1, 16), 64), 1, -1)
    return [n for n in dict.fromkeys([likeliest, *others]) if n > 0]


def _all_formats(tokens: int, logits: int) -> Iterator[Format]:
    for special in range(1, _MOST_SPECIAL + 1):
        values = tokens - special
        for first, spare in (0, range(values, tokens)), (special, range(special)):
            if logits == tokens or (first == 0 and values <= logits < tokens):
                pairs = [*itertools.permutations(spare, 2), *((None, mid) for mid in spare)]
                yield from (Format(values, first, start, mid) for start, mid in pairs)
