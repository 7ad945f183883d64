"""A matrix as a chart."""

import base64
import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from PIL import Image

from grokscope.figures.plot import Plot, Spec, inline, number

_DIVERGING = ("#2166ac", "#f7f7f7", "#b2182b")
_LEVEL = "format(datum.value, abs(datum.value) < 10 ? '.2~g' : ',.0f')"
_CELLS = 1024  # up to which each cell is a mark of its own
_SHORT = 4  # letters of a label that fits on an axis


def heatmap(
    values: Float[np.ndarray, "rows columns"] | pd.DataFrame,
    y: str,
    x: str,
    *,
    limit: float | None = None,
    ticks: tuple[Mapping[Any, str], Mapping[Any, str]] | None = None,
) -> Plot:
    """Draw a matrix. `ticks` names some of its rows and columns; otherwise a few are named."""
    table = pd.DataFrame(values).rename_axis(index=f"{y} \\ {x}", columns=None)
    cells = table.to_numpy(float)
    low, high = np.nanmin(cells), np.nanmax(cells)
    limit = limit or float(max(-low, high)) or 1.0
    shown = slice(1 if low >= 0 else 0, None)
    domain, hues = [-limit, 0, limit][shown], list(_DIVERGING)[shown]
    colours = {"domain": domain, "range": hues, "interpolate": "rgb", "clamp": True}
    left, bottom = map(_axis, ticks or (_few(table.index), _few(table.columns)))
    bottom["labelAngle"] = -90 if ticks and len(ticks[1]) > 8 else 0
    down, across = ({"domain": [-0.5, n - 0.5], "nice": False, "zero": False} for n in cells.shape)
    spec = _cells(cells) if cells.size <= _CELLS else _image(cells / limit)
    legend = {"title": None, "gradientThickness": 8, "labelExpr": _LEVEL, "offset": 4, "padding": 4}
    spec["encoding"] |= {
        "x": number("left", x, scale=across, axis=bottom),
        "x2": {"field": "right"},
        "y": number("top", y, scale=down | {"reverse": True}, axis=left),
        "y2": {"field": "bottom"},
        "color": number("value", scale=colours, legend=legend),
    }
    description = f"Heatmap with {y} down and {x} across. Values run from {low:.3g} to {high:.3g}."
    spec |= {"description": description, "width": 200, "height": 200}
    return Plot(spec, table, is_matrix=True)


def _cells(cells: np.ndarray) -> Spec:
    rows, columns = np.indices(cells.shape).reshape(2, -1)
    data = pd.DataFrame({"top": rows - 0.5, "left": columns - 0.5, "value": cells.ravel()})
    overlap = [  # which hides the seams between cells
        {"calculate": "datum.left + 1.02", "as": "right"},
        {"calculate": "datum.top + 1.02", "as": "bottom"},
    ]
    return {"data": inline(data.dropna()), "transform": overlap, "mark": "rect", "encoding": {}}


def _image(levels: np.ndarray) -> Spec:
    """Draw values from -1 to 1 as one image, which stays small and quick however many they are."""
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in _DIVERGING])
    palette = np.stack([np.interp(np.linspace(0, 2, 255), range(3), c) for c in stops.T], 1)
    image = Image.fromarray(np.rint(127 + 127 * np.nan_to_num(levels).clip(-1, 1)).astype(np.uint8))
    image.putpalette(palette.round().astype(np.uint8).tobytes())
    image.save(png := io.BytesIO(), "png")
    url = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    edges = {"top": -0.5, "left": -0.5, "bottom": image.height - 0.5, "right": image.width - 0.5}
    return {
        "data": {"values": [{"url": url, "value": 0, **edges}]},
        "mark": {"type": "image", "smooth": False, "aspect": False},
        "encoding": {"url": {"field": "url", "type": "nominal"}},
    }


def _few(labels: "pd.Index[Any]") -> Mapping[int, str] | None:
    """Name a few rows, or none if their labels are long. Return None if they count from 0."""
    names = [*map(str, labels)]
    if names == [*map(str, range(len(names)))]:
        return None
    places = range(0, len(names), -(-len(names) // 5))
    return {i: names[i] for i in places} if max(map(len, names)) <= _SHORT else {}


def _axis(ticks: Mapping[Any, str] | None) -> Spec:
    if ticks is None:
        return {"grid": False, "tickMinStep": 1, "format": "d"}
    names = json.dumps({f"{place:g}": name for place, name in ticks.items()})
    labels = {"labelExpr": f"{names}[datum.value]", "labelOverlap": "greedy", "labelSeparation": 0}
    return {"grid": False, "values": sorted(ticks), **labels}
