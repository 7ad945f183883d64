"""From lists of tasks and settings to named runs."""

import itertools
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from grokscope.errors import GrokscopeError
from grokscope.experiment.plan import complete
from grokscope.ranges import MOST, listed
from grokscope.runs.names import safe_name
from grokscope.runs.sweep_folder import Entry
from grokscope.spec import Options, Settings, validate
from grokscope.tasks.base import Task
from grokscope.tasks.registry import settings_types, with_later_defaults

_PLURALS = {"seeds": "seed", "split_seeds": "split_seed", "models": "model"}
_UNNAMED = {"model", "seed", "device", "threads"}


class Cell(NamedTuple):
    """One run of a sweep's grid."""

    entry: Entry
    task: Task
    settings: Options
    """As `train` would take them."""


def expand(
    tasks: Sequence[Task], given: Mapping[str, Any], say: Callable[[str], None] = lambda _: None
) -> list[Cell]:
    """Return a cell for each combination of tasks and settings, leaving out impossible ones."""
    axes = _axes(given)
    if (count := len(tasks) * math.prod(map(len, axes.values()))) > MOST:
        raise GrokscopeError(f"That grid has {count:,} runs. A sweep takes up to {MOST:,}.")
    varied = [name for name, values in axes.items() if len(values) > 1]
    cells, used, impossible = list[Cell](), set[str](), list[GrokscopeError]()
    for task, *values in itertools.product(tasks, *axes.values()):
        settings = _applicable(task, dict(zip(axes, values, strict=True)))
        used |= settings.keys()
        try:
            cells.append(make_cell(task, settings, varied))
        except GrokscopeError as error:
            impossible.append(error)
    if unused := [name for name in axes if name not in used]:
        raise GrokscopeError(
            f"The setting {unused[0]} applies to none of these runs. Leave it out."
        )
    if not cells:
        raise impossible[0]
    if impossible:
        say(f"Leaving out {len(impossible):,} impossible combinations. {impossible[0]}")
    return cells


def assign_names(cells: Iterable[Cell], earlier: Sequence[Entry]) -> list[Cell]:
    """Drop repeated cells and give each a unique name. A run that exists keeps its name."""
    known, names = {_key(entry): entry for entry in earlier}, {e.name.lower() for e in earlier}
    settled = dict[str, Cell]()
    for cell in cells:
        if (key := _key(cell.entry)) not in known:
            choices = (cell.entry.name + f"-{i}" * (i > 1) for i in itertools.count(1))
            name = next(one for one in choices if one.lower() not in names)
            known[key] = cell.entry.model_copy(update={"name": name})
            names.add(name.lower())
        settled.setdefault(key, cell._replace(entry=known[key]))
    return list(settled.values())


def _applicable(task: Task, settings: Options) -> dict[str, Any]:
    """Leave out the settings that are meant for other tasks or models of the sweep."""
    known = Settings.__annotations__ | task.settings_type.__annotations__
    names = {*known, "callback"} - task.ignored(settings)
    return {name: value for name, value in settings.items() if name in names}


def _axes(given: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Validate each setting's values. The seed comes last, so that a cohort's runs adjoin."""
    axes: dict[str, list[Any]] = {}
    for name, values in given.items():
        setting = _PLURALS.get(name, name)
        if values is not None and setting in axes:
            raise GrokscopeError(f"{setting} is given twice, once in the plural. Choose one.")
        if values is not None:
            checked = (validate({setting: one}, *settings_types()) for one in listed(name, values))
            axes[setting] = [value for one in checked for value in one.values()]
    return dict(sorted(axes.items(), key=lambda axis: axis[0] == "seed"))


def make_cell(task: Task, settings: Options, named: Iterable[str]) -> Cell:
    """Complete one run's settings, and name it after those that are in `named`."""
    spec = complete(task, settings)
    name, chosen = task.name, dict(settings)
    words = [
        f"{key}_{_word(chosen[key])}".lower() for key in named if key in chosen.keys() - _UNNAMED
    ]
    stem = safe_name("-".join([safe_name(name) or "group", spec.model, *words]))[:120].lstrip("^-")
    engine = {} if settings.get("engine", "auto") == "auto" else {"engine": settings["engine"]}
    stored = spec.model_dump(exclude={"engine"}) | engine
    return Cell(Entry(name=f"{stem}-{spec.seed}", task=name, settings=stored), task, settings)


def _word(value: Any) -> Any:
    return getattr(value, "__name__", type(value).__name__) if callable(value) else value


def _key(entry: Entry) -> str:
    return json.dumps([entry.task, with_later_defaults(entry.settings)], sort_keys=True)


def cohort_of(entry: Entry) -> str:
    """Return a key that is equal for entries that differ only in their seeds."""
    return _key(
        entry.model_copy(update={"settings": entry.settings | {"seed": 0, "split_seed": 0}})
    )
