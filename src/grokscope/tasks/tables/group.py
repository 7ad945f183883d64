"""Given a and b in a finite group, predict ab."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from grokscope.groups import Group
from grokscope.spec import EngineName, Options
from grokscope.tables import group_specs
from grokscope.tables.build import from_group
from grokscope.tables.table import Table
from grokscope.tasks.stored_group import group_from_arrays, group_to_arrays, table_digest
from grokscope.tasks.tables import group_presets
from grokscope.tasks.tables.settings import GroupHints, GroupRunSpec, GroupSettings
from grokscope.tasks.tables.task import FixedTask


class GroupTask(FixedTask):
    noun, is_group = "a group", True
    spec_type, settings_type, hints_type = GroupRunSpec, GroupSettings, GroupHints

    def __init__(self, group: Group, *, is_numbered: bool = False) -> None:
        self.group, self.name = group, group.name
        self.is_numbered = is_numbered
        """Whether the task is a formula or a `Table`, which gives each element its number."""

    @classmethod
    def parse(cls, given: Any) -> Self:
        return cls(group_specs.group(given))

    @cached_property
    def digest(self) -> str:
        return table_digest(self.group)

    def complete(self, settings: Options, engine: EngineName) -> GroupRunSpec:
        return group_presets.complete(self.group, settings, engine)

    @cached_property
    def table(self) -> Table:
        return from_group(self.group)

    @property
    def whole_group(self) -> Group:
        return self.group

    @property
    def values(self) -> np.ndarray:
        return self.group.table

    @property
    def classes(self) -> int:
        return self.group.order

    def twin_classes(self) -> np.ndarray:
        """A pair that commutes is the twin of its mirror."""
        cells = np.arange(self.values.size).reshape(self.values.shape)
        lower = np.where(self.values == self.values.T, np.minimum(cells, cells.T), cells)
        return np.unique(lower, return_inverse=True)[1].reshape(cells.shape)

    def describe(self, trained: int) -> str:
        order = self.group.order
        return f"{trained:,} of {order**2:,} pairs of {self.name}, order {order}"

    def arrays(self) -> dict[str, np.ndarray]:
        return group_to_arrays(self.group)

    @classmethod
    def from_arrays(cls, name: str, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(group_from_arrays(name, arrays))
