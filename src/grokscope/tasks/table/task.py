"""Given one to four inputs, predict the value that a table has for them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from grokscope.groups import Group
from grokscope.spec import EngineName, Options
from grokscope.tasks.base import Analyser, ForeignModel, Match
from grokscope.tasks.fixed.task import FixedTask
from grokscope.tasks.group.task import GroupTask
from grokscope.tasks.table.disguised.numbering import group_numbering
from grokscope.tasks.table.leaks import twin_classes
from grokscope.tasks.table.read import read_task
from grokscope.tasks.table.settings import TableRunSpec, complete
from grokscope.tasks.table.table import Table, from_arrays

if TYPE_CHECKING:
    from grokscope.models.network import Network
    from grokscope.tasks.table.setup import TableSetup


class TableTask(FixedTask):
    noun = "a table"
    spec_type = TableRunSpec

    def __init__(self, table: Table) -> None:
        self.table, self.name, self.own_split = table, table.name, table.train_mask

    @classmethod
    def parse(cls, given: Any) -> Any:
        """Whatever is plainly a group, in its own order of elements, is the task of that group."""
        found = read_task(given)
        if isinstance(found, Group):
            return GroupTask(found)
        group = _plain_group(found)
        return GroupTask(group, is_numbered=True) if group else table_task(found)

    @property
    def digest(self) -> str:
        return self.table.digest

    def complete(self, settings: Options, engine: EngineName) -> TableRunSpec:
        return complete(self.table, settings, engine)

    @property
    def values(self) -> np.ndarray:
        return self.table.values

    @property
    def classes(self) -> int:
        return self.table.n_values

    def twin_classes(self) -> np.ndarray:
        return twin_classes(self.table)

    def circuit(
        self, network: "Network", train_mask: np.ndarray | None, no_proof: str | None = None
    ) -> Any:
        from grokscope.tasks.table.circuit import TableCircuit

        return TableCircuit(network, self.table, train_mask)

    def setup(self, spec: TableRunSpec) -> "TableSetup":
        from grokscope.tasks.table.setup import TableSetup

        return TableSetup(self, spec)

    @classmethod
    def restore(
        cls, spec: TableRunSpec, read_arrays: Callable[[], dict[str, np.ndarray]]
    ) -> "TableSetup":
        from grokscope.tasks.table.setup import TableSetup

        arrays = read_arrays()
        return TableSetup(table_task(from_arrays(arrays)), spec, arrays)

    @classmethod
    def analyser(cls) -> Analyser:
        from grokscope.tasks.table.analyser import TableAnalyser

        return TableAnalyser()

    @classmethod
    def match(cls, foreign: ForeignModel) -> Match | None:
        from grokscope.tasks.table.match import match_named, match_unnamed

        if isinstance(foreign.task, TableTask):
            return match_named(foreign, foreign.task)
        return match_unnamed(foreign, table_task)


class DisguisedGroupTask(TableTask):
    """A table that holds a whole group's under other labels, and so gets the group's analysis."""

    def circuit(
        self, network: "Network", train_mask: np.ndarray | None, no_proof: str | None = None
    ) -> Any:
        from grokscope.tasks.table.disguised.circuit import DisguisedCircuit

        return DisguisedCircuit(super().circuit(network, train_mask), no_proof)

    @classmethod
    def analyser(cls) -> Analyser:
        from grokscope.tasks.table.disguised.analyser import DisguisedAnalyser

        return DisguisedAnalyser()


def table_task(table: Table) -> TableTask:
    return DisguisedGroupTask(table) if group_numbering(table.structure) else TableTask(table)


def _plain_group(table: Table) -> Group | None:
    """Return the group whose table and labels are exactly these, if there is one."""
    known = table._group or table.structure.group
    if known is None or table.train_mask is not None:  # a group has no split of its own
        return None
    if not np.array_equal(known.table, table.values):
        return None
    return known if {*table.input_labels, table.value_labels} == {known.labels} else None
