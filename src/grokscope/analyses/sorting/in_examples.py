"""Ordering heads in a model of the user's own examples, where those ask for sorted lists."""

from typing import Any

import numpy as np

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Section
from grokscope.analyses.sorting.formats import Format
from grokscope.analyses.sorting.ordering import heads
from grokscope.analyses.sorting.result import SortingHead
from grokscope.analyses.sorting.verdict import is_ordering
from grokscope.analyses.subject import SequenceSubject
from grokscope.models.transformer import Transformer
from grokscope.results import Result, percent
from grokscope.tasks.base import Task
from grokscope.tasks.sequences.given.task import GivenTask
from grokscope.tasks.sequences.sorting.lists import ListSampler, has_repeat

_LISTS, _LENGTH = 200, 8  # the examples' own length that is nearest to this is used


class OrderingFields(Result):
    heads: list[SortingHead] = []  # noqa: RUF012


class OrderingHeadsInExamples(Analyser):
    title, fields = "Ordering heads", OrderingFields

    def needs(self, task: Task) -> bool:
        return isinstance(task, GivenTask) and Format.of(task.stored.examples) is not None

    def obstacle(self, subject: SequenceSubject) -> str | None:
        if type(model := subject.model) is Transformer and model.layers and model.variant.causal:
            return None
        return "Ordering heads are for a causal transformer that we can rebuild, and this is none."

    def measure(self, subject: SequenceSubject, known: Known) -> Measured:
        assert isinstance(subject.task, GivenTask)
        assert isinstance(subject.model, Transformer)
        examples = subject.task.stored.examples
        if known.fields["outcome"] == "unfitted" or not (form := Format.of(examples)):
            return Measured({})
        offset = int(form.start is not None)
        sizes = examples.is_asked.argmax(1) + (form.mid is None) - offset
        length = int(sizes[np.abs(sizes - _LENGTH).argmin()])
        repeats = has_repeat(examples.tokens[sizes == length, offset : offset + length]).any()
        sampler = ListSampler(length, form.values, bool(repeats), is_split=False)
        found = heads(form.sorter(subject.model), sampler, _LISTS)
        return Measured({"heads": found}, shows_mechanism=any(map(is_ordering, found)))

    def claims(self, result: OrderingFields, subject: Any, curves: Curves | None) -> Claims:
        how = "An attention head looks most at the smallest value that is still to be written."
        return Claims(_sentences(result), how=how * any(map(is_ordering, result.heads)))

    def section(self, result: Any, subject: Any, curves: Curves | None, examples: Any) -> Section:
        return Section({}, sentences={"evidence": _sentences(result)} if result.heads else {})


def _sentences(result: OrderingFields) -> list[str]:
    best = sorted(result.heads, key=lambda head: head.ordering_score)[-1:]
    return [
        f"Head {one.layer}.{one.head} {'is an' if is_ordering(one) else 'comes closest to an'} "
        f"ordering head. On {one.lists:,} random lists of {len(one.by_step)}, the value to be "
        f"written next gets {percent(one.ordering_score)} of its attention, and "
        f"{percent(one.chance)} by chance. With its output replaced by its mean, the model sorts "
        f"{percent(one.interventions.ablated)} of them, in place of "
        f"{percent(one.interventions.intact)}."
        for one in [*filter(is_ordering, result.heads)] or best
    ]
