"""What a sweep would cost, from a few steps of each of its settings."""

from collections.abc import Sequence
from datetime import timedelta

import pandas as pd

from grokscope.experiment.plan import Plan, initial_checkpoint
from grokscope.experiment.stored import planned_snapshots
from grokscope.experiment.timing import seconds_per_step
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.sweeps.dispatch import is_finished
from grokscope.sweeps.entries import check_tasks
from grokscope.sweeps.grid import Cell
from grokscope.sweeps.run_summaries import cohort_key
from grokscope.sweeps.work import SweepOptions
from grokscope.training.machine import usable_cores


def forecast(options: SweepOptions, cells: Sequence[Cell]) -> pd.DataFrame:
    """List each run's status, seconds of training and megabytes. Nothing is written."""
    check_tasks(SweepFolder(options.path), cells)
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
    """Return the seconds that the whole sweep takes, and the number of busy workers."""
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
    """Return a run's seconds per step and its megabytes on disk."""
    setup, spec, pace = plan.setup, plan.setup.spec, seconds_per_step(plan, plan.hardware)
    weights = initial_checkpoint(setup).weights
    copies = 6 + len(planned_snapshots(setup, spec.steps, weights)) if keep_snapshots else 3
    records = sum(array.nbytes for array in setup.arrays().values()) + 100_000
    return pace, (copies * sum(w.nbytes for w in weights.values()) + records) / 1e6
