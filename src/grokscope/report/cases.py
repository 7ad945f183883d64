"""Which page a model gets."""

from collections.abc import Callable, Sequence
from typing import Any

from grokscope.analysis.composition.result import Analysis
from grokscope.analysis.sorting.result import SortingAnalysis
from grokscope.experiment.case import Case
from grokscope.report import composition, sorting
from grokscope.report.page import Page

_PAGES: dict[type, Callable[[Any, Sequence[Sequence[int]]], Page]] = {
    Analysis: lambda case, _: composition.page(case),
    SortingAnalysis: sorting.page,
}


def page_of(case: Case[Any, Any, Any], examples: Sequence[Sequence[int]] = ()) -> Page:
    """`examples` are inputs to show the model at work on."""
    return _PAGES[type(case.analysis)](case, examples)
