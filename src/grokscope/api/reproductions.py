"""The papers' tables and figures."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args, overload

import pandas as pd

from grokscope.api.reported import Formats, Reported, write_page
from grokscope.errors import GrokscopeError
from grokscope.figures.export import check_formats
from grokscope.papers import catalogue
from grokscope.papers.comparison import compare
from grokscope.papers.result import ReproductionAnalysis
from grokscope.papers.stores import AuthorsModels, Size, TrainedModels
from grokscope.report.page import Page
from grokscope.report.progress import SweepDisplay
from grokscope.runs import RunFolder, files
from grokscope.runs.files import PathLike, as_path
from grokscope.spec import PaperModel
from grokscope.versions import versions

_TINY_RUNS = 2


class Reproduction(Reported[ReproductionAnalysis]):
    """The papers' values beside ours, as `reproduce` returns them."""

    def __init__(self, path: Path, page: Page) -> None:
        self.path, self._made = path, page

    @property
    def analysis(self) -> ReproductionAnalysis:
        """Each recipe's claims, and whether ours agree."""
        assert isinstance(self._made.analysis, ReproductionAnalysis)
        return self._made.analysis

    def write_report(self, out: PathLike | None = None, *, figures: Formats = ()) -> Path:
        """Write `report.html` and `analysis.json`, in `path` or in `out`."""
        folder = self.path if out is None else as_path(out)
        RunFolder(folder).check_report_only(folder / "analysis.json")
        report = write_page(self._made, folder, check_formats(figures))
        fields = self.analysis.model_dump() | {"versions": versions()}
        files.write(folder / "analysis.json", json.dumps(fields, indent=1) + "\n")
        return report

    def _page(self) -> Page:
        return self._made

    def __repr__(self) -> str:
        return f"<Reproduction {self.path}: {self.analysis.headline}>"


def recipes() -> pd.DataFrame:
    """What `reproduce` can make, by name: title, runs, and whether final weights suffice."""
    rows = [(one.name, one.title, len(one.runs), not one.needs_curves) for one in catalogue.RECIPES]
    return pd.DataFrame(rows, columns=["name", "title", "runs", "weights_suffice"]).set_index(
        "name"
    )


@overload
def reproduce(*names: str, dry_run: Literal[True], **options: Any) -> pd.DataFrame: ...
@overload
def reproduce(*names: str, dry_run: Literal[False] = False, **options: Any) -> Reproduction: ...
def reproduce(  # type: ignore[misc]  # the overloads do not repeat the options
    *names: str,
    preset: Size | None = None,
    authors: PathLike | None = None,
    out: PathLike | None = None,
    seeds: Any = None,
    groups: str | Sequence[str] | None = None,
    model: PaperModel | None = None,
    train: bool = True,
    workers: int | None = None,
    scheduler: Any = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> Reproduction | pd.DataFrame:
    """Make tables and figures of the papers, and compare them. See docs/reproduction.md.

    Args:
        *names: From `recipes()`, or a paper (the first word of its recipes), or `all`.
        preset: `quick` (the default), `paper`, or `tiny` to see that a recipe works.
        authors: A folder with the authors' models, to use in place of training.
        out: Where runs are kept and shared, and pages go. Default: `reproduction/PRESET`.
        seeds: Of a recipe with many runs on groups, only these. Likewise `groups` and `model`.
        train: If false, use only the runs that are finished.
        workers: As for `sweep`. Likewise `scheduler`, `dry_run` and `quiet`.
    """
    chosen = catalogue.narrow(catalogue.choose(names, preset), seeds, groups, model)
    if preset not in (None, *get_args(Size)):
        raise GrokscopeError(f"The preset is quick, paper or tiny, and not {preset!r}.")
    if authors is not None and (preset or dry_run):
        raise GrokscopeError("The authors' models need no training. Leave out preset and dry_run.")
    if preset == "tiny":
        chosen = [one._replace(runs=one.runs[:_TINY_RUNS]) for one in chosen]
    source = (preset or "quick") if authors is None else "authors"
    root = Path("reproduction", source) if out is None else as_path(out)
    path = root / catalogue.label(chosen)
    RunFolder(path).check_report_only(path / "analysis.json")

    with SweepDisplay(quiet=quiet) as display:
        if authors is not None:
            store: TrainedModels | AuthorsModels = AuthorsModels(as_path(authors))
        else:
            from grokscope.papers import train_missing  # Dask takes a second to import

            store = TrainedModels(root, preset or "quick")
            if dry_run:
                return train_missing.forecast(chosen, store)
            if train:
                train_missing.train(chosen, store, workers, scheduler, display)
        display.say("Comparing with the papers.")
        done = Reproduction(path, compare(chosen, store))
    done.write_report()
    return done
