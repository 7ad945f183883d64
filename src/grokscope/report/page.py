"""`report.html`: one file, with its scripts and data inside."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import altair as alt
import jinja2
import vl_convert

from grokscope.analysis.composition.accounts.verdict import NAMES
from grokscope.analysis.result import at_least, percent
from grokscope.analysis.sorting.result import SortingAnalysis
from grokscope.experiment.case import Case, GroupCase, Origin, SortingCase
from grokscope.report import browser, charts, composition, pictures, sorting, sweep
from grokscope.report.figure import Figure, Sections
from grokscope.runs.folder import REPORT_MARK
from grokscope.sweeps.summary import Summary

THEME = {
    "font": "system-ui, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "gridColor": "#eceef1",
        "domainColor": "#9aa0a8",
        "tickColor": "#9aa0a8",
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
    },
    "legend": {"labelFontSize": 12},
}


def render(case: Case[Any, Any, Any], examples: Sequence[Sequence[int]] = ()) -> str:
    """`examples` are lists on which to show a sorter's attention."""
    is_sorter = isinstance(case.analysis, SortingAnalysis)
    return _sorter_page(case, examples) if is_sorter else _group_page(case)


def _group_page(case: GroupCase) -> str:
    analysis = case.analysis
    return page(
        "composition.html",
        composition.sections(case),
        analysis=analysis,
        origin=case.origin,
        context=[f"{analysis.group}, order {analysis.order}", *case.origin.context],
        styles=charts.irrep_styles(analysis),
        aliases={irrep.name: irrep.aliases for irrep in case.circuit.group.irreps},
        corner=pictures.CORNER,
        neurons=browser.neurons(case.circuit, analysis),
        account_names=NAMES,
        has_tsne=composition.has_tsne(analysis),
    )


def _sorter_page(case: SortingCase, examples: Sequence[Sequence[int]]) -> str:
    return page(
        "sorting.html",
        sorting.sections(case, examples),
        analysis=case.analysis,
        origin=case.origin,
        context=["Sorting", *case.origin.context],
        label=case.circuit.labels,
    )


def render_sweep(summary: Summary) -> str:
    runs, settings = summary.runs.astype(object), [one.settings for one in summary.analysis.cohorts]
    shared = {
        k: v for one in settings[:1] for k, v in one.items() if all(s.get(k) == v for s in settings)
    }
    return page(
        "sweep.html",
        sweep.sections(summary),
        analysis=summary.analysis,
        origin=Origin([], {name: value for name, value in shared.items() if value is not None}),
        context=["Sweep", summary.name, f"{len(runs):,} runs"],
        runs=runs.where(runs.notna(), None).to_dict("records"),
        detailed=sweep.DETAILED,
    )


def page(template: str, sections: Sections, **values: Any) -> str:
    specifications: list[dict[str, Any]] = []

    def place(figure: Figure) -> dict[str, Any]:
        specifications.append(_specification(figure.chart))
        return {"index": len(specifications) - 1, "caption": figure.caption}

    return (
        _environment()
        .get_template(template)
        .render(
            sections={name: [*map(place, section)] for name, section in sections.items()},
            charts=specifications,
            theme=THEME,
            mark=REPORT_MARK,
            version=version("grokscope"),
            vega=vl_convert.javascript_bundle(),  # type: ignore[call-arg]  # its stub lacks the default
            **values,
        )
    )


def _specification(chart: alt.Chart | alt.LayerChart) -> dict[str, Any]:
    fitted = chart.properties(
        width="container", autosize=alt.AutoSizeParams(type="fit-x", contains="padding")
    )
    return fitted.to_dict(validate=False)  # validation is slow, and the tests do it


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("grokscope.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "at_least": at_least, "number": _number}
    return environment


def _number(value: float | None, style: str, unknown: str = "\N{EN DASH}") -> str:
    return unknown if value is None else format(value, style)
