"""Each run of a sweep, reduced to the rows and curves that the statistics need."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from grokscope.analyses.sweep_row import SweepColumns
from grokscope.errors import GrokscopeError
from grokscope.experiment.analysed import AnalysedModel
from grokscope.experiment.imported import import_model, is_foreign_run
from grokscope.experiment.stored import StoredRun, read_spec
from grokscope.runs import RunFolder
from grokscope.runs.sweep_folder import Entry, SweepFolder
from grokscope.spec import Options
from grokscope.sweeps.phases import first_steps
from grokscope.tasks.registry import with_later_defaults
from grokscope.training.schedule import snapshot_steps

SEEDS = ("seed", "split_seed")


class RunSummary(NamedTuple):
    settings: Mapping[str, Any]
    row: dict[str, Any]
    parts: tuple[dict[str, Any], ...] = ()
    history: pd.DataFrame | None = None
    """By step."""
    part_history: pd.DataFrame | None = None
    """By step, with a column for each measure and part."""
    columns: SweepColumns = SweepColumns({})
    digest: str | None = None
    """The task's `digest`, if the run is done."""


def cohort_key(settings: Mapping[str, Any]) -> str:
    """Return a key that is equal for runs that differ only in their seeds."""
    return json.dumps({k: v for k, v in settings.items() if k not in SEEDS}, sort_keys=True)


def grid_steps(last: int) -> list[int]:
    """Return the steps at which runs are compared. A run with enough snapshots has them all."""
    return sorted({*snapshot_steps(last, 48), last})


def read_summaries(path: Path, *, deep: bool = False) -> list[RunSummary]:
    """Summarise the runs of a sweep, or of any folder of runs, ours or the paper's authors'."""
    sweep = SweepFolder(path)
    if sweep.exists:
        summaries = [_read_entry(sweep, entry, deep) for entry in sweep.read_entries()]
    elif not (summaries := [*_read_subfolders(path, deep)]):
        raise GrokscopeError(f"{path} is no run or sweep, and no folder of runs.")
    return _separate_tables(summaries)


def _read_entry(sweep: SweepFolder, entry: Entry, deep: bool) -> RunSummary:
    settings, error = with_later_defaults(entry.settings), sweep.find_failure(entry.name)
    return _summarise_folder(sweep.run(entry.name), entry.task, settings, error, deep)


def _separate_tables(summaries: list[RunSummary]) -> list[RunSummary]:
    """Add the digest to a name that stands for several tables, so that they are not pooled."""
    tables = {(one.row["task"], one.digest) for one in summaries if one.digest}
    counts = Counter(task for task, _ in tables)

    def renamed(one: RunSummary) -> RunSummary:
        if not one.digest or counts[one.row["task"]] == 1:
            return one
        row = one.row | {"task": f"{one.row['task']} ({one.digest[:6]})"}
        return one._replace(row=row, settings={**one.settings, "digest": one.digest})

    return [*map(renamed, summaries)]


def holds_runs(path: Path) -> bool:
    with suppress(OSError):  # whoever opens it next will say what is wrong
        return not _is_run(path) and (
            SweepFolder(path).exists or any(map(_is_run, path.glob("*/")))
        )
    return False


def _is_run(path: Path) -> bool:
    return RunFolder(path).exists or is_foreign_run(path)


def _read_subfolders(path: Path, deep: bool) -> Iterator[RunSummary]:
    for one in filter(_is_run, sorted(path.glob("*/"))):
        try:
            yield (
                read_foreign_run(one, deep=deep)
                if is_foreign_run(one)
                else read_run(RunFolder(one), deep=deep)
            )
        except GrokscopeError as error:
            yield RunSummary(
                {}, _identity(one, None, {}) | {"status": "failed", "error": str(error)}
            )


def read_run(folder: RunFolder, *, deep: bool) -> RunSummary:
    spec = read_spec(folder)
    name, settings = (spec.task_name, spec.model_dump()) if spec else (None, {})
    return _summarise_folder(folder, name, settings, None, deep)


def read_foreign_run(path: Path, *, deep: bool) -> RunSummary:
    model = import_model(path, {}, deep=deep)
    settings = model.match.folder.settings if model.match.folder else {}
    return _summarise(
        model, _identity(path, model.task.name, settings), settings, settings["steps"]
    )


def _identity(path: Path, task: str | None, settings: Options) -> dict[str, Any]:
    named = {name: settings.get(name) for name in ("model", *SEEDS)}
    return {"run": path.name, "path": str(path), "task": task, **named}


def _summarise_folder(
    folder: RunFolder, task: str | None, settings: Options, error: str | None, deep: bool
) -> RunSummary:
    row = _identity(folder.path, task, settings)
    try:
        if run := StoredRun.find(folder, deep=deep):
            run.log_problems()
        if run and run.is_analysed and not error:
            return _summarise(run, row, settings, run.checkpoint.step)
    except GrokscopeError as problem:
        error = error or str(problem)
    status = "failed" if error else "unfinished"
    return RunSummary(settings, row | {"status": status, "error": error})


def _summarise(
    model: AnalysedModel, identity: dict[str, Any], settings: Options, steps: int | None
) -> RunSummary:
    row, columns = model.assembler.sweep_row(model.analysis, model.tables)
    values, history, parts, part_history = row
    values = {**values} | first_steps(values, history)
    return RunSummary(
        settings,
        identity | {"status": "done", "error": None, "steps": steps} | values,
        tuple({"run": identity["run"]} | part for part in parts),
        None if history is None else _thinned(history),
        None if part_history is None else _thinned(part_history),
        columns,
        model.task.digest,
    )


def _thinned(curves: pd.DataFrame) -> pd.DataFrame:
    """Keep only the steps of the grid, as many runs are in memory at once."""
    steps = grid_steps(int(curves.index[-1]))
    return curves.astype(np.float32).reindex(steps, method="ffill").bfill()
