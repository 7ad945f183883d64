"""A chart as plain Vega-Lite. Dictionaries are far quicker to import and build than Altair's."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pandas as pd

from grokscope.errors import GrokscopeError
from grokscope.figures.style import PAPER_THEME, PAPER_WIDTHS

Spec: TypeAlias = dict[str, Any]
Width: TypeAlias = Literal["column", "page"]
StepAxis: TypeAlias = Literal["log", "linear"]

SHORT_NUMBER = "format(datum.value, '~s')"
LINEAR_STEPS = {
    "field": "step",
    "type": "quantitative",
    "title": "Step",
    "scale": {"nice": False},
    "axis": {"labelExpr": SHORT_NUMBER, "tickCount": 5},
}
WIDE = 500
"""A chart at least this wide is saved at the width of a page."""


class Plot(NamedTuple):
    spec: Spec
    """Its `description` is the text alternative, and its `data` what a page saves as CSV."""
    data: pd.DataFrame
    zoom: Sequence[Literal["x", "y"]] = ("x", "y")
    """The axes that a page lets its reader zoom."""
    is_matrix: bool = False
    """Whether `data` is a matrix with labelled rows and columns, and not a tidy table."""


def number(field: str, title: str | None = None, **options: Any) -> Spec:
    """Return the encoding of a numeric column."""
    return {"field": field, "type": "quantitative", "title": title or field, **options}


def category(field: str, title: str | None = None, **options: Any) -> Spec:
    """Return the encoding of a column of names."""
    return {"field": field, "type": "nominal", "title": title or field, **options}


def inline(data: pd.DataFrame) -> Spec:
    """Return a table as a chart's data: CSV, which is the most compact form, to five digits."""
    numbers = dict.fromkeys(data.select_dtypes("number").columns, "number")
    text = data.to_csv(index=False, float_format=_five_digits, lineterminator="\n")
    return {"values": text, "format": {"type": "csv", "parse": numbers}}


def _five_digits(value: Any) -> str:
    text = f"{value:.5g}"
    is_exact = text == "1" or value.is_integer()  # nearly 100% must stay short of it
    return repr(float(value)).removesuffix(".0") if is_exact else text


def pack(values: np.ndarray) -> Spec:
    """Return an array as 16-bit multiples of one step, for `unpack` in a page's script."""
    is_whole = values.dtype.kind != "f"
    finite = np.isfinite(values)
    step = 1.0 if is_whole else float(np.abs(values[finite]).max(initial=0)) / 32767 or 1.0
    levels = np.where(finite, np.rint(values / step), -32768).astype("<i2")
    return {
        "shape": values.shape,
        "step": step,
        "levels": base64.b64encode(levels.tobytes()).decode(),
    }


def for_paper(spec: Spec, width: Width | None, steps: StepAxis) -> Spec:
    """Return a chart at a paper's size, in points, with type that is legible there."""
    if width not in (None, *PAPER_WIDTHS):
        raise GrokscopeError(f"A figure's width is 'column' or 'page', and not {width!r}.")
    if steps not in get_args(StepAxis):
        raise GrokscopeError(f"The axis of steps is 'log' or 'linear', and not {steps!r}.")
    width = width or paper_width(spec)
    if steps == "linear" and has_steps(spec):
        spec = spec | {"encoding": spec["encoding"] | {"x": LINEAR_STEPS}}
    size, legend = paper_size(spec, width), PAPER_THEME["legend"]
    entry = 30 + 0.6 * legend["labelFontSize"] * longest_legend_label(spec)  # as in charts.js
    legend = legend | {"columns": max(1, int(0.85 * size["width"] / entry))}
    return spec | size | {"config": PAPER_THEME | {"legend": legend}}


def encodings(spec: Spec) -> Iterator[Spec]:
    """Yield every channel of a chart and of its layers, and each field of their tooltips."""
    for channel in spec.get("encoding", {}).values():
        yield from channel if isinstance(channel, list) else [channel]
    for layer in spec.get("layer", ()):
        yield from encodings(layer)


def longest_legend_label(spec: Spec) -> int:
    """Return its number of letters, which decides how many columns a legend has room for."""
    scales = (one.get("scale") or {} for one in encodings(spec) if one.get("legend"))
    return max((len(str(name)) for one in scales for name in one.get("domain", ())), default=8)


def has_steps(spec: Spec) -> bool:
    return bool(spec.get("encoding", {}).get("x", {}).get("field") == "step")


def paper_width(spec: Spec) -> Width:
    """Return the width at which a chart is saved by default."""
    return "page" if spec["width"] >= WIDE else "column"


def paper_size(spec: Spec, width: Width) -> Spec:
    """Return the size of a saved chart. A square one stays square, and may be narrower."""
    points = PAPER_WIDTHS[width]
    if spec["width"] == spec["height"]:
        side = round(0.62 * points)
        return {"width": side, "height": side}
    height = round(spec["height"] * (0.6 if width == "column" else 0.8))
    return {"width": points, "height": height, "autosize": {"type": "fit-x", "contains": "padding"}}
