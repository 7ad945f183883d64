"""Charts of runs against the settings that vary. Each mark is one run, and opens its page."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from grokscope.figures import charts
from grokscope.figures.plot import SHORT_NUMBER, Plot, Spec, category, inline, number
from grokscope.figures.style import BLUE, GREEN, GREY, PALETTE, RED, SOFT, Style, Styles, styles
from grokscope.sweeps import phases
from grokscope.sweeps.axes import Point, is_number, label, levels
from grokscope.sweeps.run_summaries import RunSummary

_NO_RESULT = "no result"
_PHASE_STYLES = {
    "comprehension": Style(GREEN),
    "grokking": Style(PALETTE[0]),
    "memorisation": Style(BLUE),
    "confusion": Style(PALETTE[3]),
    _NO_RESULT: Style(GREY),
}
_RAMP = ("#b5de2b", "#35b779", "#26828e", "#3e4989", "#8e3a9c")  # legible on white and on black
_STEPS = "Steps to 99% test accuracy"
_MARK, _SPREAD = 9, 150  # pixels: the width of a mark, and that of all marks side by side
_CELL: Spec = {"x2": {"field": "right"}, "y2": {"field": "top"}}
_LOG_RANGE = 8  # the ratio of a setting's ends from which its axis is logarithmic


class Diagrams:
    """The charts of some runs. `points` and `links` are by the name of the run."""

    def __init__(
        self,
        members: Sequence[RunSummary],
        points: Mapping[str, Point],
        links: Mapping[str, str],
        gap: int = phases.GAP,
    ) -> None:
        self._members = [one for one in members if one.row["run"] in points]
        self._points = [points[one.row["run"]] for one in self._members]
        self._links, self._gap = links, gap

    def phase_grid(self, x: str, y: str) -> Plot:
        """Draw a cell for each pair of values, with a stripe in the colour of each run's phase."""
        data = self._stripes(x, y, lambda runs: runs["phase"].map([*_PHASE_STYLES].index))
        colour = charts.styled(data, "phase", _PHASE_STYLES)
        return self._grid(data, x, y, "phase", [{"mark": "rect", "encoding": colour | _CELL}])

    def steps_grid(self, x: str, y: str) -> Plot:
        """Draw the same cells, coloured by steps to generalise. Runs that never did are crossed."""
        data = self._stripes(x, y, lambda runs: runs["steps_to_generalise"])
        shade = number(
            "steps_to_generalise",
            _STEPS,
            scale={"type": "log", "range": _RAMP},
            legend={"orient": "top", "labelExpr": SHORT_NUMBER, "gradientThickness": 8},
        )
        cross = {"type": "text", "text": "\N{MULTIPLICATION SIGN}", "color": SOFT, "fontSize": 14}
        layers = [
            {"mark": {"type": "rect", "color": GREY, "opacity": 0.4}, "encoding": _CELL},
            {"transform": [_with_result("generalised")], "mark": "rect"}
            | {"encoding": {"color": shade, **_CELL}},
            {
                "transform": [
                    _with_result("never"),
                    {"calculate": "(datum.left + datum.right) / 2", "as": "left"},
                    {"calculate": "(datum.bottom + datum.top) / 2", "as": "bottom"},
                ],
                "mark": cross,
            },
        ]
        if not data["result"].eq("generalised").any():  # its legend would have no scale
            del layers[1]
        return self._grid(data, x, y, "steps to generalise", layers)

    def steps_against(self, x: str, colour: str | None = None) -> Plot:
        """Draw each run's steps to generalise, and a line through the medians.

        A run that never generalised is a triangle at its last step.
        """
        data = self._table(x, *([colour] if colour else [])).query(f"result != {_NO_RESULT!r}")
        data["value"] = data["steps_to_generalise"].fillna(data["last_step"]).clip(lower=1)
        slowest = (
            data["steps_to_generalise"]
            .fillna(np.inf)
            .groupby([data[name] for name in (colour or x, x)])
        )
        data["median"] = slowest.transform("median").replace(np.inf, np.nan)
        alike = data.groupby(x)["run"]
        room = _SPREAD / data[x].nunique()
        step = np.minimum(_MARK, room / alike.transform("size"))
        data["offset"] = step * (alike.cumcount() - (alike.transform("size") - 1) / 2)
        paint: Spec = {"color": {"value": BLUE}}
        if colour:
            paint = charts.styled(data, colour, self._styles(colour))
            paint["color"]["legend"]["title"] = colour
        shapes = {"domain": ["generalised", "never"], "range": ["circle", "triangle-up"]}
        dots = {
            "y": number("value", _STEPS, **_LOG_STEPS),
            "shape": category("result", scale=shapes, legend=None),
            **_pointer([x], data),
        }
        mark = {"type": "point", "filled": True, "size": 60, "xOffset": {"expr": "datum.offset"}}
        across = self._setting_axis(x)
        if across["type"] == "quantitative":
            data[x] = data[x].astype(float)
        spec = {
            "description": f"Scatter plot of each run's steps to generalise against {x}. "
            f"{data['result'].eq('never').sum()} of {len(data)} runs never generalised.",
            "data": inline(data),
            "width": 400,
            "height": 230,
            "encoding": {"x": across, **paint},
            "layer": [
                {
                    "mark": {"type": "line", "invalid": "break-paths-filter-domains"},
                    "encoding": {"y": number("median", _STEPS)},
                },
                {"mark": mark, "encoding": dots},
            ],
        }
        if data["median"].isna().all():
            del spec["layer"][0]  # type: ignore[attr-defined]
        return Plot(
            spec,
            data.drop(columns=["link", "reached", "offset"]).reset_index(drop=True),
            (),
        )

    def overlay(self, column: str, colour: str | None) -> Plot | None:
        """Draw one column of each run's history, coloured by a setting."""
        curves = [
            one.history[column]
            .reset_index(name="value")
            .assign(run=one.row["run"], series=label(point.get(colour)) if colour else "runs")
            for one, point in zip(self._members, self._points, strict=True)
            if one.history is not None and column in one.history
        ]
        if not curves:
            return None
        data, title = pd.concat(curves).dropna(), column.replace("_", " ").capitalize()
        if column.endswith("loss"):
            data, y = data[data["value"] > 0], charts.log_axis(title)
        else:
            y = charts.value_axis(title, "%", (0, 1))
        if data.empty:
            return None
        plot = charts.lines(data, y, self._styles(colour), "run")
        (layer,) = plot.spec["layer"]
        layer["mark"] |= {"strokeWidth": 1.5, "opacity": 0.8}
        for channel in "color", "strokeDash":
            encoding = layer["encoding"][channel]
            encoding["legend"] = encoding["legend"] | {"title": colour} if colour else None
        return plot

    def _table(self, *settings: str) -> pd.DataFrame:
        """Return a row for each run, with the labels of these settings and how it ended."""
        rows = []
        for one, point in zip(self._members, self._points, strict=True):
            phase, step = phases.phase_of(one.row, self._gap), phases.generalised_at(one.row)
            result = "never" if step is None else "generalised"
            reached = "never" if step is None else f"at step {step:,}"
            rows.append(
                {"run": one.row["run"]}
                | {name: label(point.get(name)) for name in settings}
                | {"phase": phase or _NO_RESULT, "result": result if phase else _NO_RESULT}
                | {"reached": reached if phase else _NO_RESULT}
                | {"steps_to_generalise": None if step is None else max(step, 1)}
                | {"last_step": one.row.get("steps"), "link": self._links.get(one.row["run"], "")}
            )
        return pd.DataFrame(rows).astype({"steps_to_generalise": float, "last_step": float})

    def _stripes(self, x: str, y: str, order: Any) -> pd.DataFrame:
        """Return the table with the edges of each run's stripe, sorted by `order` in its cell."""
        data = self._table(x, y)
        data = data.iloc[np.argsort(order(data).to_numpy(), kind="stable")].reset_index(drop=True)
        column, row = (data[axis].map(self._labels(axis).index) for axis in (x, y))
        cells = data.groupby([x, y])["run"]
        width = 0.94 / cells.transform("size")
        left = column - 0.47 + width * cells.cumcount()
        return data.assign(left=left, right=left + width, bottom=row - 0.46, top=row + 0.46)

    def _grid(self, data: pd.DataFrame, x: str, y: str, shown: str, layers: list[Any]) -> Plot:
        columns, rows = self._labels(x), self._labels(y)
        across = _cell_axis("left", x, columns)
        if sum(map(len, columns)) > 30:
            across["axis"]["labelAngle"] = -45
        counts = ", ".join(f"{n} {phase}" for phase, n in data["phase"].value_counts().items())
        spec = {
            "description": f"Grid of each run's {shown}, with {x} across and {y} up: {counts}.",
            "data": inline(data),
            "width": 400,
            "height": min(max(40 * len(rows), 120), 360),
            "encoding": {
                "x": across,
                "y": _cell_axis("bottom", y, rows),
                **_pointer([x, y], data),
            },
            "layer": layers,
        }
        hidden = ["link", "reached", "left", "right", "bottom", "top"]
        return Plot(spec, data.drop(columns=hidden), ())

    def _labels(self, setting: str) -> list[str]:
        return [label(value) for value in levels(self._points, setting)]

    def _setting_axis(self, setting: str) -> Spec:
        values = levels(self._points, setting)
        if not all(map(is_number, values)):
            angle = -45 if sum(len(label(value)) for value in values) > 30 else 0
            return category(setting, sort=self._labels(setting), axis={"labelAngle": angle})
        is_log = values[0] > 0 and values[-1] >= _LOG_RANGE * values[0]
        scale = {"type": "log"} if is_log else {"zero": False}
        axis = {"values": values, "format": "~g", "labelOverlap": "greedy"}
        return number(setting, scale=scale | {"nice": False, "padding": 32}, axis=axis)

    def _styles(self, setting: str | None) -> Styles:
        """Give numbers colours along a ramp, and names colours of their own."""
        if setting is None:
            return {"runs": Style(RED)}
        labels = self._labels(setting)
        if not all(map(is_number, levels(self._points, setting))):
            return styles(labels)
        stops = np.array([list(bytes.fromhex(colour[1:])) for colour in _RAMP])
        places = np.linspace(0, len(stops) - 1, len(labels))
        colours = np.stack([np.interp(places, range(len(stops)), part) for part in stops.T], 1)
        return {
            name: Style("#" + colour.astype(np.uint8).tobytes().hex())
            for name, colour in zip(labels, colours, strict=True)
        }


_LOG_STEPS: Spec = {
    "scale": {"type": "log", "nice": False, "padding": 12},
    "axis": {"labelExpr": SHORT_NUMBER, "tickCount": 5},
}


def _with_result(result: str) -> Spec:
    return {"filter": {"field": "result", "equal": result}}


def _pointer(settings: Sequence[str], data: pd.DataFrame) -> Spec:
    """Return the encodings that describe a run on hovering, and open its page on a click."""
    tips = [category(name) for name in ("run", *settings, "phase")]
    links = {"href": category("link")} if data["link"].any() else {}
    return {"tooltip": [*tips, category("reached", "99% test accuracy")], **links}


def _cell_axis(field: str, title: str, labels: Sequence[str]) -> Spec:
    scale = {"domain": [-0.5, len(labels) - 0.5], "nice": False, "zero": False}
    names = {"labelExpr": f"{json.dumps(labels)}[datum.value]", "labelOverlap": "greedy"}
    axis = {"values": [*range(len(labels))], "grid": False, "domain": False, **names}
    return number(field, title, scale=scale, axis=axis)
