"""A model under analysis."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic

import pandas as pd
from typing_extensions import TypeVar

from grokscope.analysis.composition.circuit import Circuit
from grokscope.analysis.sorting.circuit import SortingCircuit
from grokscope.api.reported import AnalysisT, Formats, Reported, write_page
from grokscope.errors import GrokscopeError
from grokscope.experiment.case import Case
from grokscope.groups import Group
from grokscope.report.cases import page_of
from grokscope.report.export import check_formats
from grokscope.report.page import Page
from grokscope.runs import RunFolder
from grokscope.runs.files import PathLike, as_path

CircuitT = TypeVar("CircuitT", default=Any)


class Study(Reported[AnalysisT], Generic[AnalysisT, CircuitT]):
    """A model under analysis, as `study` returns it. Each part is computed when first used."""

    def __init__(self, case: Case[AnalysisT, CircuitT, Any]) -> None:
        self._case = case

    @property
    def analysis(self) -> AnalysisT:
        """The verdict and every figure behind it: an `Analysis` or a `SortingAnalysis`."""
        return self._case.analysis

    @property
    def circuit(self) -> CircuitT:
        """The model's parts, to look at and to change: a `Circuit` or a `SortingCircuit`."""
        return self._case.circuit

    @property
    def group(self) -> Group:
        """The group that the model multiplies in."""
        if not isinstance(self.circuit, Circuit):
            raise GrokscopeError("This model sorts lists, so it has no group.")
        return self.circuit.group

    @property
    def history(self) -> pd.DataFrame:
        """Train and test loss and accuracy, by step."""
        return self._curve("history")

    @property
    def progress(self) -> pd.DataFrame:
        """A group network's progress measures, by snapshot."""
        return self._curve("progress")

    @property
    def irrep_history(self) -> pd.DataFrame:
        """Logit similarity, fractions of variance and progress measures, by snapshot and irrep."""
        return self._curve("irrep_history")

    @property
    def head_history(self) -> pd.DataFrame:
        """A sorter's ordering scores, by snapshot and head."""
        return self._curve("head_history")

    def write_report(
        self, out: PathLike, *, lists: Sequence[Sequence[int]] = (), figures: Formats = ()
    ) -> Path:
        """Write `report.html` in the folder `out`, and return its path.

        A sorter's report also shows its attention on `lists`. `figures` are formats, such as
        `"pdf,csv"`, in which to save each chart as well.
        """
        self._check(lists)
        formats, folder = check_formats(figures), as_path(out)
        RunFolder(folder).check_report_only()
        return write_page(page_of(self._case, lists), folder, formats)

    def _page(self) -> Page:
        return page_of(self._case)

    def _check(self, lists: Sequence[Sequence[int]]) -> None:
        for values in lists:
            if not isinstance(self.circuit, SortingCircuit):
                raise GrokscopeError("This model multiplies in a group, so it takes no list.")
            self.circuit.sort(values)

    def _curve(self, name: str) -> pd.DataFrame:
        if not (curves := self._case.curves):
            raise GrokscopeError("Curves over training need the model's `checkpoints`.")
        if name not in curves._fields:
            raise GrokscopeError(f"This model has {', '.join(curves._fields)}, but no {name}.")
        table: pd.DataFrame = getattr(curves, name)
        return table.copy()

    def __repr__(self) -> str:
        return f"<Study of {self.circuit!r}>"
