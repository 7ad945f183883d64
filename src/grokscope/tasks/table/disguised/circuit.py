"""A network on a group in disguise, as a `Circuit` on that group."""

import numpy as np

from grokscope.models.renumbered import Renumbered
from grokscope.tasks.group.circuit import Circuit
from grokscope.tasks.table.analysis.verdict import wording_of
from grokscope.tasks.table.circuit import TableCircuit
from grokscope.tasks.table.disguised.numbering import group_numbering


class DisguisedCircuit(Circuit):
    """Its arrays are indexed by the group's elements. `table.structure` maps inputs to those."""

    def __init__(self, whole: TableCircuit, no_proof: str | None = None) -> None:
        """`whole` is the network as it is, with the inputs and logits that stand for no element."""
        group, numbering = whole.group, group_numbering(whole.table.structure)
        assert group is not None
        assert numbering is not None
        pairs = np.ix_(numbering.left, numbering.right)
        super().__init__(
            Renumbered(whole._network, numbering),
            group,
            None if whole._train_mask is None else whole._train_mask[pairs],
            unleaked=None if whole._unleaked is None else whole._unleaked[pairs],
            wording=wording_of(whole.table, group),
            no_proof=no_proof,
        )
        self.table, self._whole, self._numbering = whole.table, whole, numbering

    def __repr__(self) -> str:
        return f"<Circuit on {self.table.name}, as {self.group.name}>"
