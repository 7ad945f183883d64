"""What the page's scripts need to draw a chart, to describe its points and to save it."""

import base64
from typing import Any, get_args

import numpy as np

from grokscope.figures.figure import Figure
from grokscope.figures.labels import column_titles
from grokscope.figures.plot import Width, has_steps, longest_legend_label, paper_size, paper_width


def chart_data(figure: Figure) -> dict[str, Any]:
    spec = figure.plot.spec
    chart = _drawing(figure) | {
        "zoom": figure.plot.zoom,
        "hasSteps": has_steps(spec),
        "titles": column_titles(figure.plot),
        "legendLabel": longest_legend_label(spec),
        "paperWidth": paper_width(spec),
        "sizes": {width: paper_size(spec, width) for width in get_args(Width)},
    }
    if figure.frames:
        chart["frames"] = {step: _frame(one, spec) for step, one in figure.frames.items()}
    return chart


def _frame(figure: Figure, final: dict[str, Any]) -> dict[str, Any]:
    """Its spec has only the keys that differ from the final one's."""
    changes = {key: value for key, value in figure.plot.spec.items() if value != final.get(key)}
    return _drawing(figure) | {"spec": changes, "caption": figure.caption}


def _drawing(figure: Figure) -> dict[str, Any]:
    plot = figure.plot
    if not plot.is_matrix:
        return {"spec": plot.spec}
    matrix = {
        "corner": plot.data.index.name,
        "rows": [str(label) for label in plot.data.index],
        "columns": [str(label) for label in plot.data.columns],
        **_cells(plot.data.to_numpy("<f4").ravel()),
    }
    return {"spec": plot.spec, "matrix": matrix}


def _cells(values: np.ndarray) -> dict[str, str]:
    """Store 32-bit floats, or if few of them differ, those and a byte for each cell."""
    distinct, places = np.unique(values, return_inverse=True)
    parts = {"floats": values}
    if len(distinct) <= 256:
        parts = {"floats": distinct, "places": places.astype(np.uint8)}
    return {name: base64.b64encode(part.tobytes()).decode() for name, part in parts.items()}
