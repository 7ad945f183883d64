"""A trained or imported model, with its analysis and curves computed on first use."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from grokscope.analyses.assembler import Assembler
from grokscope.analyses.base import Curves
from grokscope.analyses.subject import Subject
from grokscope.progress import stage
from grokscope.runs.records import Origin
from grokscope.tasks.base import Task

if TYPE_CHECKING:
    from grokscope.report.page import Page


class AnalysedModel(ABC):
    def __init__(self, task: Task, notes: Sequence[str], *, deep: bool) -> None:
        self.task, self.assembler = task, Assembler(task)
        self._notes, self.deep = notes, deep

    @property
    @abstractmethod
    def origin(self) -> Origin: ...

    @property
    @abstractmethod
    def subject(self) -> Subject: ...

    @abstractmethod
    def _snapshots(self) -> Iterator[tuple[int, Subject]] | None:
        """Yield the model across training. None if only its final weights are known."""

    @cached_property
    def circuit(self) -> Any:
        return self.assembler.circuit(self.subject)

    @cached_property
    def curves(self) -> Curves | None:
        with stage("Measuring the snapshots"):
            return self._measure_curves()

    @cached_property
    def analysis(self) -> Any:
        with stage("Analysing"):
            return self._explain()

    @property
    def tables(self) -> Curves:
        """The known curves, which need not be all of them."""
        return self.curves or Curves()

    def page(self, examples: Sequence[Sequence[int]] = ()) -> "Page":
        from grokscope.report.model_page import model_page  # a sweep's workers need no Altair

        found = self.analysis, self.subject, self.curves
        with stage("Drawing the report"):
            return model_page(self.assembler, *found, self.origin, examples, self._snapshots())

    def _measure_curves(self, skipped: Collection[str] = ()) -> Curves | None:
        snapshots = self._snapshots()
        return (
            None if snapshots is None else self.assembler.curves(snapshots, self.subject, skipped)
        )

    def _explain(self) -> Any:
        return self.assembler.explain(self.subject, self.curves, self._notes, deep=self.deep)
