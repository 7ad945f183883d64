"""A run on a table: what it stores, what it announces, and when it stops."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from grokscope.models.renumbered import Renumbered
from grokscope.runs import Checkpoint
from grokscope.spec import CUSTOM
from grokscope.tasks.fixed.setup import FixedSetup
from grokscope.tasks.group.stopping import is_clean, is_cleaning_up
from grokscope.tasks.table.disguised.numbering import group_numbering
from grokscope.tasks.table.leaks import unleaked
from grokscope.tasks.table.settings import TableRunSpec
from grokscope.tasks.table.table import to_arrays
from grokscope.training.data import FixedExamples

if TYPE_CHECKING:
    from grokscope.tasks.table.task import TableTask

_ACCURACY = 0.999


class TableSetup(FixedSetup):
    def __init__(
        self, task: "TableTask", spec: TableRunSpec, stored: Mapping[str, np.ndarray] | None = None
    ) -> None:
        super().__init__(task, spec, stored)
        self._table = task.table

    @cached_property
    def data(self) -> FixedExamples:
        """The unleaked examples get a curve of their own, unless they are the test set or none."""
        data = super().data
        cells = self._unleaked(data.train_mask)
        if not 0 < cells.sum() < np.sum((data.table >= 0) & ~data.train_mask):
            return data
        return replace(data, subsets={**data.subsets, "unleaked": cells})

    def describe(self) -> str:
        table, count = self._table, self.data.train_mask.sum()
        examples = f"{count:,} of {table.values.size - table.n_undefined:,} examples"
        undefined = f", leaving out {table.n_undefined:,} undefined" if table.n_undefined else ""
        return f"{examples} of {table.name}{undefined}"

    def warnings(self) -> list[str]:
        if self.data.part("test") and not self._unleaked(self.data.train_mask).any():
            return [
                "Every test example has a mirror or an equal row in the training set, so this run "
                "cannot show generalisation. With split unleaked it can."
            ]
        return []

    def arrays(self) -> dict[str, np.ndarray]:
        return to_arrays(self._table) | super().arrays()

    def is_done(self, checkpoint: Checkpoint) -> bool:
        """Stop once the unleaked examples are right too and, for a group, the circuit is clean."""
        if not super().is_done(checkpoint):
            return False
        if checkpoint.history[-1].extra.get("unleaked_accuracy", 1) < _ACCURACY:
            return False
        group, numbering = self._table.structure.group, group_numbering(self._table.structure)
        if not (group and numbering) or self.spec.model == CUSTOM:
            return True
        return not is_cleaning_up(checkpoint.history, self.clean_up_cycle) and is_clean(
            group,
            lambda: Renumbered(self.network(checkpoint.weights), numbering),
            checkpoint.history,
        )

    def _unleaked(self, train_mask: np.ndarray) -> np.ndarray:
        is_separate = self.spec.model == "mlp" and not self.spec.shared_embedding
        return unleaked(self._table, train_mask, mirrors=not is_separate)
