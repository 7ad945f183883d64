"""The reader's words for a chart's columns and values, in its legend, tooltips and CSV."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from grokscope.figures.plot import Plot, encodings

_FREQUENCY = r"\bfreq_(\d+)\b", r"frequency \1"
_UNTITLED = {
    "series": "Line",
    "low": "Low end of the interval",
    "high": "High end of the interval",
    "text": "As written",
}


def renamed(plot: Plot, pattern: str, name: str) -> Plot:
    """Replace a pattern in the names that a chart draws, and in those of its data."""

    def rename(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: rename(one) for key, one in value.items()}
        if isinstance(value, list):
            return [*map(rename, value)]
        return re.sub(pattern, name, value) if isinstance(value, str) else value

    return plot._replace(spec=rename(plot.spec), data=plot.data.replace(pattern, name, regex=True))


def in_words(name: str) -> str:
    """Write "frequency 3" where the JSON says `freq_3`."""
    return re.sub(*_FREQUENCY, name)


def readable(plot: Plot) -> Plot:
    """Put the names that a chart draws in words. Its `data` keep those of the JSON."""
    is_needed = not plot.is_matrix and "freq_" in str(plot.spec)
    return plot._replace(spec=renamed(plot, *_FREQUENCY).spec) if is_needed else plot


def column_titles(plot: Plot) -> dict[str, str]:
    """Return a different heading for each column: the title of its axis or tooltip, if any."""
    given = dict(reversed([*_titles(plot)]))
    titles: dict[str, str] = {}
    for name in () if plot.is_matrix else map(str, plot.data.columns):
        own = name.replace("_", " ")
        own = own if len(own) == 1 else own[0].upper() + own[1:]
        title = given.get(name, _UNTITLED.get(name, own))
        titles[name] = _UNTITLED.get(name, own) if title in titles.values() else title
    return titles


def table(plot: Plot) -> pd.DataFrame:
    """Return a chart's data as its CSV has them. A matrix loses the gaps between its blocks."""
    if plot.is_matrix:
        return plot.data.dropna(how="all").dropna(axis=1, how="all")
    return plot.data.replace(*_FREQUENCY, regex=True).rename(columns=column_titles(plot))


def _titles(plot: Plot) -> Iterator[tuple[str, str]]:
    for channel in encodings(plot.spec):
        if (field := channel.get("field")) and channel.get("title") not in (None, "", field):
            yield field, channel["title"].removesuffix(" (log scale)")
