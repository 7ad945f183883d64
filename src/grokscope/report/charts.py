"""Charts of tidy tables: lines across training, and dots with intervals."""

from collections.abc import Mapping

import altair as alt
import pandas as pd

from grokscope.report.figure import Plot
from grokscope.report.style import BLACK, BLUE, GREEN, RED, SOFT, Style, Styles, scale
from grokscope.results import Estimate, Rate

SHORT_NUMBER = "format(datum.value, '~s')"
OTHERS = "others"
"""The series that is drawn underneath the rest."""

SERIES = {
    "train": Style(BLUE),
    "test": Style(RED),
    "all": Style(SOFT),
    "restricted": Style(GREEN, (6, 3)),
    "excluded": Style(BLACK, (2, 2)),
}


def losses(*tables: pd.DataFrame) -> Plot:
    """Of all columns that end in `_loss`. Likewise `accuracies`."""
    data = pd.concat([_tidy(table, "_loss") for table in tables])
    return lines(data.query("value > 0"), log_axis("Loss"), SERIES)


def accuracies(history: pd.DataFrame) -> Plot:
    y = alt.Y("value:Q", title="Accuracy").scale(domain=[0, 1], padding=4)
    return lines(_tidy(history, "_accuracy"), y.axis(format="%", tickCount=5), SERIES)


def curve(table: pd.DataFrame, column: str, y: alt.Y) -> Plot:
    name = column.replace("_", " ")
    data = table[["step"]].assign(series=name, value=table[column]).dropna()
    return lines(data, y, {name: Style(SOFT)})


def lines(data: pd.DataFrame, y: alt.Y, styles: Styles, line: str = "series") -> Plot:
    """A line of `value` against `step` for each `line`, in the style of its `series`."""
    last, present = int(data["step"].max()) if len(data) else 0, set(data["series"])
    styles = {name: style for name, style in styles.items() if name in present}
    key = alt.Legend(title=None, orient="top", columns=3, symbolType="stroke", symbolSize=700)
    legend = key if styles else None  # an empty one has an infinite height
    data = data.sort_values("series", key=lambda series: series != OTHERS, kind="stable")
    chart = (
        alt.Chart(inline(data), width=400, height=230)
        .mark_line(strokeWidth=2, point=last == 0)
        .encode(
            x=_step_axis(last),
            y=y,
            detail=f"{line}:N",
            color=alt.Color("series:N", legend=legend, scale=scale(styles, "colour")),
            strokeDash=alt.StrokeDash("series:N", legend=legend, scale=scale(styles, "dash")),
            tooltip=f"{line}:N",
        )
    )
    return Plot(chart, data.reset_index(drop=True))


def with_bands(plot: Plot, bands: pd.DataFrame, styles: Styles) -> Plot:
    """Shade from `low` to `high`, by `step` and `series`."""
    fill = alt.Fill("band:N", legend=None, scale=scale(styles, "colour"))
    area = alt.Chart(inline(bands.rename(columns={"series": "band"}))).mark_area(
        opacity=0.15, clip=True
    )
    layers = [plot.chart, area.encode(x="step:Q", y="low:Q", y2="high:Q", fill=fill)]
    return Plot(alt.LayerChart(layer=layers), plot.data.merge(bands, "left"))


def dots(
    values: Mapping[str, Estimate | Rate],
    axes: tuple[str, str],
    number: str,
    styles: Styles | None = None,
) -> Plot:
    """A row for each value, with its interval. `axes` are the titles of the rows and the values."""
    rows = [(name, one.value, *(one.interval or [one.value] * 2)) for name, one in values.items()]
    data = pd.DataFrame(rows, columns=["name", "value", "low", "high"])
    colours = scale({name: (styles or {}).get(name, Style(BLUE)) for name in values}, "colour")
    base = alt.Chart(inline(data)).encode(
        y=alt.Y("name:N", title=axes[0], sort=None).axis(labelLimit=260, maxExtent=280),
        color=alt.Color("name:N", legend=None, scale=colours),
    )
    x = alt.X("value:Q", title=axes[1]).axis(format=number, tickCount=5)
    tips = ["name:N", *(alt.Tooltip(f"{name}:Q", format=".4~g") for name in data.columns[1:])]
    layers = [
        base.mark_rule().encode(x="low:Q", x2="high:Q"),
        base.mark_circle(size=70, opacity=1).encode(x=x, tooltip=tips),
    ]
    return Plot(alt.LayerChart(layer=layers, width=400, height=max(22 * len(rows), 90)), data, ())


def inline(data: pd.DataFrame) -> alt.InlineData:
    """Four digits are more than a chart shows, and CSV is the most compact form for them."""
    numbers = dict.fromkeys(data.select_dtypes("number").columns, "number")
    text = data.to_csv(index=False, float_format="%.4g", lineterminator="\n")
    return alt.InlineData(text, format=alt.CsvDataFormat(type="csv", parse=numbers))


def log_axis(title: str) -> alt.Y:
    y = alt.Y("value:Q", title=title).scale(type="log", nice=False, padding=8)
    return y.axis(format="~e", tickCount=6)


def _tidy(table: pd.DataFrame, suffix: str) -> pd.DataFrame:
    columns = {name: name.removesuffix(suffix) for name in table.columns if name.endswith(suffix)}
    renamed = table.rename(columns=columns)
    return renamed.melt("step", list(columns.values()), var_name="series").dropna()


def _step_axis(last: int) -> alt.X:
    """Logarithmic but for a linear start, which gives step 0 a place and leaves room to grok."""
    knee = max(last, 1) ** 0.5
    round_steps = (m * 10**k for k in range(len(str(last))) for m in (1, 3))
    ticks = [0, *(step for step in round_steps if knee / 2 <= step <= last)]
    x = alt.X("step:Q", title="Step (log scale)").scale(type="symlog", constant=knee, nice=False)
    return x.axis(values=ticks, labelExpr=SHORT_NUMBER)
