"""Given a sequence of group elements, predict the product so far at every position."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from grokscope import groups
from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.spec import EngineName, Options, RunSpec, Size
from grokscope.tasks.base import Setup, Task
from grokscope.tasks.stored_group import group_from_arrays, table_digest

MAX_ORDER = 720

_ATTENTION = {"d_mlp": 512, "layers": 2, "heads": 4, "d_head": 32, "layer_norm": True, "bias": True}


class RunningSettings(TypedDict, total=False):
    length: Size
    """Running products: the elements in a sequence, up to 1,024. Default: 16."""


class RunningSpec(RunSpec):
    architectures: ClassVar[tuple[str, ...]] = ("gru", "lstm", "transformer")

    task: Literal["running"] = "running"
    group: str
    length: Annotated[Size, Field(le=1024)]
    batch_size: Size

    @property
    def task_name(self) -> str:
        return f"running {self.group}"


class RunningTask(Task):
    noun = "running products"
    spec_type, settings_type = RunningSpec, RunningSettings

    def __init__(self, group: Group) -> None:
        if not 2 <= group.order <= MAX_ORDER:
            raise GrokscopeError(
                f"Running products take a group of 2 to {MAX_ORDER} elements, and {group.name} has "
                f"{group.order:,}."
            )
        self.group, self.name = group, f"running {group.name}"

    @classmethod
    def parse(cls, given: Any) -> Self | None:
        found = re.fullmatch(r"(?is)\s*running\b(.*)", given) if isinstance(given, str) else None
        if found and not found[1].strip():
            raise GrokscopeError('Name a group to multiply in, as in "running S4".')
        return cls(groups.group(found[1])) if found else None

    @cached_property
    def digest(self) -> str:
        return table_digest(self.group)

    def complete(self, settings: Options, engine: EngineName) -> RunningSpec:
        if settings.get("preset", "quick") != "quick":
            raise GrokscopeError("Running products have only the quick preset.")
        if strays := [name for name in settings if name in self.ignored(settings)]:
            raise GrokscopeError(f"A recurrent model has no setting {strays[0]}. Leave it out.")
        values = {"model": "gru", "d_model": 128, "d_mlp": 0, "layers": 1}
        values |= {"lr": 5e-3, "weight_decay": 0.1}
        if settings.get("model") == "transformer":
            values |= _ATTENTION | {"lr": 1e-3, "weight_decay": 0.01, "warmup": 100}
        elif settings.get("layers") == 0:
            raise GrokscopeError("layers cannot be 0: a recurrent model needs at least one.")
        values |= {"beta2": 0.999, "batch_size": 128, "length": 16}
        values |= {"steps": 10_000, "stops_early": True, "group": self.group.name, "engine": engine}
        return RunningSpec.from_preset(values, settings)

    def ignored(self, settings: Options) -> set[str]:
        is_recurrent = settings.get("model") != "transformer"
        return {*_ATTENTION, "activation"} - {"layers"} if is_recurrent else set()

    def setup(self, spec: RunningSpec) -> Setup:
        from grokscope.tasks.sequences.running.setup import RunningSetup

        return RunningSetup(self, self.group, spec)

    @classmethod
    def restore(cls, spec: RunningSpec, read_arrays: Callable[[], dict[str, np.ndarray]]) -> Setup:
        return cls(group_from_arrays(spec.group, read_arrays())).setup(spec)
