"""Given one to four inputs, predict the value that a table has for them."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from grokscope.groups import Group
from grokscope.spec import EngineName, Options
from grokscope.tables.leaks import twin_classes
from grokscope.tables.read import read_task
from grokscope.tables.structure.group_numbering import group_numbering
from grokscope.tables.table import Table, from_arrays
from grokscope.tasks.tables.group.task import GroupTask
from grokscope.tasks.tables.operation.settings import TableRunSpec, complete
from grokscope.tasks.tables.task import FixedTask

if TYPE_CHECKING:
    from grokscope.tasks.tables.operation.setup import TableSetup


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

    def setup(self, spec: TableRunSpec) -> "TableSetup":
        from grokscope.tasks.tables.operation.setup import TableSetup

        return TableSetup(self, spec)

    @classmethod
    def restore(
        cls, spec: TableRunSpec, read_arrays: Callable[[], dict[str, np.ndarray]]
    ) -> "TableSetup":
        from grokscope.tasks.tables.operation.setup import TableSetup

        arrays = read_arrays()
        return TableSetup(TableTask(from_arrays(arrays)), spec, arrays)


def _plain_group(table: Table) -> Group | None:
    """Return the group whose table and labels are exactly these, if there is one."""
    known = table.named_group or table.structure.group
    if known is None or table.train_mask is not None:  # a group has no split of its own
        return None
    if not np.array_equal(known.table, table.values):
        return None
    return known if {*table.input_labels, table.value_labels} == {known.labels} else None
