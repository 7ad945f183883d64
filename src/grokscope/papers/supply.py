"""Training the runs that recipes need."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from grokscope.errors import GrokscopeError
from grokscope.papers.recipe import Recipe, Wanted
from grokscope.papers.shelves import OurShelves
from grokscope.runs import files
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.sweeps import forecast as forecasts
from grokscope.sweeps.dispatch import Watcher, check_workers, dispatch, is_finished
from grokscope.sweeps.work import Order


def forecast(recipes: Sequence[Recipe], shelves: OurShelves) -> pd.DataFrame:
    tables = [
        forecasts.forecast(order, shelves.cells(folder, runs))
        for folder, order, runs in _orders(recipes, shelves)
    ]
    if not tables:
        raise GrokscopeError("These recipes have no runs with those seeds, groups and model.")
    return pd.concat(tables).drop_duplicates("path").reset_index(drop=True)


def train(
    recipes: Sequence[Recipe],
    shelves: OurShelves,
    workers: int | None,
    scheduler: Any,
    watcher: Watcher,
) -> None:
    check_workers(workers, scheduler)
    orders = [*_orders(recipes, shelves)]
    tables = [
        forecasts.forecast(order, left)
        for folder, order, runs in orders
        if (left := [one for one in shelves.cells(folder, runs) if not is_finished(order, one)])
    ]
    if tables:
        watcher.say(forecasts.in_words(pd.concat(tables).drop_duplicates("path"), workers))
    for folder, order, runs in orders:
        with files.locked(folder.path):
            dispatch(order, shelves.cells(folder, runs), workers, scheduler, watcher)


def _orders(
    recipes: Sequence[Recipe], shelves: OurShelves
) -> Iterator[tuple[SweepFolder, Order, list[Wanted]]]:
    for deep in True, False:  # the other way round, runs would be analysed twice
        runs = (run for recipe in recipes if recipe.deep == deep for run in recipe.runs)
        for folder, held in shelves.shelve(runs):
            yield folder, Order(folder.path.resolve(), "", deep, False), held
