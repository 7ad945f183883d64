"""Charts of tidy tables: lines across training, dots with intervals, bars and scatter plots."""

from collections.abc import Mapping

import pandas as pd

from grokscope.figures.plot import SHORT_NUMBER, WIDE, Plot, Spec, category, inline, number
from grokscope.figures.style import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    PALETTE,
    RED,
    SOFT,
    Style,
    Styles,
    scale,
)
from grokscope.results import Estimate, Rate, percent

OTHERS = "others"
"""The series that is drawn underneath the rest."""

# Vega leaves a label empty where there is no room for it.
_LOG_LABEL = "datum.label && format(datum.value, datum.value < 0.001 ? '~e' : ',~g')"

SERIES = {
    "train": Style(BLUE),
    "test": Style(RED),
    "unleaked": Style(RED, (6, 3)),
    "clean": Style(GREEN),
    "corrupted": Style(PALETTE[3]),
    "all": Style(SOFT),
    "restricted": Style(GREEN, (6, 3)),
    "excluded": Style(BLACK, (2, 2)),
}


def value_axis(title: str, format: str = "~g", domain: tuple[float, float] | None = None) -> Spec:
    """Return a linear axis for the column `value`. `format` is one of D3's, such as `%`."""
    limits = {"domain": domain} if domain else {"nice": False}
    axis = {"labelExpr": SHORT_NUMBER} if format == "~s" else {"format": format}
    return number("value", title, scale=limits | {"padding": 4}, axis=axis | {"tickCount": 5})


def log_axis(title: str) -> Spec:
    """Return a logarithmic axis for the column `value`."""
    log = {"type": "log", "nice": False, "padding": 8}
    return number("value", title, scale=log, axis={"labelExpr": _LOG_LABEL, "tickCount": 6})


def losses(*tables: pd.DataFrame) -> Plot:
    """Draw a line for each column that ends in `_loss`."""
    data = pd.concat([_tidy(table, "_loss") for table in tables])
    return lines(data[data["value"] > 0], log_axis("Loss"), SERIES)


def accuracies(history: pd.DataFrame) -> Plot:
    """Draw a line for each column that ends in `_accuracy`."""
    if "unleaked_accuracy" in history and history["unleaked_accuracy"].equals(
        history["test_accuracy"]
    ):
        history = history.drop(columns="unleaked_accuracy")
    return lines(_tidy(history, "_accuracy"), value_axis("Accuracy", "%", (0, 1)), SERIES)


def curve(table: pd.DataFrame, column: str, y: Spec) -> Plot:
    """Draw one column against `step`."""
    name = column.replace("_", " ")
    data = table[["step"]].assign(series=name, value=table[column]).dropna()
    return lines(data, y, {name: Style(SOFT)})


def lines(data: pd.DataFrame, y: Spec, styles: Styles, line: str = "series") -> Plot:
    """Draw a line of `value` against `step` for each `line`, in the style of its `series`."""
    last = int(data["step"].max()) if len(data) else 0
    data = data.sort_values("series", key=lambda series: series != OTHERS, kind="stable")
    looks = styled(data, "series", styles, strokeDash="dash")
    for channel in looks.values():
        if channel["legend"]:
            channel["legend"] |= {"symbolType": "stroke", "symbolSize": 400}
    layer = {
        "mark": {"type": "line", "point": last == 0},
        "encoding": {"y": y, "detail": category(line), **looks},
    }
    spec = {
        "description": f"Line chart of {y['title']} against the step.{_ends(data, line, y)}",
        "data": inline(data),
        "width": 400,
        "height": 230,
        "encoding": {"x": _step_axis(last)},
        "layer": [layer],
    }
    return Plot(spec, data.reset_index(drop=True))


def with_bands(plot: Plot, bands: pd.DataFrame, styles: Styles) -> Plot:
    """Shade from `low` to `high`, by `step` and `series`."""
    data = plot.data.merge(bands, "left")
    title = plot.spec["layer"][0]["encoding"]["y"]["title"]
    area = {
        "transform": [{"calculate": "datum.series", "as": "band"}],
        "mark": {"type": "area", "opacity": 0.15, "clip": True},
        "encoding": {
            "y": number("low", title),
            "y2": {"field": "high"},
            "fill": category("band", legend=None, scale=scale(styles, "colour")),
        },
    }
    return Plot(plot.spec | {"data": inline(data), "layer": [*plot.spec["layer"], area]}, data)


def with_events(plot: Plot, events: Mapping[str, int | None]) -> Plot:
    """Mark and name the step of each event that has one."""
    rows = [{"step": step, "event": name} for name, step in events.items() if step is not None]
    if not rows:
        return plot
    label = {"angle": 270, "dy": 9, "color": SOFT, "y": {"expr": "0.7 * height"}}
    marks = [
        {"mark": {"type": "rule", "color": GREY}},
        {"mark": {"type": "text", **label}, "encoding": {"text": category("event")}},
    ]
    layers = [*plot.spec["layer"], {"data": {"values": rows}, "layer": marks}]
    return plot._replace(spec=plot.spec | {"layer": layers})


