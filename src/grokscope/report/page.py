"""`report.html`: one file, with its scripts and data inside."""

from functools import cache
from importlib.metadata import version
from typing import Any

import altair as alt
import jinja2
import vl_convert

from grokscope.analysis.result import percent
from grokscope.experiment.case import Case
from grokscope.report import charts, figures, pictures
from grokscope.runs.folder import REPORT_MARK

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


def render(case: Case, *, deep: bool = False) -> str:
    analysis = case.analysis
    return _page(
        "composition.html",
        figures.sections(case, deep=deep),
        analysis=analysis,
        origin=case.origin,
        context=[f"{analysis.group}, order {analysis.order}", *case.origin.context],
        styles=charts.irrep_styles(analysis),
        aliases={irrep.name: irrep.aliases for irrep in case.circuit.group.irreps},
        corner=pictures.CORNER,
        deep=deep,
    )


def _page(template: str, sections: dict[str, list[figures.Figure]], **values: Any) -> str:
    specifications: list[dict[str, Any]] = []

    def place(figure: figures.Figure) -> dict[str, Any]:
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
    environment.filters |= {"percent": percent, "number": _number}
    return environment


def _number(value: float | None, style: str, unknown: str = "\N{EN DASH}") -> str:
    return unknown if value is None else format(value, style)
