"""A chart with its caption."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import altair as alt


class Figure(NamedTuple):
    chart: alt.Chart | alt.LayerChart
    caption: str
    """How to read it."""


Figures: TypeAlias = Iterator[Figure]
Sections: TypeAlias = dict[str, list[Figure]]
