"""Charts of a group network's irreps and phases across training."""

import altair as alt
import pandas as pd

from grokscope.report import charts
from grokscope.report.charts import OTHERS, inline
from grokscope.report.figure import Plot
from grokscope.report.style import GREY, SOFT, Style, Styles, scale, styles
from grokscope.tasks.group.analysis.result import Analysis, Dynamics

_GREY_LINES, _GREY_BARS = 12, 64  # at most, as each takes time to draw

MEASURES = {
    "logit_similarity": "Logit similarity",
    "W_a": "Share of the left embedding, W_a",
    "W_b": "Share of the right embedding, W_b",
    "W_U": "Share of the unembedding, W_U",
    "hidden_a": "Share of the hidden layer, as ρ(a)",
    "hidden_b": "Share of the hidden layer, as ρ(b)",
    "hidden_ab": "Share of the hidden layer, as ρ(ab)",
    "restricted_loss": "Loss with only one irrep's ρ(ab)",
    "excluded_loss": "Train loss without one irrep's ρ(ab)",
}


def key_styles(analysis: Analysis) -> Styles:
    everyone = styles(irrep.name for irrep in analysis.irreps[1:])
    return {name: style for name, style in everyone.items() if name in analysis.key_irreps}


def over_time(irrep_history: pd.DataFrame, analysis: Analysis, measure: str) -> Plot:
    """One column of the irreps' history. Key irreps are coloured, and the runners-up grey."""
    data, looks = _shown(irrep_history, analysis, measure, _GREY_LINES)
    y = alt.Y("value:Q", title=MEASURES[measure]).scale(nice=False, padding=4)
    y = y.axis(format=_number(measure), tickCount=5)
    if measure.endswith("_loss"):
        data, y = data.query("value > 0"), charts.log_axis(MEASURES[measure])
    return charts.lines(data, y, looks, line="irrep")


def spectrum(irrep_history: pd.DataFrame, analysis: Analysis, measure: str) -> Plot:
    """A bar for each irrep, at the step that a slider picks. It starts at the last."""
    data, looks = _shown(irrep_history, analysis, measure, _GREY_BARS)
    steps = data["step"].unique().tolist()
    slider = alt.binding_range(min=0, max=len(steps) - 1, step=1, name="Training step ")
    snapshot = alt.param("snapshot", len(steps) - 1, slider)
    step = f"{steps}[snapshot]"
    limits = [min(data["value"].min(), 0), data["value"].max()]
    title = alt.ExprRef(f"'At step ' + format({step}, ',')")
    chart = (
        alt.Chart(inline(data), width=400, height=230)
        .properties(title=alt.Title(title, anchor="start", fontWeight="normal", fontSize=12))
        .mark_bar()
        .transform_filter(f"datum.step == {step}")
        .encode(
            x=alt.X("irrep:N", title="Irrep", sort=None).axis(labelOverlap="greedy"),
            y=alt.Y("value:Q", title=MEASURES[measure])
            .scale(domain=limits)
            .axis(tickCount=5, format=_number(measure)),
            color=alt.Color("series:N", legend=None, scale=scale(looks, "colour")),
            tooltip=["irrep:N", alt.Tooltip("value:Q", format=".4~g")],
        )
        .add_params(snapshot)
    )
    return Plot(chart, data.reset_index(drop=True), ())


def with_phases(plot: Plot, dynamics: Dynamics | None) -> Plot:
    """Mark the step at which each phase begins."""
    starts = dict(dynamics or ())
    rows = [
        {"step": starts[phase], "phase": phase.replace("_", " ")}
        for phase in ("circuit_formation", "cleanup", "stable")
        if starts.get(phase) is not None
    ]
    marks = alt.Chart(alt.InlineData(rows)).encode(x="step:Q")
    rules = marks.mark_rule(color=GREY)
    names = marks.mark_text(angle=270, align="left", dx=4, dy=-6, color=SOFT, y="height")
    layers = [plot.chart, rules, names.encode(text="phase:N")]
    return plot._replace(chart=alt.LayerChart(layer=layers)) if rows else plot


def _number(measure: str) -> str:
    return "~f" if measure == "logit_similarity" else "~%"


def _shown(
    history: pd.DataFrame, analysis: Analysis, measure: str, most: int
) -> tuple[pd.DataFrame, Styles]:
    """The key irreps, and of the rest those that ever rise highest."""
    key = key_styles(analysis)
    peaks = history.groupby("irrep")[measure].max()
    names = [*key, *peaks.drop(list(key)).nlargest(most).index]
    data = history.loc[history["irrep"].isin(names), ["step", "irrep", measure]]
    data = data.rename(columns={measure: "value"}).dropna()
    data["series"] = data["irrep"].where(data["irrep"].isin(list(key)), OTHERS)
    return data, {**key, OTHERS: Style(GREY)}
