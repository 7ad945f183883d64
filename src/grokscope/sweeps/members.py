"""Each run of a sweep, reduced to the rows and curves that the statistics need."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from grokscope.analysis.composition.dynamics import SOLVED, learning_steps
from grokscope.analysis.composition.result import Analysis
from grokscope.analysis.sorting.result import SortingAnalysis
from grokscope.analysis.sorting.verdict import SORTS
from grokscope.errors import GrokscopeError
from grokscope.experiment.imported import Imported
from grokscope.experiment.stored import Experiment
from grokscope.interop.authors import is_authors_folder, read_authors_log, settings_in_our_words
from grokscope.runs import RunFolder
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.training.schedule import snapshot_steps

SEEDS = ("seed", "split_seed")
CLUES = ("logit_similarity", "W_a", "W_b", "W_U", "hidden_ab")
_CURVES = ["train_loss", "test_loss", "train_accuracy", "test_accuracy"]


class Member(NamedTuple):
    settings: Mapping[str, Any]
    row: dict[str, Any]
    irreps: tuple[dict[str, Any], ...] = ()
    history: pd.DataFrame | None = None
    """By step."""
    irrep_history: pd.DataFrame | None = None
    """By step, with columns by clue and irrep."""


def condition(settings: Mapping[str, Any]) -> str:
    """What runs that differ only in their seeds have in common."""
    return json.dumps({k: v for k, v in settings.items() if k not in SEEDS}, sort_keys=True)


def grid_steps(last: int) -> list[int]:
    """Where runs are compared. They are a subset of every run's snapshots, unless those are few."""
    return sorted({*snapshot_steps(last, 48), last})


def read_members(path: Path, *, deep: bool = False) -> list[Member]:
    """Of a sweep, or of any folder of runs, ours or the paper's authors'."""
    sweep = SweepFolder(path)
    if sweep.exists:
        return [
            _ours(sweep.run(one.name), one.settings, sweep.find_failure(one.name), deep)
            for one in sweep.read_entries()
        ]
    if not (members := [*_strangers(path, deep)]):
        raise GrokscopeError(f"{path} is no run or sweep, and no folder of runs.")
    return members


def holds_runs(path: Path) -> bool:
    with suppress(OSError):  # whoever opens it next will say what is wrong
        return not _is_run(path) and (
            SweepFolder(path).exists or any(map(_is_run, path.glob("*/")))
        )
    return False


def _is_run(path: Path) -> bool:
    return RunFolder(path).exists or is_authors_folder(path)


def _strangers(path: Path, deep: bool) -> Iterator[Member]:
    for one in filter(_is_run, sorted(path.glob("*/"))):
        try:
            yield (
                read_authors_run(one, deep=deep)
                if is_authors_folder(one)
                else read_run(RunFolder(one), deep=deep)
            )
        except GrokscopeError as error:
            yield Member({}, _identity(one, {}) | {"status": "failed", "error": str(error)})


def read_run(folder: RunFolder, *, deep: bool) -> Member:
    manifest = folder.find_manifest()
    return _ours(folder, manifest.settings.model_dump() if manifest else {}, None, deep)


