"""Charts across training. They share one axis of steps, and an irrep keeps its colour in all."""

import itertools
from collections.abc import Mapping, Sequence

import altair as alt
import pandas as pd

from grokscope.analysis.composition.result import Analysis, Dynamics

# Okabe and Ito's palette, which suits colour-blind readers. Dashes extend it.
PALETTE = ["#E69F00", "#0072B2", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000"]
_DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3]]
GREY = "#b4b8bf"
_OTHERS = "others"
_MOST_GREY_LINES = 60
_SHORT_NUMBER = "format(datum.value, '~s')"

_SERIES = {
    "train": ("#0072B2", [1, 0]),
    "test": ("#D55E00", [1, 0]),
    "all": ("#555555", [1, 0]),
    "restricted": ("#009E73", [6, 3]),
    "excluded": ("#000000", [2, 2]),
}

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

Styles = Mapping[str, tuple[str, list[int]]]


def losses(history: pd.DataFrame, progress: pd.DataFrame | None = None) -> alt.Chart:
    """Train and test loss and, if given, the two progress measures."""
    data = pd.concat([_tidy(table, "_loss") for table in (history, progress) if table is not None])
    return lines(data.query("value > 0"), _log_axis("Loss"), _SERIES)


def loss_ratio(progress: pd.DataFrame) -> alt.Chart:
    data = progress[["step"]].assign(series="ratio", value=progress["test_over_restricted"])
    y = _log_axis("Test loss over restricted loss")
    return lines(data.dropna(), y, {"ratio": _SERIES["all"]})


def with_phases(chart: alt.Chart, dynamics: Dynamics | None) -> alt.Chart | alt.LayerChart:
    """Mark the step at which each phase begins."""
    starts = dict(dynamics or ())
    rows = [
        {"step": starts[phase], "phase": phase.replace("_", " ")}
        for phase in ("circuit_formation", "cleanup", "stable")
        if starts.get(phase) is not None
    ]
    marks = alt.Chart(alt.InlineData(rows)).encode(x="step:Q")
    rules = marks.mark_rule(color=GREY)
    names = marks.mark_text(angle=270, align="left", dx=4, dy=-6, color="#5b626d", y="height")
    return alt.LayerChart(layer=[chart, rules, names.encode(text="phase:N")]) if rows else chart


def accuracies(history: pd.DataFrame) -> alt.Chart:
    y = alt.Y("value:Q", title="Accuracy").scale(domain=[0, 1]).axis(format="%", tickCount=5)
    return lines(_tidy(history, "_accuracy"), y, _SERIES)


def squared_weights(progress: pd.DataFrame) -> alt.Chart:
    data = progress[["step"]].assign(series="all weights", value=progress["squared_weights"])
    y = alt.Y("value:Q", title="Sum of squared weights").axis(labelExpr=_SHORT_NUMBER, tickCount=5)
    return lines(data, y, {"all weights": _SERIES["all"]})


def irreps_over_time(irrep_history: pd.DataFrame, analysis: Analysis, measure: str) -> alt.Chart:
    """One column of the irreps' history. Key irreps are coloured, and the rest are grey."""
    styles = irrep_styles(analysis)
    peaks = irrep_history.groupby("irrep")[measure].max()
    shown = [*styles, *peaks.drop(list(styles)).nlargest(_MOST_GREY_LINES).index]
    data = irrep_history.loc[irrep_history["irrep"].isin(shown), ["step", "irrep", measure]]
    data = data.rename(columns={measure: "value"}).dropna()
    data["series"] = data["irrep"].where(data["irrep"].isin(list(styles)), _OTHERS)
    y = alt.Y("value:Q", title=MEASURES[measure]).scale(nice=False, padding=4)
    y = y.axis(format="~f" if measure == "logit_similarity" else "~%", tickCount=5)
    if measure.endswith("_loss"):
        data, y = data.query("value > 0"), _log_axis(MEASURES[measure])
    return lines(data, y, {**styles, _OTHERS: (GREY, [1, 0])}, line="irrep")


def irrep_styles(analysis: Analysis) -> Styles:
    """The colour and dashes of each key irrep. In a small group they are the same in every run."""
    names = [irrep.name for irrep in analysis.irreps[1:]]
    if len(names) > len(PALETTE):
        names = analysis.key_irreps
    return {name: style for name, style in styles(names).items() if name in analysis.key_irreps}


def styles(names: Sequence[str]) -> Styles:
    choices = itertools.cycle((colour, dash) for dash in _DASHES for colour in PALETTE)
    return dict(zip(names, choices, strict=False))


def inline(data: pd.DataFrame) -> alt.InlineData:
    """Four digits are more than a chart shows, and CSV is the most compact form for them."""
    numbers = dict.fromkeys(data.select_dtypes("number").columns, "number")
    text = data.to_csv(index=False, float_format="%.4g")
    return alt.InlineData(text, format=alt.CsvDataFormat(type="csv", parse=numbers))


def _log_axis(title: str) -> alt.Y:
    y = alt.Y("value:Q", title=title).scale(type="log", nice=False, padding=8)
    return y.axis(format="~e", tickCount=6)


def _tidy(table: pd.DataFrame, suffix: str) -> pd.DataFrame:
    columns = {name: name.removesuffix(suffix) for name in table.columns if name.endswith(suffix)}
    renamed = table.rename(columns=columns)
    return renamed.melt("step", list(columns.values()), var_name="series").dropna()


def lines(data: pd.DataFrame, y: alt.Y, styles: Styles, line: str = "series") -> alt.Chart:
    """A line of `value` against `step` for each `line`, in the style of its `series`."""
    last = int(data["step"].max()) if len(data) else 0
    names = [name for name in styles if name in set(data["series"])]
    colours, dashes = ([styles[name][part] for name in names] for part in (0, 1))
    key = alt.Legend(title=None, orient="top", columns=3, symbolType="stroke", symbolSize=300)
    legend = key if names else None  # an empty one has an infinite height
    data = data.sort_values("series", key=lambda series: series != _OTHERS, kind="stable")
    to_hover_over = alt.OverlayMarkDef(opacity=1 if last == 0 else 0, size=60)
    chart: alt.Chart = (
        alt.Chart(inline(data), width=400, height=230)
        .mark_line(strokeWidth=2, point=to_hover_over)
        .encode(
            x=_step_axis(last),
            y=y,
            detail=f"{line}:N",
            color=alt.Color("series:N", legend=legend).scale(domain=names, range=colours),
            strokeDash=alt.StrokeDash("series:N", legend=legend).scale(domain=names, range=dashes),
            tooltip=[
                f"{line}:N",
                alt.Tooltip("step:Q", format=","),
                alt.Tooltip("value:Q", format=".4~g"),
            ],
        )
    )
    return chart


def _step_axis(last: int) -> alt.X:
    """Logarithmic but for a linear start, which gives step 0 a place and leaves room to grok."""
    knee = max(last, 1) ** 0.5
    round_steps = (m * 10**k for k in range(len(str(last))) for m in (1, 3))
    ticks = [0, *(step for step in round_steps if knee / 2 <= step <= last)]
    x = alt.X("step:Q", title="Step (log scale)").scale(type="symlog", constant=knee, nice=False)
    return x.axis(values=ticks, labelExpr=_SHORT_NUMBER)
