"""A network on any table that holds a whole group, as a `Circuit` on that group."""

from collections.abc import Iterator

import numpy as np

from grokscope.analyses.behaviour.table_circuit import TableCircuit, table_circuit
from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.wording import Wording
from grokscope.analyses.subject import TableSubject
from grokscope.models.renumbered import Renumbered
from grokscope.tables.structure.group_numbering import group_numbering


def group_circuit(subject: TableSubject) -> Circuit:
    def make() -> Circuit:
        if not subject.task.is_group:
            return DisguisedCircuit(table_circuit(subject))
        assert subject.task.whole_group
        return Circuit(subject.network, subject.task.whole_group, subject.train_mask)

    return subject.shared(Circuit, make)


class DisguisedCircuit(Circuit):
    """Its arrays are indexed by the group's elements. `table.structure` maps inputs to those."""

    def __init__(self, whole: TableCircuit) -> None:
        """`whole` is the network as it is, with the inputs and logits that stand for no element."""
        group, numbering = whole.group, group_numbering(whole.table.structure)
        assert group is not None
        assert numbering is not None
        mask = whole.train_mask
        super().__init__(
            Renumbered(whole.network, numbering),
            group,
            None if mask is None else mask[np.ix_(numbering.left, numbering.right)],
            wording=Wording.in_table(whole.table, group),
        )
        self.table, self.whole, self.numbering = whole.table, whole, numbering

    def scope(self) -> Iterator[str]:
        """Say where the group's pairs and logits are not the table's."""
        table, numbering, group = self.table, self.numbering, self.group
        empty = int(np.sum(table.values[np.ix_(numbering.left, numbering.right)] < 0))
        defined = table.values.size - table.n_undefined
        if empty or defined != group.order**2 or table.n_values != group.order:
            yield (
                f"Accuracy and loss cover the task's {defined:,} examples and all of its logits. "
                f"Irreps and ablations are measured on the {group.order**2:,} pairs of "
                f"{group.name}, with its {group.order} logits."
            )
        if empty:
            yield f"The table leaves {empty:,} of those pairs empty. The product fills them."
        if any(np.sum(elements >= 0) > group.order for elements in table.structure.inputs):
            yield "Of the inputs that act alike, only the first of each is analysed."

    def __repr__(self) -> str:
        return f"<Circuit on {self.table.name}, as {self.group.name}>"
