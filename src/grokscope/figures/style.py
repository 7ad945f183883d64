"""How all charts look."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

# Okabe and Ito's palette, which suits colour-blind readers, without its faint yellow.
PALETTE = ["#E69F00", "#0072B2", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000"]
_, BLUE, GREEN, _, RED, _, BLACK = PALETTE
GREY, SOFT = "#b4b8bf", "#5b626d"

_MORE_COLOURS = ["#8C6BD8", "#999933", "#E7298A", "#9C6644", "#66C000"]

_PATTERNS = {
    "circle": (1, 0),
    "square": (6, 3),
    "triangle-up": (2, 2),
    "diamond": (8, 3, 2, 3),
    "cross": (12, 3),
    "triangle-down": (2, 5),
    "triangle-left": (8, 2, 2, 2, 2, 2),
    "triangle-right": (5, 6),
}

THEME: dict[str, Any] = {
    "font": "system-ui, sans-serif",
    "mark": {"aria": False},  # a label on each of thousands of marks only slows the page
    "view": {"stroke": None},
    "line": {"strokeWidth": 2},
    "point": {"size": 40},
    "title": {"anchor": "start", "fontSize": 12, "fontWeight": "normal"},
    "axis": {
        "gridColor": "#eceef1",
        "domainColor": "#9aa0a8",
        "tickColor": "#9aa0a8",
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "labelSeparation": 5,
    },
    "axisQuantitative": {"labelOverlap": True},
    "legend": {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal", "offset": 8},
    "style": {"name": {"fontSize": 14}, "text": {"fontSize": 11}},
}

PAPER_WIDTHS = {"column": 234, "page": 486}
"""In points: 3.25 and 6.75 inches, as in a two-column paper."""

PAPER_THEME: dict[str, Any] = THEME | {
    "font": "sans-serif",  # the converter brings this font along
    "padding": 2,
    "line": {"strokeWidth": 1.25},
    "point": {"size": 18},
    "title": THEME["title"] | {"fontSize": 9},
    "axis": THEME["axis"] | {"labelFontSize": 8, "titleFontSize": 9, "tickSize": 3},
    "legend": THEME["legend"] | {"labelFontSize": 8, "titleFontSize": 8, "columnPadding": 6},
    "style": {"name": {"fontSize": 9}, "text": {"fontSize": 7}},
}
"""For saved figures, whose unit is the point."""


class Style(NamedTuple):
    colour: str
    dash: tuple[int, ...] = (1, 0)
    shape: str = "circle"


Styles: TypeAlias = Mapping[str, Style]


def styles(names: Iterable[str]) -> Styles:
    """Give each name a style of its own: twelve colours, crossed with eight dashes or shapes.

    After the first seven the dash or shape changes too, as the other colours are harder to tell.
    """
    colours, patterns = [*PALETTE, *_MORE_COLOURS], [*_PATTERNS.items()]

    def style(place: int) -> Style:
        shape, dash = patterns[place // len(PALETTE) % len(patterns)]
        return Style(colours[place % len(colours)], dash, shape)

    return {name: style(place) for place, name in enumerate(names)}


def scale(styles: Styles, part: str) -> dict[str, Any]:
    """Return the Vega-Lite scale from names to one field of their styles."""
    return {"domain": list(styles), "range": [getattr(one, part) for one in styles.values()]}
