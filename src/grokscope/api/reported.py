"""What a model, a sweep and a reproduction have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeAlias

from typing_extensions import TypeVar

from grokscope.figures.figure import Figures
from grokscope.progress import stage
from grokscope.report.page import Page
from grokscope.results import Verdict
from grokscope.runs import RunFolder, files

AnalysisT = TypeVar("AnalysisT", bound=Verdict, default=Any)
Formats: TypeAlias = str | Sequence[str]


class Reported(ABC, Generic[AnalysisT]):
    @property
    @abstractmethod
    def analysis(self) -> AnalysisT: ...

    @cached_property
    def figures(self) -> Figures:
        """The report's charts, by name."""
        return self._page().figures

    @abstractmethod
    def _page(self) -> Page: ...

    def _repr_html_(self) -> str:
        return self.analysis._repr_html_()


def write_page(page: Page, folder: Path, figures: Formats) -> Path:
    """Write `report.html` and any figures. The caller has checked that it may replace them."""
    with stage("Writing the report"):
        files.write(report := RunFolder(folder).report, page.html())
        if figures:
            page.figures.save(folder / "figures", figures)
    return report
