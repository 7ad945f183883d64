"""The known kinds of task. A task's folder is imported only when it is needed."""

import os
import pkgutil
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from grokscope.errors import GrokscopeError
from grokscope.spec import Hints, Options, OwnParts, Settings, validate
from grokscope.tasks.base import Task, plain_name

_CLASSES: dict[str, str] = {}
_UNNAMED = ("group", "table")  # kinds that need no first word. The last reads both


def register(kind: str, path: str) -> None:
    """Add a task, given as `module:Class`. `kind` is its first word, and its specs' `task`."""
    _CLASSES[kind] = path


register("sort", "grokscope.tasks.sequences.sorting.task:SortingTask")
register("group", "grokscope.tasks.tables.group:GroupTask")
register("table", "grokscope.tasks.tables.operation:TableTask")
register("running", "grokscope.tasks.sequences.running.task:RunningTask")
register("sequences", "grokscope.tasks.sequences.given.task:GivenTask")
for _name in (
    *("copy", "reverse", "induction", "majority", "max", "count"),
    *("dyck", "parity", "addition", "sparse parity"),
):
    register(_name, "grokscope.tasks.sequences.built_in.task:BuiltInTask")

if TYPE_CHECKING:
    from grokscope.tasks.sequences.sorting.settings import SortingHints, SortingSettings
    from grokscope.tasks.tables.settings import GroupHints, GroupSettings

    class AnySettings(Settings, GroupSettings, SortingSettings):
        pass

    class AnyHints(Hints, GroupHints, SortingHints):
        pass


def task_type(kind: str) -> type[Task]:
    if kind not in _CLASSES:
        raise GrokscopeError(f"This grokscope has no task of the kind {kind!r}. Upgrade it.")
    found: type[Task] = pkgutil.resolve_name(_CLASSES[kind])
    return found


def task_types() -> Iterator[type[Task]]:
    return iter(dict.fromkeys(map(task_type, _CLASSES)))


def named_kind(given: Any) -> str | None:
    """Return the kind that a task's first word names, as "sort" does. Tables have no such word."""
    words = given.lower().split() if isinstance(given, str) else []
    if len(words) > 1 and os.path.isfile(given):  # noqa: PTH113 (Path raises)
        return None  # such as "running totals.csv"
    names = plain_name(given), *words[:1]
    return next((name for name in names if name in _CLASSES and name not in _UNNAMED), None)


def named_task(given: Any) -> Task | None:
    """Return the task that a name or a file of sequences stands for. Anything else is a table."""
    kinds = filter(None, (named_kind(given), "sequences"))
    return next(filter(None, (task_type(kind).parse(given) for kind in kinds)), None)


def parse_task(given: Any) -> Task:
    if Task in type(given).__mro__:
        return cast(Task, given)
    if not (task := named_task(given) or task_type(_UNNAMED[-1]).parse(given)):
        raise GrokscopeError(f"{given!r} is not a task.")
    return task


def settings_types() -> list[type]:
    return [*dict.fromkeys([Settings, *(one.settings_type for one in task_types())])]


def hints_types() -> list[type]:
    return [Hints, *(one.hints_type for one in task_types())]


def validate_settings(given: Mapping[str, Any], task: Task) -> dict[str, Any]:
    """Check the settings of one run, and refuse those that belong to other tasks."""
    given = {name: value for name, value in given.items() if value is not None}
    own = Settings.__annotations__ | task.settings_type.__annotations__
    if strays := [name for name in given if name not in {*own, *OwnParts._fields}]:
        validate(given, *settings_types())  # a name that no task knows is probably misspelt
        raise GrokscopeError(
            f"The setting {strays[0]} does not apply to {task.noun}. Leave it out."
        )
    return validate(given, Settings, task.settings_type)


def with_later_defaults(stored: Options) -> dict[str, Any]:
    """Add the settings that did not exist when a sweep stored these, at their defaults."""
    fields = task_type(stored["task"]).spec_type.model_fields
    return {name: one.default for name, one in fields.items() if not one.is_required()} | {**stored}
