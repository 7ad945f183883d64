"""The pruned circuit as a graph, with the input at the bottom and the output at the top."""

from collections.abc import Sequence

import pandas as pd

from grokscope.analyses.paths.graph import Stage
from grokscope.analyses.paths.result import Paths
from grokscope.figures.figure import Figure
from grokscope.figures.plot import Plot, category, inline, number
from grokscope.figures.style import BLACK, BLUE, GREEN, GREY, RED, SOFT

_ROLES = {  # the colour, the dashes, and where along its reader's lower side an edge ends
    "query": (BLUE, [6, 3], -1),
    "key": (RED, [2, 2], 0),
    "value": (GREEN, [1, 0], 1),
    "input": (SOFT, [1, 0], 0),
}
_CAPTION = (
    "Each line is a connection that was kept: the part above reads what the part below wrote. "
    "A path is a chain of such lines, or a pair of chains that meet at a query and a key. "
    "A head compares its query with each position's key, and passes on the value of those that "
    "match. Any pale part is not needed."
)
_ROW, _BOX = 70, 22  # pixels


def circuit_figure(stages: Sequence[Stage], paths: Paths) -> Figure:
    rows = [stages[0].sources, *(stage.parts for stage in stages)]
    at = {x: ((i + 0.5) / len(row), y) for y, row in enumerate(rows) for i, x in enumerate(row)}
    half = min(0.1, 0.45 / max(map(len, rows)))
    edges = pd.DataFrame(
        [(x, part, role) for part, one in paths.reads.items() for role in one for x in one[role]],
        columns=["source", "target", "role"],
    )
    heads = len(stages[0].parts)
    points = [
        (index, order, role, f"{source} to {target}", *point)
        for index, (source, target, role) in enumerate(edges.to_numpy().tolist())
        for order, point in enumerate(
            _curve(at[source], at[target], _ROLES[role][2] * half / 2, heads)
        )
    ]
    used = {*edges["source"], *edges["target"]}
    nodes = pd.DataFrame(
        [(name, x, y, x - half, x + half, int(name in used)) for name, (x, y) in at.items()],
        columns=["name", "x", "y", "left", "right", "used"],
    )
    x = number("x", scale={"domain": [0, 1]}, axis=None)
    y = number("y", scale={"domain": [-0.3, len(rows) - 0.7], "nice": False}, axis=None)
    roles = [role for role in _ROLES if role in {*edges["role"]}]
    colour, dash = (
        category("role", "Read as", scale={"domain": roles, "range": [_ROLES[r][i] for r in roles]})
        for i in range(2)
    )
    lines = {
        "data": inline(pd.DataFrame(points, columns=["edge", "order", "role", "name", "x", "y"])),
        "mark": {"type": "line", "interpolate": "basis"},
        "encoding": {"x": x, "y": y, "color": colour, "strokeDash": dash}
        | {
            "detail": category("edge"),
            "order": number("order"),
            "tooltip": [category("name", "Connection")],
        },
    }
    ink = {"condition": {"test": "datum.used", "value": BLACK}, "value": GREY}
    boxes = {
        "mark": {"type": "rect", "height": _BOX, "fill": "white", "cornerRadius": 4},
        "encoding": {"x": x | {"field": "left"}, "x2": {"field": "right"}, "y": y, "stroke": ink},
    }
    names = {"mark": "text", "encoding": {"x": x, "y": y, "text": category("name"), "fill": ink}}
    listed = "; ".join(f"{a} to the {role} of {b}" for a, b, role in edges.to_numpy().tolist())
    spec = {
        "description": f"Graph of the connections that were kept: {listed}.",
        "data": inline(nodes),
        "width": max(400, 70 * max(map(len, rows))),
        "height": _ROW * (len(rows) - 0.4),
        "layer": [lines, boxes, names],
    }
    return Figure("paths", Plot(spec, edges, ()), _CAPTION)


def _curve(
    start: tuple[float, int], end: tuple[float, int], shift: float, heads: int
) -> list[tuple[float, float]]:
    """An edge that skips rows passes beside a single head, or between two of several."""
    (x0, y0), (x1, y1), side = start, end, _BOX / _ROW / 2
    middle, heights = (x0 + x1) / 2, [y0 + 0.5]
    if y1 - y0 > 1:
        bend = min(0.4, 0.05 + 0.07 * (y1 - y0)) * (1 if middle > 0.5 else -1)
        middle = middle + bend + shift if heads == 1 else round(middle * heads) / heads
        heights = [y0 + 0.5, (y0 + y1) / 2, y1 - 0.5]
    lift = [(min(max(middle, 0), 1), y) for y in heights]
    return [(x0, y0 + side), *lift, (x1 + shift, y1 - side)]
