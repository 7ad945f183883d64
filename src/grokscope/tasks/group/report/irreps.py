"""Charts of a group network's irreps and phases across training."""

import pandas as pd

from grokscope.report import charts
from grokscope.report.charts import OTHERS
from grokscope.report.plot import Plot, category, inline, number
from grokscope.report.style import GREY, Style, Styles, scale, styles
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
    y = charts.value_axis(MEASURES[measure], _number(measure))
    if measure.endswith("_loss"):
        data, y = data.query("value > 0"), charts.log_axis(MEASURES[measure])
    return charts.lines(data, y, looks, line="irrep")


def spectrum(irrep_history: pd.DataFrame, analysis: Analysis, measure: str) -> Plot:
    """A bar for each irrep, at the step that a slider picks. It starts at the last."""
    data, looks = _shown(irrep_history, analysis, measure, _GREY_BARS)
    steps = data["step"].unique().tolist()
    slider = {"input": "range", "min": 0, "max": len(steps) - 1, "step": 1, "name": "Step "}
    step = f"{steps}[snapshot]"
    limits = min(data["value"].min(), 0), data["value"].max()
    spec = {
        "description": f"Bar chart of {MEASURES[measure]} by irrep.",
        "data": inline(data),
        "width": 400,
        "height": 230,
        "title": {"text": {"expr": f"'At step ' + format({step}, ',')"}},
        "params": [{"name": "snapshot", "value": len(steps) - 1, "bind": slider}],
        "transform": [{"filter": f"datum.step == {step}"}],
        "mark": "bar",
        "encoding": {
            "x": category("irrep", "Irrep", sort=None, axis={"labelOverlap": "greedy"}),
            "y": charts.value_axis(MEASURES[measure], _number(measure), limits),
            "color": category("series", legend=None, scale=scale(looks, "colour")),
            "tooltip": [category("irrep"), number("value", format=_number(measure))],
        },
    }
    return Plot(spec, data.reset_index(drop=True), ())


def with_phases(plot: Plot, dynamics: Dynamics | None) -> Plot:
    """Mark the step at which each phase begins."""
    steps, phases = dict(dynamics or ()), ("circuit_formation", "cleanup", "stable")
    return charts.with_events(plot, {one.replace("_", " "): steps.get(one) for one in phases})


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
