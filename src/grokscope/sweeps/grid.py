"""From lists of tasks and settings to named runs."""

import itertools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from grokscope import presets
from grokscope.errors import GrokscopeError
from grokscope.experiment.plan import safe_name
from grokscope.groups import Group
from grokscope.ranges import MOST, listed
from grokscope.runs.sweep_folder import Entry
from grokscope.spec import SORT, Settings, Task, validate

_PLURALS = {"seeds": "seed", "split_seeds": "split_seed", "models": "model"}
_UNNAMED = {"model", "seed", "device", "threads"}


class Cell(NamedTuple):
    entry: Entry
    task: Task
    settings: Settings
    """As `train` would take them."""


def expand(
    tasks: Sequence[Task],
    given: Mapping[str, Any],
    earlier: Sequence[Entry],
    say: Callable[[str], None] = lambda _: None,
) -> list[Cell]:
    """Every possible combination, once. A run that the sweep already has keeps its name."""
    axes = _axes(given)
    if (count := len(tasks) * math.prod(map(len, axes.values()))) > MOST:
        raise GrokscopeError(f"That grid has {count:,} runs. A sweep takes up to {MOST:,}.")
    varied = [name for name, values in axes.items() if len(values) > 1 and name not in _UNNAMED]
    known, names = {_key(entry): entry for entry in earlier}, {e.name.lower() for e in earlier}
    cells, used, impossible = dict[str, Cell](), set[str](), list[GrokscopeError]()
    for task, *values in itertools.product(tasks, *axes.values()):
        settings = presets.applicable(
            task, validate(dict(zip(axes, values, strict=True)), Settings)
        )
        used |= settings.keys()
        try:
            entry = _entry(task, settings, varied)
        except GrokscopeError as error:
            impossible.append(error)
            continue
        if _key(entry) not in known:
            choices = (entry.name + f"-{i}" * (i > 1) for i in itertools.count(1))
            name = next(one for one in choices if one.lower() not in names)
            known[_key(entry)] = entry.model_copy(update={"name": name})
            names.add(name.lower())
        cells.setdefault(_key(entry), Cell(known[_key(entry)], task, settings))
    if unused := [name for name in axes if name not in used]:
        raise GrokscopeError(
            f"The setting {unused[0]} applies to none of these runs. Leave it out."
        )
    if not cells:
        raise impossible[0]
    if impossible:
        say(f"Leaving out {len(impossible):,} impossible combinations. {impossible[0]}")
    return list(cells.values())


def _axes(given: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The seed comes last, so that the runs of one setting are neighbours."""
    axes: dict[str, list[Any]] = {}
    for name, values in given.items():
        setting = _PLURALS.get(name, name)
        if values is not None and setting in axes:
            raise GrokscopeError(f"{setting} is given twice, once in the plural. Choose one.")
        if values is not None:
            checked = (validate({setting: one}, Settings) for one in listed(name, values))
            axes[setting] = [value for one in checked for value in one.values()]
    return dict(sorted(axes.items(), key=lambda axis: axis[0] == "seed"))


def _entry(task: Task, settings: Settings, varied: Sequence[str]) -> Entry:
    spec = presets.complete(task, settings, "fused")
    name, chosen = task.name if isinstance(task, Group) else SORT, dict(settings)
    words = [f"{key}_{chosen[key]}".lower() for key in varied if key in chosen]
    engine = {} if settings.get("engine", "auto") == "auto" else {"engine": settings["engine"]}
    return Entry(
        name=safe_name("-".join([safe_name(name) or "group", spec.model, *words]))[:120].lstrip(
            "^-"
        )
        + f"-{spec.seed}",
        task=name,
        settings=spec.model_dump(exclude={"engine"}) | engine,
    )


def _key(entry: Entry) -> str:
    return json.dumps(
        [entry.task, {k: v for k, v in entry.settings.items() if v is not None}], sort_keys=True
    )
