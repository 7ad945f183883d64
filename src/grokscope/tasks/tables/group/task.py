"""Given a and b in a finite group, predict ab."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from grokscope import groups
from grokscope.groups import Group
from grokscope.spec import EngineName, Options
from grokscope.tables.build import from_group
from grokscope.tables.table import Table
from grokscope.tasks.stored_group import group_from_arrays, table_digest
from grokscope.tasks.tables.group import presets
from grokscope.tasks.tables.group.settings import GroupHints, GroupRunSpec, GroupSettings
from grokscope.tasks.tables.task import FixedTask

if TYPE_CHECKING:
    from grokscope.tasks.tables.group.setup import GroupSetup


class GroupTask(FixedTask):
    noun, is_group = "a group", True
    spec_type, settings_type, hints_type = GroupRunSpec, GroupSettings, GroupHints

    def __init__(self, group: Group, *, is_numbered: bool = False) -> None:
        self.group, self.name = group, group.name
        self.is_numbered = is_numbered
        """Whether the task is a formula or a `Table`, which gives each element its number."""

    @classmethod
    def parse(cls, given: Any) -> Self:
        return cls(groups.group(given))

    @cached_property
    def digest(self) -> str:
        return table_digest(self.group)

    def complete(self, settings: Options, engine: EngineName) -> GroupRunSpec:
        return presets.complete(self.group, settings, engine)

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

    def setup(self, spec: GroupRunSpec) -> "GroupSetup":
        from grokscope.tasks.tables.group.setup import GroupSetup

        return GroupSetup(self, spec)

    @classmethod
    def restore(
        cls, spec: GroupRunSpec, read_arrays: Callable[[], dict[str, np.ndarray]]
    ) -> "GroupSetup":
        from grokscope.tasks.tables.group.setup import GroupSetup

        arrays = read_arrays()
        return GroupSetup(cls(group_from_arrays(spec.group, arrays)), spec, arrays)
