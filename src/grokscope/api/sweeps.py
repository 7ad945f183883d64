"""Many runs at once."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, overload

import pandas as pd

from grokscope.api.reported import Formats, Reported, write_page
from grokscope.errors import GrokscopeError
from grokscope.figures.export import check_formats
from grokscope.groups import Group
from grokscope.report.page import Page
from grokscope.report.progress import SweepDisplay
from grokscope.runs import RunFolder, files
from grokscope.runs.files import PathLike, as_path
from grokscope.runs.names import safe_name
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.sweeps.grid import assign_names, expand
from grokscope.sweeps.joining import default_folder, keep_earlier_defaults, label_code
from grokscope.sweeps.page import page
from grokscope.sweeps.phases import GAP, check_gap
from grokscope.sweeps.result import SweepAnalysis
from grokscope.sweeps.run_summaries import read_summaries
from grokscope.sweeps.summary import Summary
from grokscope.sweeps.work import SweepOptions
from grokscope.tables.group_specs import GroupSpec
from grokscope.tasks.base import Task
from grokscope.tasks.registry import parse_task


class Sweep(Reported[SweepAnalysis]):
    """Runs and their statistics, as `sweep` and `load_sweep` return them."""

    def __init__(self, path: Path, *, deep: bool = False, phase_gap: int = GAP) -> None:
        self.path = path
        self.summary = Summary(path.resolve().name, read_summaries(path, deep=deep), phase_gap)

    @property
    def analysis(self) -> SweepAnalysis:
        """The statistics across the runs, and what they show."""
        return self.summary.analysis

    @property
    def runs(self) -> pd.DataFrame:
        """One row for each run. `load` opens its `path`."""
        return self.summary.runs.copy()

    @property
    def irreps(self) -> pd.DataFrame:
        """One row for each run and irrep."""
        return self.summary.parts("irrep")

    @property
    def differences(self) -> pd.DataFrame:
        """One row for each change of one setting and each measure, over runs with equal seeds."""
        return self.summary.differences.copy()

    def write_report(self, out: PathLike | None = None, *, figures: Formats = ()) -> Path:
        """Write `report.html` and the tables, in the runs' folder or in `out`."""
        formats = check_formats(figures)
        folder = SweepFolder(self.path if out is None else as_path(out))
        if folder.exists and folder.path.resolve() == self.path.resolve():
            with files.locked(folder.path):
                return self.publish(folder, formats)
        RunFolder(folder.path).check_report_only(*folder.results(self._tables()))
        return self.publish(folder, formats)

    def publish(self, folder: SweepFolder, figures: Formats = ()) -> Path:
        # The page comes first, as it marks the other files as ours.
        write_page(page(self.summary, folder.path), folder.path, figures)
        folder.write_results(self.analysis.model_dump_json(), self._tables())
        return folder.report

    def _tables(self) -> dict[str, pd.DataFrame]:
        parts = {name: self.summary.parts(kind.noun) for name, kind in self.summary.kinds.items()}
        tables = {"runs": self.runs, "irreps": self.irreps} | parts
        return tables | ({"differences": self.differences} if self.summary.paired else {})

    def _page(self) -> Page:
        return page(self.summary)

    def __repr__(self) -> str:
        return f"<Sweep {self.path}: {self.analysis.headline}>"


@overload
def sweep(*tasks: GroupSpec, dry_run: Literal[True], **options: Any) -> pd.DataFrame: ...
@overload
def sweep(*tasks: GroupSpec, dry_run: Literal[False] = False, **options: Any) -> Sweep: ...
def sweep(
    *tasks: GroupSpec,
    out: PathLike | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    deep: bool = False,
    keep_snapshots: bool = False,
    phase_gap: int = GAP,
    dry_run: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Sweep | pd.DataFrame:
    """Train every combination of tasks and settings, and compare the runs. See docs/sweeps.md.

    Repeating a call carries on, and a larger grid extends the sweep.

    Args:
        *tasks: Anything that `train` takes.
        out: The sweep's folder. Default: `sweeps/TASKS`, with a number if that holds another grid.
        workers: Processes to start on this machine. Default: one for each core.
        scheduler: The address of a Dask scheduler, or a Dask client, to use instead.
        deep: Include the slow analyses.
        keep_snapshots: Keep each run's weights across training, and not only the last.
        phase_gap: A run counts as grokking if its test accuracy lags by more than this many steps.
        dry_run: Only list the runs, with estimates of their time and disk.
        quiet: Print nothing. Otherwise progress goes to standard error.
        **settings: `seeds`, and any of `train`'s, each one value or several.
    """
    # Dask takes a second to import.
    from grokscope.sweeps.dispatch import check_workers, dispatch
    from grokscope.sweeps.forecast import forecast

    check_workers(workers, scheduler)
    check_gap(phase_gap)
    parsed = _tasks(tasks)
    names = "-".join(safe_name(task.name) for task in parsed)
    display = SweepDisplay(quiet=quiet)
    grid = expand(parsed, settings, display.say)
    if out is None:
        folder, cells = default_folder(Path("sweeps", names[:100]), grid)
    else:
        folder = SweepFolder(as_path(out))
        cells = keep_earlier_defaults(folder, label_code(folder, grid), display.say)
    options = SweepOptions(folder.path.resolve(), "", deep, keep_snapshots)
    entries = folder.read_entries()
    if dry_run:
        return forecast(options, assign_names(cells, entries))
    with files.locked(folder.path), display:
        if (latest := folder.read_entries()) != entries:  # another command came between
            cells = label_code(folder, cells)
        cells = assign_names(cells, latest)
        dispatch(options, cells, workers, scheduler, display)
        display.say("Comparing the runs.")
        (done := Sweep(folder.path, phase_gap=phase_gap)).publish(folder)
    return done


def load_sweep(path: PathLike, *, deep: bool = False, phase_gap: int = GAP) -> Sweep:
    """Open a sweep, or any folder of runs, ours or the group paper's. Nothing is written."""
    return Sweep(as_path(path), deep=deep, phase_gap=phase_gap)


def _tasks(given: Sequence[GroupSpec]) -> list[Task]:
    """Parse a sweep's tasks. One list of names counts as several, unless they are generators."""
    if len(given) == 1 and isinstance(given[0], list | tuple):
        names = [one for one in given[0] if isinstance(one, str | Group | os.PathLike)]
        if len(names) == len(given[0]) and not all(str(one).startswith("(") for one in names):
            given = names
    if not given:
        raise GrokscopeError('Name at least one task, such as "S5".')
    tasks = [parse_task(task) for task in given]
    tables = {(task.name, task.digest) for task in tasks}
    if len(tables) > len(dict(tables)):
        raise GrokscopeError(
            "Two of these tasks have the same name but different examples. Rename one."
        )
    return tasks