def _identity(path: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    task = settings.get("group", settings.get("task"))
    return {"run": path.name, "path": str(path), "task": task} | {
        name: settings.get(name) for name in ("model", *SEEDS)
    }


def _ours(folder: RunFolder, settings: Mapping[str, Any], error: str | None, deep: bool) -> Member:
    row = _identity(folder.path, settings)
    try:
        run = Experiment.find(folder, deep=deep)
    except GrokscopeError as damage:
        run, error = None, error or str(damage)
    if error or not (run and run.is_analysed):
        status = "failed" if error else "unfinished"
        return Member(settings, row | {"status": status, "error": error})
    row |= {"status": "done", "error": None, "steps": run.checkpoint.step}
    history = run.curves.history.set_index("step")[_CURVES]
    if isinstance(run.analysis, Analysis):
        return _of_group(settings, row, run.analysis, history, run.curves.irrep_history)
    if len(scores := run.curves.head_history):
        best = scores.groupby("step")["ordering_score"].max()
        history = history.assign(ordering_score=best).ffill()
    return Member(settings, row | _of_sorter(run.analysis), (), _thinned(history))


def read_authors_run(path: Path, *, deep: bool) -> Member:
    model = Imported(path.name, path, None, None, None, {}, deep=deep)
    settings = settings_in_our_words(model.origin.settings, model.circuit.group)
    row = _identity(path, settings) | {"status": "done", "error": None, "steps": settings["steps"]}
    return _of_group(settings, row, model.analysis, *read_authors_log(path, model.circuit.group))


def _of_group(
    settings: Mapping[str, Any],
    row: dict[str, Any],
    result: Analysis,
    history: pd.DataFrame | None,
    irrep_history: pd.DataFrame | None,
) -> Member:
    learned: dict[str, int | None] = {}
    if irrep_history is not None:
        known = [name for name in result.key_irreps if name in set(irrep_history["irrep"])]
        learned = learning_steps(irrep_history, known)
        clues = [name for name in CLUES if name in irrep_history]
        irrep_history = _thinned(irrep_history.pivot(index="step", columns="irrep", values=clues))
    key = [irrep for irrep in result.irreps if irrep.name in result.key_irreps]
    steps = {name: step for name, step in learned.items() if step is not None}
    key.sort(key=lambda irrep: (steps.get(irrep.name, np.inf), -irrep.logit_similarity))

    def share(*places: str) -> float | None:
        parts = [getattr(irrep.fve, place) for irrep in key for place in places]
        return None if None in parts else sum(parts)

    grokked = None if history is None else history.index[history["test_accuracy"] >= SOLVED]
    row |= {
        "outcome": result.outcome,
        "generalised": result.outcome in ("generalised", "fitted"),
        "explained": result.explained,
        "grok_step": None if grokked is None or grokked.empty else grokked[0],
        "test_accuracy": result.accuracy.test,
        "test_loss": result.loss.test,
        "excluded_loss": result.loss.excluded,
        "restricted_loss": result.loss.restricted,
        "key_irreps": " ".join(irrep.name for irrep in key),
        "key_count": len(key),
        "logit_fve": result.logit_fve,
        **{place: share(place) for place in ("W_a", "W_b", "W_U", "hidden_ab")},
        "hidden": share("hidden_a", "hidden_b", "hidden_ab"),
        **{f"{account.name}_share": account.logit_share for account in result.accounts},
        **{f"{account.name}_loss": account.loss for account in result.accounts},
        "coset_neurons": result.cosets and result.cosets.coset_neurons,
        "lower_bound": result.certificate.lower_bound,
    }
    irreps = tuple(
        {"run": row["run"], "irrep": irrep.name, "dim": irrep.dim}
        | {"key": irrep.name in result.key_irreps, "learned_step": learned.get(irrep.name)}
        | {"logit_similarity": irrep.logit_similarity, **dict(irrep.fve)}
        for irrep in result.irreps[1:]
    )
    return Member(
        settings, row, irreps, None if history is None else _thinned(history), irrep_history
    )


def _of_sorter(result: SortingAnalysis) -> dict[str, Any]:
    table = result.zero_layer
    return {
        "generalised": result.accuracy.list >= SORTS,
        "explained": result.explained,
        "list_accuracy": result.accuracy.list,
        "token_accuracy": result.accuracy.token,
        "teacher_forced": table.accuracy if table else result.accuracy.teacher_forced,
        "optimum": table.optimum if table else None,
        "ordering_score": max((head.ordering_score for head in result.heads), default=None),
        "lower_bound": result.certificate.lower_bound,
    }


def _thinned(curves: pd.DataFrame) -> pd.DataFrame:
    """Many runs are in memory at once."""
    steps = grid_steps(int(curves.index[-1]))
    return curves.astype(np.float32).reindex(steps, method="ffill").bfill()
