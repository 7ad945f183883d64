"""The task by example, the chart of accuracy by length, and the model's errors."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from grokscope.analyses.base import Section
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.figures.plot import Plot, inline, number
from grokscope.figures.style import BLUE, RED, Style
from grokscope.results import LEARNED, percent

if TYPE_CHECKING:
    from grokscope.analyses.behaviour.lengths import Lengths

_SERIES = {"usual lengths": Style(BLUE), "longer": Style(RED)}


def section(result: Any, rule: str) -> Section:
    lengths: Lengths = result.lengths
    caption = "The share of sequences in which every answer is right, with its 95% interval."
    has_chart = len(lengths.usual + lengths.longer) > 1
    figures = [Figure("by_length", _chart(lengths), caption)] if has_chart else []
    verdict = lengths.verdict if result.outcome in LEARNED else ""
    values = {"verdict": verdict or "A sequence counts as right only if all of its answers are."}
    sentences = {"task": [rule]} if rule else {}
    return Section({"lengths": figures}, (__package__, "lengths.html"), values, sentences=sentences)


def _chart(lengths: "Lengths") -> Plot:
    rows = [
        (series, one.length, one.value, *one.interval, one.count)
        for series, each in zip(_SERIES, (lengths.usual, lengths.longer), strict=True)
        for one in each
    ]
    data = pd.DataFrame(rows, columns=["series", "length", "value", "low", "high", "sequences"])
    y = charts.value_axis("Sequences right", "%", (0, 1))
    tips = [number("length"), number("value", "right", format=".1%"), number("sequences")]
    ends = (f"{percent(row[2])} at length {row[1]}" for row in (rows[0], rows[-1]))
    x_scale, x_axis = (
        {"zero": False, "nice": False, "padding": 8},
        {"tickMinStep": 1, "format": "d"},
    )
    spec = {
        "description": f"Accuracy against length, from {' to '.join(ends)}.",
        "data": inline(data),
        "width": 400,
        "height": 230,
        "encoding": {
            "x": number("length", "Length", scale=x_scale, axis=x_axis),
            **charts.styled(data, "series", _SERIES),
        },
        "layer": [
            {"mark": {"type": "line", "point": True}, "encoding": {"y": y, "tooltip": tips}},
            {"mark": "rule", "encoding": {"y": y | {"field": "low"}, "y2": {"field": "high"}}},
        ],
    }
    return Plot(spec, data, ())
