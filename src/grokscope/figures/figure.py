"""Charts as values: to show, to restyle, and to save."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from grokscope.errors import GrokscopeError
from grokscope.figures import export, labels
from grokscope.figures.plot import Plot, Spec, StepAxis, Width, for_paper
from grokscope.runs import files
from grokscope.runs.files import PathLike, as_path, safe_name

if TYPE_CHECKING:
    import altair as alt

_INDEX = "figures.json"


@dataclass(frozen=True, eq=False)
class Figure:
    """One chart of a report. It shows itself in a notebook."""

    name: str
    plot: Plot = field(repr=False)
    caption: str
    """How to read it."""
    frames: Mapping[int, "Figure"] = field(default_factory=dict, repr=False, kw_only=True)
    """The same chart at some steps of training, if the page's slider moves it."""
    _record: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "plot", labels.readable(self.plot))

    @property
    def chart(self) -> "alt.Chart | alt.LayerChart":
        """An Altair chart with its data inside and no theme, so that it can be combined."""
        import altair as alt  # it is slow to import, and a page does not need it

        kind = alt.LayerChart if "layer" in self.plot.spec else alt.Chart
        return kind.from_dict(json.loads(json.dumps(self.plot.spec)), validate=False)

    @property
    def data(self) -> pd.DataFrame:
        """The values that are drawn, unrounded."""
        return self.plot.data.copy()

    def save(self, path: PathLike, *, width: Width | None = None, steps: StepAxis = "log") -> Path:
        """Write a .pdf, .svg or .png picture, the .csv data, or the .json of Vega-Lite.

        A picture is as wide as a paper's `"column"` or `"page"`; by default, the one that suits it.
        `steps` makes an axis of training steps `"log"` or `"linear"`.
        """
        path = as_path(path)
        export.check_formats([path.suffix])
        _write({path: self}, width, steps)
        return path

    def for_paper(self, width: Width | None, steps: StepAxis) -> Spec:
        record = {"caption": self.caption, **self._record}
        return for_paper(self.plot.spec, width, steps) | {"usermeta": record}

    def _repr_svg_(self) -> str:
        return export.draw([(self.for_paper("page", "log"), "svg")])[0].decode()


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

    def save(
        self,
        folder: PathLike,
        formats: str | Sequence[str] = "pdf",
        *,
        width: Width | None = None,
        steps: StepAxis = "log",
    ) -> list[Path]:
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
        _write(paths, width, steps)
        return list(paths)

    def __repr__(self) -> str:
        return f"<Figures: {', '.join(self)}>"


def _write(figures: Mapping[Path, Figure], width: Width | None, steps: StepAxis) -> None:
    """Write the data files first, as only the pictures need the converter, which may fail."""
    pictures = {}
    for path, figure in figures.items():
        spec, format = figure.for_paper(width, steps), path.suffix[1:].lower()
        if format == "csv":
            files.write(path, files.spreadsheet(labels.table(figure.plot)).encode("utf-8-sig"))
        elif format == "json":
            files.write(path, json.dumps(spec))
        else:
            pictures[path] = spec, format
    for path, content in zip(pictures, export.draw(list(pictures.values())), strict=True):
        files.write(path, content)


def _is_ours(index: Path) -> bool:
    return index.is_file() and b'"generator": "grokscope"' in index.read_bytes()
