"""Given one to four inputs, predict the value that a table has for them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from grokscope.groups import Group
from grokscope.spec import EngineName, Options
from grokscope.tables.leaks import twin_classes
from grokscope.tables.read import read_task
from grokscope.tables.structure.group_numbering import group_numbering
from grokscope.tables.table import Table, from_arrays, to_arrays
from grokscope.tasks.tables.group import GroupTask
from grokscope.tasks.tables.operation_presets import complete
from grokscope.tasks.tables.settings import TableRunSpec
from grokscope.tasks.tables.task import FixedTask


class TableTask(FixedTask):
    noun = "a table"
    spec_type = TableRunSpec

    def __init__(self, table: Table) -> None:
        self._table, self.name, self.own_split = table, table.name, table.train_mask

    @classmethod
    def parse(cls, given: Any) -> Any:
        """Whatever is plainly a group, in its own order of elements, is the task of that group."""
        found = read_task(given)
        if isinstance(found, Group):
            return GroupTask(found)
        group = _plain_group(found)
        return GroupTask(group, is_numbered=True) if group else TableTask(found)

    @property
    def digest(self) -> str:
        return self.table.digest

    def complete(self, settings: Options, engine: EngineName) -> TableRunSpec:
        return complete(self.table, settings, engine)

    @property
    def table(self) -> Table:
        return self._table

    @cached_property
    def whole_group(self) -> Group | None:
        return self.table.structure.group if group_numbering(self.table.structure) else None

    def twin_classes(self) -> np.ndarray:
        return twin_classes(self.table)

    def describe(self, trained: int) -> str:
        undefined = self.table.n_undefined
        left_out = f", leaving out {undefined:,} undefined" if undefined else ""
        return f"{trained:,} of {self.values.size - undefined:,} examples of {self.name}{left_out}"

    def arrays(self) -> dict[str, np.ndarray]:
        return to_arrays(self.table)

    @classmethod
    def from_arrays(cls, name: str, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(from_arrays(arrays))


def _plain_group(table: Table) -> Group | None:
    """Return the group whose table and labels are exactly these, if there is one."""
    known = table.named_group or table.structure.group
    if known is None or table.train_mask is not None:  # a group has no split of its own
        return None
    if not np.array_equal(known.table, table.values):
        return None
    return known if {*table.input_labels, table.value_labels} == {known.labels} else None
