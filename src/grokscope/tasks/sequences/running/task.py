"""Given a sequence of group elements, predict the product so far at every position."""

import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.spec import Options, Size
from grokscope.tables import group_specs
from grokscope.tasks.base import Setup
from grokscope.tasks.sequences.running.products import draw_sequences
from grokscope.tasks.sequences.task import SequenceSpec, SequenceTask
from grokscope.tasks.stored_group import group_from_arrays, group_to_arrays, table_digest
from grokscope.training.data import DrawnBatches

MAX_ORDER = 720


class RunningSettings(TypedDict, total=False):
    length: Size
    """Running products: the elements in a sequence, up to 1,024. Default: 16."""


class RunningSpec(SequenceSpec):
    task: Literal["running"] = "running"
    group: str
    length: Annotated[Size, Field(le=1024)]

    @property
    def task_name(self) -> str:
        return f"running {self.group}"


class RunningTask(SequenceTask):
    noun, default_model = "running products", "gru"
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
        return cls(group_specs.group(found[1])) if found else None

    @cached_property
    def digest(self) -> str:
        return table_digest(self.group)

    def defaults(self, settings: Options, model: str) -> Options:
        return {"length": 16, "group": self.group.name}

    def examples(self, spec: RunningSpec) -> DrawnBatches:
        draw, size = partial(draw_sequences, self.group, spec.length), spec.batch_size
        return DrawnBatches(
            draw=lambda step: draw(size, (spec.split_seed, 0, step)),
            sample=lambda test: [draw(1024 if test else size, (spec.split_seed, 1, test))],
            test=lambda: [draw(2000, (spec.split_seed, 2))],
            batch_size=size,
            classes=self.group.order,
            width=spec.length,
            first_label=0,
            scores_whole=False,
        )

    def describe(self, spec: RunningSpec) -> str:
        return f"running products of {spec.length} elements of {self.group.name}"

    def arrays(self) -> dict[str, np.ndarray]:
        return group_to_arrays(self.group)

    @classmethod
    def restore(cls, spec: RunningSpec, read_arrays: Callable[[], dict[str, np.ndarray]]) -> Setup:
        return cls(group_from_arrays(spec.group, read_arrays())).setup(spec)
