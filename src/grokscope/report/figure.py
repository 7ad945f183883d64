"""Charts as values: to show, to restyle, and to save."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import altair as alt
import pandas as pd

from grokscope.errors import GrokscopeError
from grokscope.report import export
from grokscope.runs import files
from grokscope.runs.files import PathLike, as_path, safe_name

Chart: TypeAlias = alt.Chart | alt.LayerChart

_INDEX = "figures.json"


class Plot(NamedTuple):
    chart: Chart
    data: pd.DataFrame
    zoom: Sequence[Literal["x", "y"]] = ("x", "y")
    """The axes that a page lets its reader zoom."""


@dataclass(frozen=True, eq=False)
class Figure:
    """One chart of a report. It shows itself in a notebook."""

    name: str
    _plot: Plot = field(repr=False)
    caption: str
    """How to read it."""
    _record: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def chart(self) -> Chart:
        """An Altair chart with its data inside and no theme, so that it can be combined."""
        return self._plot.chart.copy()

    @property
    def data(self) -> pd.DataFrame:
        """The values that are drawn, unrounded."""
        return self._plot.data.copy()

    def save(self, path: PathLike) -> Path:
        """Write a .pdf, .svg or .png picture, the .csv data, or the .json of Vega-Lite."""
        path = as_path(path)
        (format,) = export.check_formats([path.suffix])
        files.write(path, self._encode(format))
        return path

    def _encode(self, format: str) -> bytes:
        if format == "csv":
            return files.spreadsheet(self._plot.data).encode("utf-8-sig")
        return export.encode(self._plot.chart, format, {"caption": self.caption, **self._record})

    def _repr_svg_(self) -> str:
        return self._encode("svg").decode()


class Figures(Mapping[str, Figure]):
    """All the charts of a report, by name."""

    def __init__(self, figures: Iterable[Figure], record: Mapping[str, Any]) -> None:
        self._figures = {one.name: replace(one, _record=record) for one in figures}
        self._record = record

    def __getitem__(self, name: str) -> Figure:
        if name not in self._figures:
            raise KeyError(f"There is no figure {name!r}. There are: {', '.join(self)}.")
        return self._figures[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._figures)

    def __len__(self) -> int:
        return len(self._figures)

    def save(self, folder: PathLike, formats: str | Sequence[str] = "pdf") -> list[Path]:
        """Write each figure in each format, and their captions and settings in `figures.json`."""
        folder, chosen = as_path(folder), export.check_formats(formats)
        paths = {
            folder / f"{safe_name(name)}.{format}": figure
            for name, figure in self.items()
            for format in chosen
        }
        with files.reading(folder):
            taken = [path for path in (folder / _INDEX, *paths) if path.exists()]
            if taken and not _is_ours(folder / _INDEX):
                raise GrokscopeError(
                    f"{taken[0]} belongs to something else. Choose another folder."
                )
        captions = {name: figure.caption for name, figure in self.items()}
        index = {"generator": "grokscope", "captions": captions, **self._record}
        files.write(folder / _INDEX, json.dumps(index, indent=2) + "\n")
        return [figure.save(path) for path, figure in paths.items()]

    def __repr__(self) -> str:
        return f"<Figures: {', '.join(self)}>"


def _is_ours(index: Path) -> bool:
    return index.is_file() and b'"generator": "grokscope"' in index.read_bytes()
