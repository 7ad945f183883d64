"""The figures of a sweep's report."""

from collections.abc import Mapping, Sequence

import altair as alt
import pandas as pd

from grokscope.analysis.result import Rate
from grokscope.report import charts
from grokscope.report.charts import PALETTE, inline
from grokscope.report.figure import Figure, Figures, Sections
from grokscope.sweeps.cohorts import Peers
from grokscope.sweeps.result import Cohort, Estimate, IrrepRate
from grokscope.sweeps.summary import Summary

DETAILED = 8
"""Cohorts that get a section of their own."""

_MOST_IRREPS = 24
_AGAINST = {
    "generalised": "Share that generalised",
    "key_count": "Key irreps",
    "grok_step": "Step at 99% test accuracy",
    "list_accuracy": "Lists sorted",
    "teacher_forced": "Next values right",
    "ordering_score": "Best ordering score",
}


def sections(summary: Summary) -> Sections:
    cohorts = summary.analysis.cohorts
    pairs = [*zip(summary.peers, cohorts, strict=True)][:DETAILED]
    found = {str(i): [*_curves(peers, one), *_irreps(one)] for i, (peers, one) in enumerate(pairs)}
    return found | {"compared": [*_compared(cohorts)] if len(cohorts) > 1 else []}


def _compared(cohorts: Sequence[Cohort]) -> Figures:
    for measure, title in _AGAINST.items():
        values = {
            one.name: found
            for one in cohorts
            if (found := one.means.get(measure, getattr(one, measure, None)))
        }
        if len(values) > 1:
            yield Figure(_dots(values, title), f"{title}, with 95% intervals.")


def _curves(peers: Peers, cohort: Cohort) -> Figures:
    if (history := peers.curves("history")) is not None:
        means = history.groupby("step").mean()
        for chart, what in (charts.accuracies, "accuracy"), (charts.losses, "loss"):
            columns = [f"{part}_{what}" for part in ("train", "test")]
            layers = [chart(means.reset_index()), _band(history[columns], ["#0072B2", "#D55E00"])]
            yield Figure(
                alt.LayerChart(layer=layers), f"Mean {what}. The bands hold 80% of the runs."
            )
    if (clues := peers.curves("irrep_history")) is not None:
        means = pd.DataFrame(clues["logit_similarity"]).groupby("step").mean()
        names = [one.name for one in _commonest(cohort, len(PALETTE)) if one.name in means]
        data = means[names].reset_index().melt("step", var_name="series")
        y = alt.Y("value:Q", title="Mean logit similarity").axis(tickCount=5)
        yield Figure(
            charts.lines(data, y, charts.styles(names)),
            "The irreps that are learned early and often rise first and highest.",
        )


def _band(curves: pd.DataFrame, colours: Sequence[str]) -> alt.Chart:
    by_step = curves.groupby("step")
    ends = {name: by_step.quantile(q).stack() for name, q in (("value", 0.1), ("high", 0.9))}
    data = pd.DataFrame(ends).rename_axis(["step", "curve"]).reset_index().query("value > 0")
    fill = alt.Fill("curve:N", legend=None).scale(domain=list(curves.columns), range=list(colours))
    area = alt.Chart(inline(data)).mark_area(opacity=0.15)
    chart: alt.Chart = area.encode(x="step:Q", y="value:Q", y2="high:Q", fill=fill)
    return chart


def _commonest(cohort: Cohort, count: int) -> list[IrrepRate]:
    chosen = sorted(cohort.irreps, key=lambda irrep: -irrep.learned.value)[:count]
    return [irrep for irrep in cohort.irreps if irrep in chosen]


def _irreps(cohort: Cohort) -> Figures:
    if not cohort.irreps:
        return
    rates = {irrep.name: irrep.learned for irrep in _commonest(cohort, _MOST_IRREPS)}
    yield Figure(
        _dots(rates, "Runs that learn it", "%"),
        "If learning were universal, every irrep would sit at 0% or 100%.",
    )
    counts = {f"{count} irreps": rate for count, rate in cohort.key_counts.items()}
    yield Figure(_dots(counts, "Runs", "%"), "How many key irreps a run has.")
    by_threshold = {f"above {one.threshold:g}": one.count for one in cohort.thresholds}
    yield Figure(
        _dots(by_threshold, "Mean number of irreps"),
        "The count by logit similarity. Key means above 0.005: the steeper, the more that matters.",
    )
    if cohort.prediction:
        rows = [(f.step, f.auc.value, *(f.auc.interval or ())) for f in cohort.prediction.forecasts]
        data = pd.DataFrame(rows, columns=["step", "value", "low", "high"]).assign(series="AUC")
        y = alt.Y("value:Q", title="AUC on held-out seeds").scale(domain=[0, 1]).axis(tickCount=4)
        band = alt.Chart(inline(data)).mark_area(opacity=0.15, color=PALETTE[1])
        line = charts.lines(data, y, {"AUC": (PALETTE[1], [1, 0])})
        yield Figure(
            alt.LayerChart(layer=[line, band.encode(x="step:Q", y="low:Q", y2="high:Q")]),
            "How well the final irreps can be told at each step. 0.5 is chance.",
        )


def _dots(values: Mapping[str, Estimate | Rate], title: str, style: str = "~g") -> alt.LayerChart:
    rows = [(name, one.value, *(one.interval or [one.value] * 2)) for name, one in values.items()]
    data = pd.DataFrame(rows, columns=["name", "value", "low", "high"])
    y = alt.Y("name:N", title=None, sort=None).axis(labelLimit=260)
    base = alt.Chart(inline(data)).encode(y=y)
    x = alt.X("value:Q", title=title).axis(format=style, tickCount=5)
    tips = ["name:N", *(alt.Tooltip(f"{name}:Q", format=".4~g") for name in data.columns[1:])]
    dots = base.mark_circle(size=70, opacity=1, color=PALETTE[1]).encode(x=x, tooltip=tips)
    bars = base.mark_rule(color=PALETTE[1]).encode(x="low:Q", x2="high:Q")
    return alt.LayerChart(layer=[bars, dots], width=400, height=max(22 * len(rows), 90))
