"""A matrix as a chart."""

import base64
import io
import json
from collections.abc import Mapping
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
from jaxtyping import Float
from PIL import Image

from grokscope.report.charts import inline
from grokscope.report.figure import Plot

_DIVERGING = ("#2166ac", "#f7f7f7", "#b2182b")
_CELLS = 1024  # up to which each cell is a mark of its own


def heatmap(
    values: Float[np.ndarray, "rows columns"] | pd.DataFrame,
    y: str,
    x: str,
    *,
    limit: float | None = None,
    ticks: tuple[Mapping[int, str], Mapping[int, str]] | None = None,
) -> Plot:
    """`ticks` names some of the rows and columns. Otherwise they are numbered."""
    table = pd.DataFrame(values).rename_axis(index=f"{y} \\ {x}", columns=None)
    cells = table.to_numpy(float)
    limit = limit or float(np.nanmax(np.abs(cells))) or 1.0
    shown = slice(int(np.nanmin(cells) >= 0), None)
    domain, hues = [-limit, 0, limit][shown], list(_DIVERGING)[shown]
    colours = alt.Scale(domain=domain, range=hues, interpolate="rgb", clamp=True)
    left, bottom = map(_axis, ticks or (None, None))
    bottom.labelAngle = -90 if ticks and len(ticks[1]) > 8 else 0
    across = alt.Scale(domain=[-0.5, cells.shape[1] - 0.5], nice=False, zero=False)
    down = alt.Scale(domain=[-0.5, len(cells) - 0.5], nice=False, zero=False, reverse=True)
    marks = _cells(table, y, x) if cells.size <= _CELLS else _image(table, y, x, limit)
    chart = marks.properties(width=200, height=200).encode(
        x=alt.X("left:Q", title=x, scale=across, axis=bottom),
        x2="right:Q",
        y=alt.Y("top:Q", title=y, scale=down, axis=left),
        y2="bottom:Q",
        color=alt.Color("value:Q", title=None, scale=colours).legend(
            gradientThickness=8, format=".2~g"
        ),
    )
    return Plot(chart, table)


def _cells(table: pd.DataFrame, y: str, x: str) -> Any:
    rows, columns = np.indices(table.shape).reshape(2, -1)
    data = pd.DataFrame(
        {"top": rows - 0.5, "left": columns - 0.5, "value": table.to_numpy(float).ravel()}
        | {"row": table.index[rows], "column": table.columns[columns]}
    ).dropna()
    tips = [alt.Tooltip("row:N", title=y), alt.Tooltip("column:N", title=x)]
    return (
        alt.Chart(inline(data))
        .transform_calculate(right="datum.left + 1.02", bottom="datum.top + 1.02")  # no seams
        .mark_rect()
        .encode(tooltip=[*tips, alt.Tooltip("value:Q", format=".3~g")])
    )


def _image(table: pd.DataFrame, y: str, x: str, limit: float) -> Any:
    """One picture, which stays small and quick however large. A page reads its values back."""
    levels = table.to_numpy(float) / limit
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in _DIVERGING])
    palette = np.stack([np.interp(np.linspace(0, 2, 255), range(3), c) for c in stops.T], 1)
    image = Image.fromarray(np.rint(127 + 127 * levels.clip(-1, 1)).astype(np.uint8))
    image.putpalette(palette.round().astype(np.uint8).tobytes())
    image.save(png := io.BytesIO(), "png")
    url = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    edges = {"top": -0.5, "left": -0.5, "bottom": image.height - 0.5, "right": image.width - 0.5}
    axes = [[y, [*map(str, table.index)]], [x, [*map(str, table.columns)]]]
    marks = alt.Chart(alt.InlineData([{"url": url, "value": 0, "axes": axes, **edges}]))
    return marks.mark_image(smooth=False, aspect=False).encode(url="url:N")


def _axis(ticks: Mapping[int, str] | None) -> alt.Axis:
    if ticks is None:
        return alt.Axis(grid=False, tickMinStep=1, format="d")
    names = json.dumps({str(place): name for place, name in ticks.items()})
    return alt.Axis(
        grid=False, values=sorted(ticks), labelExpr=f"{names}[datum.value]", labelOverlap=False
    )
