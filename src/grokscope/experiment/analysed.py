"""A trained or imported model, with its analysis and curves computed on first use."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from grokscope.runs.records import Origin
from grokscope.tasks.base import Task
from grokscope.training.spinning import short_spins_when_busy

if TYPE_CHECKING:
    from grokscope.report.page import Page


class AnalysedModel(ABC):
    """A model with its curves and analysis, each of which is computed when it is first used."""

    def __init__(self, task: Task, notes: Sequence[str], *, deep: bool) -> None:
        self.task, self.analyser = task, task.analyser()
        self._notes, self.deep = notes, deep

    @property
    @abstractmethod
    def origin(self) -> Origin: ...

    @property
    @abstractmethod
    def circuit(self) -> Any: ...

    @abstractmethod
    def _circuits_by_step(self) -> Iterator[tuple[int, Any]] | None:
        """Yield the model across training. None if only its final weights are known."""

    @cached_property
    def curves(self) -> Any:
        return self._measure_curves()

    @cached_property
    def analysis(self) -> Any:
        return self._explain()

    @property
    def tables(self) -> Mapping[str, pd.DataFrame]:
        """The known curves, by name."""
        return self.curves._asdict() if self.curves else {}

    def page(self, examples: Sequence[Sequence[int]] = ()) -> "Page":
        return self.analyser.page(self.analysis, self.circuit, self.curves, self.origin, examples)

    @short_spins_when_busy()
    def _measure_curves(self) -> Any:
        circuits = self._circuits_by_step()
        return None if circuits is None else self.analyser.curves(circuits, self.circuit)

    @short_spins_when_busy()
    def _explain(self) -> Any:
        return self.analyser.explain(self.circuit, self.curves, self._notes, deep=self.deep)
