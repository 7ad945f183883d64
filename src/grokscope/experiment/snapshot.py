"""A run as it stood at an earlier step."""

from collections.abc import Collection, Iterator
from functools import cached_property

from grokscope.analyses.base import Curves
from grokscope.analyses.subject import Subject
from grokscope.experiment.analysed import AnalysedModel
from grokscope.experiment.stored import StoredRun
from grokscope.runs import Checkpoint
from grokscope.runs.records import Origin


class Snapshot(AnalysedModel):
    """It has the run's task and split. Its curves end at its step, and nothing of it is saved."""

    def __init__(self, run: StoredRun, step: int, *, deep: bool) -> None:
        state = {name: w[None] for name, w in run.weights_at(step).items()}
        history = tuple(row for row in run.checkpoint.history if row.step <= step)
        self.run, self.checkpoint = run, Checkpoint(int(step), state, history)
        note = f"This is the model at step {step:,} of {run.checkpoint.step:,}."
        super().__init__(run.task, [note, *run.setup.notes(self.checkpoint)], deep=deep)

    @property
    def origin(self) -> Origin:
        whole = self.run.origin
        return whole._replace(
            context=[*whole.context, f"snapshot of step {self.checkpoint.step:,}"]
        )

    @cached_property
    def subject(self) -> Subject:
        return self.run.subject_at(self.checkpoint.step, self.checkpoint.weights)

    def _snapshots(self) -> Iterator[tuple[int, Subject]]:
        yield from self.run.snapshots_before(self.checkpoint.step)
        yield self.checkpoint.step, self.subject

    def _measure_curves(self, skipped: Collection[str] = ()) -> Curves:
        """Progress is measured anew, towards this snapshot's own circuit."""
        others = super()._measure_curves(["history"]) or Curves()
        return Curves(history=self.checkpoint.history_table, **others)
