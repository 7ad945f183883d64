"""Whether what a model has learned holds on longer inputs."""

from typing import Any

import numpy as np

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Section
from grokscope.analyses.behaviour.answers import Shown, answers, judged
from grokscope.analyses.subject import SequenceSubject
from grokscope.analyses.sweep_row import Column, SweepColumns, SweepRow
from grokscope.results import LEARNED, Rate, Result, percent
from grokscope.tasks.base import Task
from grokscope.tasks.sequences.split import HOLDS
from grokscope.tasks.sequences.task import SequenceTask

_SHOWN = 3  # errors at the usual lengths, and as many at longer ones


class AtLength(Rate):
    length: int


class Lengths(Result):
    """Shares of sequences that are right, by length."""

    usual: list[AtLength]
    longer: list[AtLength]
    holds: bool | None
    """Whether 90% of the longer ones are right, and of the longest. None if none were tested."""
    limit: str | None
    """Why no longer inputs were tested, or none at twice the length."""
    errors: list[Shown]
    """Its shortest errors at the usual lengths, and then at the longer ones."""

    @property
    def verdict(self) -> str:
        """A sentence that can follow the news that the model has learned the task."""
        if not self.longer:
            return ""
        last, count = self.longer[-1], sum(one.count for one in self.longer)
        share = sum(one.value * one.count for one in self.longer) / count
        gets = f"{percent(round(share, 9))} of {count:,} at {_span(self.longer)}"
        if len(self.longer) > 1 and percent(last.value) != percent(share):
            gets += f", and {percent(last.value)} at {last.length}"
        if self.holds:
            return f"It holds on longer inputs: it gets {gets}."
        if share >= HOLDS / 2:
            return f"It does not hold on longer inputs: it gets {gets}."
        return f"It has learned only these lengths, and not longer ones: it gets {gets}."


class HasLengths(Result):
    lengths: Lengths | None = None


class LongerInputs(Analyser):
    title, fields = "Accuracy by length", HasLengths
    columns = SweepColumns(
        {
            "longer_accuracy": Column(
                "Longer inputs",
                ".2%",
                terminal="longer",
                chart=("Longer inputs right", "~%"),
                sentence="share of longer inputs right",
            )
        }
    )

    def needs(self, task: Task) -> bool:
        return isinstance(task, SequenceTask)

    def measure(self, subject: SequenceSubject, known: Known) -> Measured:
        if not (subject.setup or subject.given):
            return Measured({})
        samples, usual = subject.samples, judged(subject)
        longer = answers(subject, samples.longer) if samples.longer else None
        by_length = _by_length(longer.examples.task_lengths, longer.is_right) if longer else []
        lengths = Lengths(
            usual=_by_length(usual.examples.task_lengths, usual.is_right),
            longer=by_length,
            holds=longer and min(longer.rate.value, by_length[-1].value) >= HOLDS,
            limit=samples.longer_limit,
            errors=[
                x for one in (usual, longer) if one for x in one.errors(_SHOWN, samples.labels)
            ],
        )
        return Measured({"lengths": lengths, "accuracy": {"longer": longer and longer.rate.value}})

    def claims(self, result: Any, subject: Any, curves: Curves | None) -> Claims:
        if not (lengths := result.lengths):
            return Claims()
        findings = [
            f"At length {one.length}, on {one.input} it answers {one.answered}, and not "
            f"{one.expected}."
            for one in lengths.errors[:1]
            if len(one.input + one.expected) < 200
        ]
        if lengths.longer and result.outcome not in LEARNED:
            findings.insert(0, f"It gets {percent(result.accuracy.longer)} of longer inputs right.")
        if not lengths.limit:
            return Claims(findings)
        tested = (
            f"were tested only up to {lengths.longer[-1].length}"
            if lengths.longer
            else "were not tested"
        )
        limit = [f"Longer inputs {tested}. {lengths.limit}"]
        return Claims(findings, notes=limit, unknown=limit)

    def section(self, result: Any, subject: Any, curves: Curves | None, examples: Any) -> Section:
        from grokscope.analyses.behaviour.pages.lengths import section  # which loads Altair

        # Sorters and running products have templates of their own, which state the task.
        is_stated = hasattr(result, "heads") or hasattr(result, "stages")
        rule = "" if is_stated else subject.task.rule or "Answer a sequence as in the examples."
        return section(result, rule) if result.lengths else Section({})

    def sweep_row(self, result: Any, curves: Curves) -> SweepRow:
        return SweepRow({"longer_accuracy": result.accuracy.longer})


def _by_length(lengths: np.ndarray, is_right: np.ndarray) -> list[AtLength]:
    return [AtLength(length=n, **dict(Rate.of(is_right[lengths == n]))) for n in np.unique(lengths)]


def _span(rows: list[AtLength]) -> str:
    first, last = rows[0].length, rows[-1].length
    return f"length {last}" if first == last else f"lengths {first} to {last}"
