"""A run on a table: what it stores, what it announces, and when it stops."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from grokscope.runs import Checkpoint
from grokscope.tables.leaks import unleaked
from grokscope.tables.table import to_arrays
from grokscope.tasks.tables.operation.settings import TableRunSpec
from grokscope.tasks.tables.setup import FixedSetup
from grokscope.training.data import FixedExamples

if TYPE_CHECKING:
    from grokscope.tasks.tables.operation.task import TableTask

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
        """Stop once the unleaked examples are right too."""
        unleaked = checkpoint.history[-1].extra.get("unleaked_accuracy", 1)
        return super().is_done(checkpoint) and unleaked >= _ACCURACY

    def _unleaked(self, train_mask: np.ndarray) -> np.ndarray:
        is_separate = self.spec.model == "mlp" and not self.spec.shared_embedding
        return unleaked(self._table, train_mask, mirrors=not is_separate)
