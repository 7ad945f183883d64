"""Each run of a sweep, reduced to the rows and curves that the statistics need."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from grokscope.errors import GrokscopeError
from grokscope.experiment.analysed import AnalysedModel
from grokscope.experiment.imported import import_model
from grokscope.experiment.stored import StoredRun, read_spec
from grokscope.runs import RunFolder
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.spec import Options
from grokscope.tasks.registry import is_foreign_run
from grokscope.tasks.sweep_row import SweepColumns
from grokscope.training.schedule import snapshot_steps

SEEDS = ("seed", "split_seed")


class RunSummary(NamedTuple):
    settings: Mapping[str, Any]
    row: dict[str, Any]
    irreps: tuple[dict[str, Any], ...] = ()
    history: pd.DataFrame | None = None
    """By step."""
    irrep_history: pd.DataFrame | None = None
    """By step, with a column for each measure and irrep."""
    columns: SweepColumns = SweepColumns({}, "")


def cohort_key(settings: Mapping[str, Any]) -> str:
    """What runs that differ only in their seeds have in common."""
    return json.dumps({k: v for k, v in settings.items() if k not in SEEDS}, sort_keys=True)


def grid_steps(last: int) -> list[int]:
    """Where runs are compared. They are a subset of every run's snapshots, unless those are few."""
    return sorted({*snapshot_steps(last, 48), last})


def read_summaries(path: Path, *, deep: bool = False) -> list[RunSummary]:
    """Of a sweep, or of any folder of runs, ours or the paper's authors'."""
    sweep = SweepFolder(path)
    if sweep.exists:
        return [
            _summarise_folder(
                sweep.run(one.name), one.task, one.settings, sweep.find_failure(one.name), deep
            )
            for one in sweep.read_entries()
        ]
    if not (members := [*_read_subfolders(path, deep)]):
        raise GrokscopeError(f"{path} is no run or sweep, and no folder of runs.")
    return members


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
        run = StoredRun.find(folder, deep=deep)
    except GrokscopeError as damage:
        run, error = None, error or str(damage)
    if error or not (run and run.is_analysed):
        status = "failed" if error else "unfinished"
        return RunSummary(settings, row | {"status": status, "error": error})
    return _summarise(run, row, settings, run.checkpoint.step)


def _summarise(
    model: AnalysedModel, identity: dict[str, Any], settings: Options, steps: int | None
) -> RunSummary:
    values, history, irreps, irrep_history = model.analyser.sweep_row(model.analysis, model.tables)
    return RunSummary(
        settings,
        identity | {"status": "done", "error": None, "steps": steps} | values,
        tuple({"run": identity["run"]} | irrep for irrep in irreps),
        None if history is None else _thinned(history),
        None if irrep_history is None else _thinned(irrep_history),
        model.analyser.sweep_columns,
    )


def _thinned(curves: pd.DataFrame) -> pd.DataFrame:
    """Many runs are in memory at once."""
    steps = grid_steps(int(curves.index[-1]))
    return curves.astype(np.float32).reindex(steps, method="ffill").bfill()
