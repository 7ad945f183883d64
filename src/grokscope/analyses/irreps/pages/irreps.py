"""Charts of a group network's irreps and phases across training."""

import pandas as pd

from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.pages.notation import frequency, positions
from grokscope.analyses.irreps.results.whole import Analysis, Dynamics
from grokscope.figures import charts
from grokscope.figures.charts import OTHERS
from grokscope.figures.plot import Plot, Spec, category, inline, number
from grokscope.figures.style import GREY, PALETTE, Style, Styles, scale, styles

_GREY_LINES, _GREY_BARS = 12, 64  # at most, as each takes time to draw

MEASURES = {
    "logit_similarity": "Logit similarity",
    "W_a": "Share of a's embedding",
    "W_b": "Share of b's embedding",
    "W_U": "Share of the unembedding",
    "hidden_a": "Share of the hidden layer, as ρ(a)",
    "hidden_b": "Share of the hidden layer, as ρ(b)",
    "hidden_ab": "Share of the hidden layer, as ρ(ab)",
    "restricted_loss": "Loss with only one irrep's ρ(ab)",
    "excluded_loss": "Train loss without one irrep's ρ(ab)",
}


def strongest(analysis: Analysis, names: list[str]) -> list[str]:
    """Sort irreps by their logit similarity, the highest first."""
    similarity = {irrep.name: irrep.logit_similarity for irrep in analysis.irreps}
    return sorted(names, key=lambda name: -similarity[name])


def used_styles(analysis: Analysis) -> Styles:
    """Return the styles of the used irreps, the strongest first.

    Where the colours suffice for the whole group, an irrep looks the same in every run.
    """
    used, everyone = strongest(analysis, analysis.used_irreps), analysis.irreps[1:]
    if len(everyone) > len(PALETTE):
        return styles(used)
    fixed = styles(irrep.name for irrep in everyone)
    return {name: fixed[name] for name in used}


def irrep_axis(circuit: Circuit, field: str, of: str = "") -> Spec:
    """Return an axis for a column of irreps' names. In a cyclic group, see `with_frequencies`."""
    if positions(circuit.group) is None:
        is_crowded = len(circuit.group.irreps) > 12
        return category(field, f"Irrep{of}", sort=None, axis={"labelOverlap": is_crowded})
    limits = {"domain": [-0.5, circuit.group.order // 2 + 0.5], "nice": False, "padding": 8}
    axis = {"tickMinStep": 1, "format": "d", "tickCount": 6}
    return number(f"{field}_frequency", f"Frequency{of}", scale=limits, axis=axis)


def with_frequencies(data: pd.DataFrame, circuit: Circuit, *fields: str) -> pd.DataFrame:
    """Add the columns that `irrep_axis` reads in a cyclic group."""
    if positions(circuit.group) is None:
        return data
    numbers = {irrep.name: frequency(circuit.group, irrep.name) for irrep in circuit.group.irreps}
    return data.assign(**{f"{field}_frequency": data[field].map(numbers) for field in fields})


def over_time(history: pd.DataFrame, analysis: Analysis, measure: str) -> tuple[Plot, str]:
    """Draw one column of the irreps' history. Used irreps are coloured, and the runners-up grey.

    The sentence says what is left out, if anything.
    """
    values = history[["step", "irrep", measure]].rename(columns={measure: "value"})
    data, looks, cut = _shown(values, analysis, _GREY_LINES)
    y = charts.value_axis(MEASURES[measure], _format(measure))
    if measure.endswith("_loss"):
        data, y = data[data["value"] > 0], charts.log_axis(MEASURES[measure])
    plot = charts.lines(data, y, looks, line="irrep")
    encoding = plot.spec["layer"][0]["encoding"]
    if not analysis.used_irreps:  # all lines are grey
        encoding["color"]["legend"] = encoding["strokeDash"]["legend"] = None
    return plot, cut


def spectrum(
    values: "pd.Series[float]",
    analysis: Analysis,
    circuit: Circuit,
    measure: str,
    top: float = 0.0,
) -> tuple[Plot, str]:
    """Draw a bar for each irrep's value, on an axis that reaches at least `top`."""
    table = pd.DataFrame({"irrep": values.index, "value": values.to_numpy()})
    data, looks, cut = _shown(table, analysis, _GREY_BARS)
    data = with_frequencies(data, circuit, "irrep")
    x = irrep_axis(circuit, "irrep")
    limits = min(data["value"].min(), 0), max(data["value"].max(), top)
    tallest = data.nlargest(3, "value")["irrep"]
    spec: Spec = {
        "description": f"Bar chart of {MEASURES[measure]}. The tallest: {', '.join(tallest)}.",
        "data": inline(data),
        "width": 400,
        "height": 220,
        "mark": "bar",
        "encoding": {
            "x": x,
            "y": charts.value_axis(MEASURES[measure], _format(measure), limits),
            "color": category("series", "Colour", legend=None, scale=scale(looks, "colour")),
            "tooltip": [category(x["field"], x["title"]), number("value", format=_format(measure))],
        },
    }
    if x["type"] == "nominal":
        x["axis"]["labelAngle"] = -45
    else:
        width = f"max(1.5, 1.6 * width / {circuit.group.order + 6})"
        spec["mark"] = {"type": "bar", "orient": "vertical", "width": {"expr": width}}
    return Plot(spec, data.reset_index(drop=True), ()), cut


def with_phases(plot: Plot, dynamics: Dynamics | None) -> Plot:
    """Mark the step at which each phase begins."""
    steps, phases = dict(dynamics or ()), ("circuit_formation", "cleanup", "stable")
    return charts.with_events(plot, {one.replace("_", " "): steps.get(one) for one in phases})


def _format(measure: str) -> str:
    return "~f" if measure == "logit_similarity" else "~%"


def _shown(table: pd.DataFrame, analysis: Analysis, most: int) -> tuple[pd.DataFrame, Styles, str]:
    """Select the used irreps, and of the rest those whose `value` ever rises highest."""
    used, table = used_styles(analysis), table.dropna()
    others = table.groupby("irrep")["value"].max().drop(list(used), errors="ignore")
    data = table[table["irrep"].isin([*used, *others.nlargest(most).index])]
    data = data.assign(series=data["irrep"].where(data["irrep"].isin(list(used)), OTHERS))
    cut = f" Of {len(others)} grey ones, the highest {most} are drawn." * (len(others) > most)
    return data, {**used, OTHERS: Style(GREY)}, cut
