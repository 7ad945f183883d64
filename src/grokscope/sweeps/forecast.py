"""What a sweep would cost, from a few steps of each of its settings."""

import time
from collections.abc import Sequence
from datetime import timedelta

import pandas as pd

from grokscope.experiment.plan import Plan
from grokscope.experiment.run import initial_checkpoint
from grokscope.sweeps.dispatch import is_finished
from grokscope.sweeps.grid import Cell
from grokscope.sweeps.run_summaries import cohort_key
from grokscope.sweeps.work import SweepOptions
from grokscope.training.engine import make_engine
from grokscope.training.hardware import check_memory, torch_threads
from grokscope.training.loop import FOLDER_BYTES
from grokscope.training.machine import usable_cores
from grokscope.training.schedule import snapshot_steps

_SECONDS = 0.05  # to time each setting for


def forecast(options: SweepOptions, cells: Sequence[Cell]) -> pd.DataFrame:
    """By run, its status, seconds of training on one worker, and megabytes. Nothing is written."""
    costs, rows = dict[str, tuple[float, float]](), []
    for cell in cells:
        settings, folder = cell.entry.settings, options.plan(cell).folder
        if (key := cohort_key(settings)) not in costs:
            costs[key] = _cost(options.plan(cell), options.keep_snapshots)
        pace, size = costs[key]
        left = 0 if is_finished(options, cell) else max(settings["steps"] - folder.latest_step, 1)
        rows.append(
            {"run": cell.entry.name, "path": str(folder.path), "seed": settings["seed"]}
            | {"status": "planned" if left else "done", "steps": settings["steps"]}
            | {"stops_early": settings["stops_early"], "seconds": pace * left, "megabytes": size}
        )
    return pd.DataFrame(rows)


def duration(runs: pd.DataFrame, workers: int | None) -> tuple[float, int]:
    """The seconds that all take, and the workers that have anything to do."""
    workers = max(1, min(workers or usable_cores(), int((runs["status"] == "planned").sum())))
    return max(runs["seconds"].sum() / workers, runs["seconds"].max()), workers


def in_words(runs: pd.DataFrame, workers: int | None) -> str:
    (seconds, workers), left = duration(runs, workers), (runs["status"] == "planned").sum()
    limit = "at most" if runs["stops_early"].any() else "about"
    size = runs["megabytes"].sum()
    return (
        f"Runs left: {left:,}. Training takes {limit} {timedelta(seconds=round(seconds))} on "
        f"{workers} worker{'s' * (workers > 1)}, and leaves about {size:,.0f} MB."
    )


def _cost(plan: Plan, keep_snapshots: bool) -> tuple[float, float]:
    setup, spec = plan.setup, plan.setup.spec
    check_memory(spec, setup.data, plan.hardware.threads)
    start, steps = initial_checkpoint(setup), 0
    with torch_threads(plan.hardware.threads):
        engine = make_engine(spec, setup.data, start, plan.hardware)
        engine.advance(1)
        began = time.perf_counter()
        while (seconds := time.perf_counter() - began) < _SECONDS:
            engine.advance(steps + 1)
            steps += steps + 1
    weights = sum(w.nbytes for w in start.weights.values())
    snapshots = len(snapshot_steps(spec.steps, FOLDER_BYTES // weights - 6))
    records = sum(array.nbytes for array in setup.arrays().values()) + 100_000
    return seconds / steps, (weights * (6 + snapshots if keep_snapshots else 3) + records) / 1e6
