"""The settings that a sweep varies, with a short label for each of their values."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from grokscope.sweeps.run_summaries import SEEDS, RunSummary

Point: TypeAlias = Mapping[str, Any]
"""A run's settings without its seeds, in which a user's own parts have short names."""

_OWN_PARTS = ("model", "optimizer", "loss")
# Each of these brings its own defaults for other settings.
_CHOICES = ("task", "model", "preset", "optimizer", "loss")
# The defaults of these follow from other settings.
_DERIVED = ("batch_size", "stops_early")
_MOST_WORDS, _LONGEST_NAME = 2, 40


def points(members: Sequence[RunSummary]) -> dict[str, Point]:
    """Return the point of each run whose settings are known, by the run's name."""
    known = [one for one in members if one.settings]
    names = {
        part: short_names(text for one in known if (text := one.settings.get(f"own_{part}")))
        for part in _OWN_PARTS
    }
    found: dict[str, Mapping[str, Any]] = {}
    for one in known:
        point = {name: value for name, value in one.settings.items() if name not in SEEDS}
        for part in _OWN_PARTS:
            if description := point.pop(f"own_{part}", None):
                point[part] = names[part][description]
        found[one.row["run"]] = point | {"task": one.row["task"]}
    return found


def find_axes(points: Iterable[Point]) -> list[str]:
    """Name the settings that vary, apart from those that only follow a preset, model or task."""
    points = list(points)
    names = dict.fromkeys(name for point in points for name in point)

    def count(settings: Sequence[str]) -> int:
        return len({tuple(str(point.get(name)) for name in settings) for point in points})

    def adding_to(chosen: Sequence[str], candidates: Sequence[str]) -> list[str]:
        kept = list(chosen)
        for name in candidates:
            if count([*kept, name]) > count(kept):
                kept.append(name)
        return kept

    choices = adding_to([], _CHOICES)
    others = [
        name for name in names if name not in _DERIVED and count([*choices, name]) > count(choices)
    ]
    return adding_to([*choices, *others], _DERIVED)


def levels(points: Iterable[Point], axis: str) -> list[Any]:
    """Return a setting's values: numbers in increasing order, and then others as they come."""
    values = {label(point.get(axis)): point.get(axis) for point in points}.values()
    return sorted(values, key=lambda value: (0, value) if is_number(value) else (1, 0))


def label(value: Any) -> str:
    return "unset" if value is None else str(value)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def short_names(descriptions: Iterable[str]) -> dict[str, str]:
    """Name each description of a module or function by its class, and what sets it apart."""
    by_class = defaultdict(list)
    for description in dict.fromkeys(descriptions):
        start = re.search(r"[\w.]+", description)
        by_class[start[0][:_LONGEST_NAME] if start else "own"].append(description)
    names: dict[str, str] = {}
    for kind, alike in by_class.items():
        words = [dict.fromkeys(re.findall(r"[\w.=+-]+", one)) for one in alike]
        shared = set.intersection(*map(set, words))
        distinct = ([word for word in own if word not in shared][:_MOST_WORDS] for own in words)
        tried = [" ".join([kind, *own])[: 2 * _LONGEST_NAME] for own in distinct]
        if len(set(tried)) < len(tried):
            tried = [f"{kind} #{number}" for number in range(1, len(alike) + 1)]
        names |= zip(alike, tried, strict=True)
    return names
