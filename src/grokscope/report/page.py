"""`report.html`: one file, with its scripts and data inside."""

from functools import cache
from typing import Any

import altair as alt
import jinja2
import pandas as pd
import vl_convert

from grokscope.analysis.composition.verdict import percent
from grokscope.experiment.stored import Experiment
from grokscope.report import charts
from grokscope.runs import Metrics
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


def render(experiment: Experiment) -> str:
    analysis, progress, irrep_history = experiment.results
    history = pd.DataFrame(experiment.history, columns=list(Metrics._fields))
    figures = {
        "loss": charts.losses(history),
        "accuracy": charts.accuracies(history),
        "progress": charts.losses(history, progress),
        "weights": charts.squared_weights(progress),
    } | {
        measure: charts.irreps_over_time(irrep_history, analysis, measure)
        for measure in charts.MEASURES
    }
    return _template().render(
        analysis=analysis,
        manifest=experiment.manifest,
        step=experiment.checkpoint.step,
        finished=experiment.satisfies(experiment.manifest.settings),
        styles=charts.irrep_styles(analysis),
        aliases={irrep.name: irrep.aliases for irrep in experiment.task.group.irreps},
        charts={name: _specification(chart) for name, chart in figures.items()},
        theme=THEME,
        mark=REPORT_MARK,
        vega=vl_convert.javascript_bundle(),  # type: ignore[call-arg]  # its stub lacks the default
    )


def _specification(chart: alt.Chart) -> dict[str, Any]:
    fitted = chart.properties(
        width="container", autosize=alt.AutoSizeParams(type="fit-x", contains="padding")
    )
    return fitted.to_dict(validate=False)  # validation is slow, and the tests do it


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("grokscope.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = percent
    return environment.get_template("run.html")