def dots(
    values: Mapping[str, Estimate | Rate],
    axes: tuple[str, str],
    format: str,
    styles: Styles | None = None,
) -> Plot:
    """Draw a row for each value, with its interval. `axes` title the rows and the values."""
    rows = [(name, one.value, *(one.interval or [one.value] * 2)) for name, one in values.items()]
    data = pd.DataFrame(rows, columns=["name", "value", "low", "high"])
    colours = scale({name: (styles or {}).get(name, Style(BLUE)) for name in values}, "colour")
    tips = [category("name"), *(number(name, format=format) for name in data.columns[1:])]
    listed = "; ".join(f"{name}, {_say(one.value, format)}" for name, one in values.items())
    spec = {
        "description": f"Dot plot of {axes[1]}: {listed}.",
        "data": inline(data),
        "width": WIDE,
        "height": max(22 * len(rows), 90),
        "encoding": {
            "x": number("value", axes[1], axis={"format": format, "tickCount": 5}),
            "y": category("name", axes[0], sort=None, axis={"labelLimit": 260, "maxExtent": 280}),
            "color": category("name", legend=None, scale=colours),
        },
        "layer": [
            {"mark": {"type": "circle", "size": 70, "opacity": 1}, "encoding": {"tooltip": tips}},
            {"mark": "rule", "encoding": {"x": number("low", axes[1]), "x2": {"field": "high"}}},
        ],
    }
    return Plot(spec, data, ())


def share_bars(bars: Mapping[str, tuple[float, str]], title: str) -> Plot:
    """Draw a labelled bar for each name, given its share and its colour."""
    rows = [(name, share, percent(share)) for name, (share, _) in bars.items()]
    data = pd.DataFrame(rows, columns=["name", "value", "text"])
    colours = scale({name: Style(colour) for name, (_, colour) in bars.items()}, "colour")
    label = {"type": "text", "align": "left", "baseline": "bottom", "dx": 4, "dy": -5}
    spec = {
        "description": f"Bar chart of {title}. " + " ".join(f"{k}: {v}." for k, _, v in rows),
        "data": inline(data),
        "width": 400,
        "height": 48 * len(rows),
        "transform": [{"calculate": "datum.name + ': ' + datum.text", "as": "label"}],
        "encoding": {
            "x": value_axis(title, "%") | {"scale": {"domain": [0, 1]}},
            "y": category("name", "Model", sort=None, axis=None),
            "tooltip": [category("name"), number("value", format="%")],
        },
        "layer": [
            {
                "mark": {"type": "bar", "height": {"band": 0.36}, "yOffset": 5},
                "encoding": {"color": category("name", legend=None, scale=colours)},
            },
            {
                "mark": label | {"style": ["name"]},
                "encoding": {"x": {"value": 0}, "text": category("label")},
            },
        ],
    }
    return Plot(spec, data, ())


def scatter(data: pd.DataFrame, encoding: Spec, *, is_square: bool = False) -> Plot:
    """Draw a dot for each row. `encoding` has at least `x` and `y`."""
    across, up = encoding["x"]["title"], encoding["y"]["title"]
    spec = {
        "description": f"Scatter plot of {len(data)} points, with {across} across and {up} up.",
        "data": inline(data),
        "width": 230 if is_square else 400,
        "height": 230,
        "mark": {"type": "point", "filled": True, "opacity": 0.85},
        "encoding": encoding,
    }
    return Plot(spec, data)


def styled(data: pd.DataFrame, field: str, styles: Styles, **parts: str) -> Spec:
    """Return the encodings that colour a column, with a legend of the names that occur in it.

    `parts` maps further channels to a field of the styles, as in `shape="shape"`.
    """
    present = set(data[field])
    drawn = {name: style for name, style in styles.items() if name in present}
    legend = {"title": None, "orient": "top"}
    return {  # an empty legend would have an infinite height
        channel: category(field, scale=scale(drawn, part), legend=dict(legend) if drawn else None)
        for channel, part in {"color": "colour", **parts}.items()
    }


def _tidy(table: pd.DataFrame, suffix: str) -> pd.DataFrame:
    columns = {name: name.removesuffix(suffix) for name in table.columns if name.endswith(suffix)}
    renamed = table.rename(columns=columns)
    return renamed.melt("step", list(columns.values()), var_name="series").dropna()


def _step_axis(last: int) -> Spec:
    """Return an axis that is logarithmic after a linear start, so that step 0 has a place."""
    knee = max(last, 1) ** 0.5
    round_steps = (m * 10**k for k in range(len(str(last))) for m in (1, 3))
    ticks = [0, *(step for step in round_steps if knee / 2 <= step <= last)]
    return number(
        "step",
        "Step (log scale)",
        scale={"type": "symlog", "constant": knee, "nice": False},
        axis={"values": ticks, "labelExpr": SHORT_NUMBER},
    )


def _ends(data: pd.DataFrame, line: str, y: Spec) -> str:
    """Return a sentence on where each of the first few coloured lines starts and ends."""
    format = y.get("axis", {}).get("format", "")
    values = data[data["series"] != OTHERS].groupby(line, sort=False)["value"]
    ends = list(zip(values.first().items(), values.last(), strict=True))
    return "".join(
        f" {name} goes from {_say(first, format)} to {_say(last, format)}."
        for (name, first), last in ends[:8]
    )


def _say(value: float, format: str) -> str:
    return percent(value) if format.endswith("%") else f"{value:.3g}"
