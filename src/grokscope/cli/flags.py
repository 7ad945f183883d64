"""Flags for the settings and hints of all tasks, made from their TypedDicts."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    TypeAlias,
    TypedDict,
    get_args,
    get_origin,
)

from cyclopts import Group, Parameter
from docstring_parser import parse_from_object
from typing_extensions import is_typeddict

from grokscope.models.registry import model_names
from grokscope.tasks.registry import hints_types, settings_types


def _flags(title: str, kinds: Sequence[type], annotate: Callable[[Any, str | None], Any]) -> Any:
    """Return an annotation that gives a command one flag for each field of these TypedDicts."""
    hints = {name: hint for kind in kinds for name, hint in kind.__annotations__.items()}
    helps: dict[str, list[str]] = defaultdict(list)  # several tasks may have a setting of one name
    for owner in dict.fromkeys(one for kind in kinds for one in _with_bases(kind)):
        for field in parse_from_object(owner).params:
            helps[field.arg_name].append(field.description or "")
    fields = {name: annotate(hint, " ".join(helps[name])) for name, hint in hints.items()}
    merged = TypedDict(title, fields, total=False)  # type: ignore[misc]  # it wants literals
    return Annotated[
        merged | None, Parameter(name="*", negative=None, group=Group(title, sort_key=1))
    ]


def _with_bases(kind: type) -> list[type]:
    return [*(base for base in getattr(kind, "__orig_bases__", ()) if is_typeddict(base)), kind]


def _one_value(hint: Any, help: str | None) -> Any:
    """A choice that has a validator is passed on as text, so that any spelling reaches that."""
    is_spelt_freely = get_origin(hint) is Annotated and get_origin(get_args(hint)[0]) is Literal
    return Annotated[str if is_spelt_freely else hint, Parameter(help=help)]


def _many_values(hint: Any, help: str | None) -> Any:
    """A switch with no value means true."""
    return Annotated[list[str], Parameter(consume_multiple=hint is bool, negative=(), show=False)]


if TYPE_CHECKING:
    SettingFlags: TypeAlias = dict[str, Any] | None
    HintFlags: TypeAlias = dict[str, Any] | None
    GridFlags: TypeAlias = dict[str, list[str]] | None
else:

    class _Models(TypedDict, total=False):
        model: Literal[*model_names()]

    SettingFlags = _flags("Settings", [*settings_types(), _Models], _one_value)
    HintFlags = _flags("Hints", hints_types(), _one_value)
    GridFlags = _flags("Settings", settings_types(), _many_values)
