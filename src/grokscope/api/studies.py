"""A model under analysis."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, cast

import pandas as pd
from typing_extensions import TypeVar

from grokscope.api.experiments import Experiments
from grokscope.api.reported import AnalysisT, Formats, Reported, write_page
from grokscope.errors import GrokscopeError
from grokscope.experiment.analysed import AnalysedModel
from grokscope.experiment.program_file import program_source, write_program
from grokscope.figures.export import check_formats
from grokscope.groups import Group
from grokscope.report.page import Page
from grokscope.runs import RunFolder
from grokscope.runs.files import PathLike, as_path
from grokscope.tasks.tables.task import FixedTask

CircuitT = TypeVar("CircuitT", default=Any)


class Study(Reported[AnalysisT], Experiments, Generic[AnalysisT, CircuitT]):
    """A model under analysis, as `study` returns it. Each part is computed when first used."""

    def __init__(self, model: AnalysedModel) -> None:
        self.analysed = model

    @property
    def analysis(self) -> AnalysisT:
        """The verdict and every figure behind it. Its type depends on the task."""
        return cast(AnalysisT, self.analysed.analysis)

    @property
    def circuit(self) -> CircuitT:
        """The model's parts, to look at and to change. Its type depends on the task."""
        return cast(CircuitT, self.analysed.circuit)

    @property
    def program(self) -> str | None:
        """The learned algorithm as Python source, or None if no program was found."""
        return program_source(self.analysis)

    @property
    def group(self) -> Group:
        """The group that the model multiplies in."""
        task = self.analysed.task
        table = task.table if isinstance(task, FixedTask) else None
        group = getattr(task, "group", None) or (table and table.structure.group)
        if not isinstance(group, Group):
            raise GrokscopeError(f"This model's task, {self.analysed.task.name}, has no group.")
        return group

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
        """The attention heads' scores, by snapshot and head."""
        return self._curve("head_history")

    def write_report(
        self, out: PathLike, *, lists: Sequence[Sequence[int]] = (), figures: Formats = ()
    ) -> Path:
        """Write `report.html` and any `program.py` in the folder `out`. Return the page's path.

        A model of sequences is also shown at work on `lists`. `figures` are formats, such as
        `"pdf,csv"`, in which to save each chart as well.
        """
        self.run_on(lists)
        formats, folder = check_formats(figures), as_path(out)
        RunFolder(folder).check_report_only()
        page = replace(self.analysed.page(lists), back=None)  # no sweep surrounds this folder
        report = write_page(page, folder, formats)
        write_program(folder, self.analysis)
        return report

    def _page(self) -> Page:
        return self.analysed.page()

    def run_on(self, lists: Sequence[Sequence[int]]) -> list[dict[str, Any]]:
        """Run the model on the user's inputs. Refuse those that it cannot take."""
        return [self.analysed.assembler.example(self.analysed.subject, given) for given in lists]

    def _curve(self, name: str) -> pd.DataFrame:
        if not (curves := self.analysed.curves):
            raise GrokscopeError("Curves over training need the model's `checkpoints`.")
        if name not in curves:
            raise GrokscopeError(f"This model has {', '.join(curves)}, but no {name}.")
        return curves[name].copy()

    def __repr__(self) -> str:
        return f"<Study of a model of {self.analysed.task.name}>"
