"""A sweep's grid, and what it prints."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import grokscope as gs
from grokscope.cli.output import console, print_json, print_verdict
from grokscope.figures.terminal import plain_table
from grokscope.ranges import listed
from grokscope.spec import validate
from grokscope.tasks.registry import settings_types

if TYPE_CHECKING:
    import pandas as pd


def read_grid(
    config: Mapping[str, Any], tasks: Sequence[str], flags: Mapping[str, list[str] | None]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """Merge a config file and the flags, which override it, into tasks and lists of settings."""
    grid = {_singular(name): values for name, values in config.items()}
    grid |= {
        _singular(name): values or ["true"] for name, values in flags.items() if values is not None
    }
    named = grid.pop("task", [])
    for name, values in grid.items():  # mistakes are caught before the wait for PyTorch
        validate({name: listed(name, values)[0]}, *settings_types())
    return tasks or (named if isinstance(named, list) else [named]), grid


def _singular(name: str) -> str:
    return name[:-1] if name in ("tasks", "seeds", "split_seeds", "models") else name


def print_sweep(sweep: "gs.Sweep", report: Path | None, *, as_json: bool) -> None:
    analysis = sweep.analysis
    if as_json:
        print_json(
            analysis.model_dump() | {"path": str(sweep.path), "report": report and str(report)}
        )
        return
    from grokscope.sweeps.terminal import tables  # it needs PyTorch

    print_verdict(analysis, tables(sweep.summary), report)


def print_forecast(runs: "pd.DataFrame", workers: int | None, *, as_json: bool) -> None:
    from grokscope.sweeps.forecast import duration, in_words  # they need PyTorch

    if as_json:
        totals = {"seconds": duration(runs, workers)[0], "megabytes": runs["megabytes"].sum()}
        print_json({"runs": runs.to_dict("records")} | totals)
        return
    table = plain_table("run", "status", right=["steps", "time", "MB"])
    for run in runs.to_dict("records"):
        steps = f"{'≤ ' * run['stops_early']}{run['steps']:,}"
        time = str(timedelta(seconds=round(run["seconds"])))
        table.add_row(run["run"], run["status"], steps, time, f"{run['megabytes']:.1f}")
    console().print(table, "", in_words(runs, workers), sep="\n")
