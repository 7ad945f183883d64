"""A sweep's flags, and what it prints."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypedDict

from cyclopts import Group, Parameter

import grokscope as gs
from grokscope.cli.output import console, plain_table, print_json, print_verdict
from grokscope.ranges import listed
from grokscope.spec import Settings, validate

if TYPE_CHECKING:
    import pandas as pd

    _Lists: TypeAlias = dict[str, list[str]]
else:  # each of train's settings as a list, where a switch alone means true
    _Lists = TypedDict(
        "_Lists",
        {
            name: Annotated[list[str], Parameter(consume_multiple=kind is bool, show=False)]
            for name, kind in Settings.__annotations__.items()
        },
        total=False,
    )

GridFlags: TypeAlias = Annotated[_Lists | None, Parameter(name="*", group=Group("Settings"))]

_COLUMNS = {
    "key_count": ("irreps", ".1f"),
    "list_accuracy": ("sorted", ".2%"),
    "steps": ("steps", ",.0f"),
}


def read_grid(
    config: Mapping[str, Any], tasks: Sequence[str], flags: Mapping[str, list[str] | None]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """The tasks, and the settings by their names in the singular. Flags override the file."""
    grid = {_singular(name): values for name, values in config.items()}
    grid |= {
        _singular(name): values or ["true"] for name, values in flags.items() if values is not None
    }
    named = grid.pop("task", [])
    for name, values in grid.items():  # mistakes are caught before the wait for PyTorch
        validate({name: listed(name, values)[0]}, Settings)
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
    shown = [name for name in _COLUMNS if any(name in one.means for one in analysis.cohorts)]
    table = plain_table("runs", right=["generalised", *(_COLUMNS[name][0] for name in shown)])
    for one in analysis.cohorts:
        count = one.generalised.count
        cells = (
            format(one.means[k].value, _COLUMNS[k][1]) if k in one.means else "-" for k in shown
        )
        table.add_row(one.name, f"{count - len(one.set_apart)} of {count}", *cells)
    print_verdict(analysis, [table] * (len(analysis.cohorts) > 1), report)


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
