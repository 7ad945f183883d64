"""Training the runs that recipes need."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from grokscope.errors import GrokscopeError
from grokscope.papers.recipe import Recipe
from grokscope.papers.request import RunRequest
from grokscope.papers.stores import TrainedModels
from grokscope.runs import files
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.sweeps import forecast as forecasts
from grokscope.sweeps.dispatch import Watcher, check_workers, dispatch, is_finished
from grokscope.sweeps.page import page
from grokscope.sweeps.run_summaries import read_summaries
from grokscope.sweeps.summary import Summary
from grokscope.sweeps.work import SweepOptions


def forecast(recipes: Sequence[Recipe], store: TrainedModels) -> pd.DataFrame:
    tables = [
        forecasts.forecast(options, store.cells(folder, runs))
        for folder, options, runs in _sweeps(recipes, store)
    ]
    if not tables:
        raise GrokscopeError("These recipes have no runs with those seeds, groups and model.")
    return pd.concat(tables).drop_duplicates("path").reset_index(drop=True)


def train(
    recipes: Sequence[Recipe],
    store: TrainedModels,
    workers: int | None,
    scheduler: Any,
    watcher: Watcher,
) -> None:
    check_workers(workers, scheduler)
    sweeps = [*_sweeps(recipes, store)]
    tables = [
        forecasts.forecast(options, left)
        for folder, options, runs in sweeps
        if (left := [one for one in store.cells(folder, runs) if not is_finished(options, one)])
    ]
    if tables:
        watcher.say(forecasts.in_words(pd.concat(tables).drop_duplicates("path"), workers))
    for folder, options, runs in sweeps:
        with files.locked(folder.path):
            dispatch(options, store.cells(folder, runs), workers, scheduler, watcher)
            if tables:
                _write_page(folder)


def _write_page(folder: SweepFolder) -> None:
    """Write the sweep's own page, to which the pages of its runs link."""
    summary = Summary(folder.path.name, read_summaries(folder.path))
    files.write(folder.report, page(summary, folder.path).html())


def _sweeps(
    recipes: Sequence[Recipe], store: TrainedModels
) -> Iterator[tuple[SweepFolder, SweepOptions, list[RunRequest]]]:
    for deep in True, False:  # the other way round, runs would be analysed twice
        runs = (run for recipe in recipes if recipe.deep == deep for run in recipe.runs)
        for folder, held in store.by_sweep(runs):
            yield folder, SweepOptions(folder.path.resolve(), "", deep, False), held
