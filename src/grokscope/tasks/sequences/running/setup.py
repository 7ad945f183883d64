"""A run on running products: its batches, its model, and when it stops."""

from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from torch import nn

from grokscope.groups import Group
from grokscope.models.build import new_transformer
from grokscope.models.recurrent import Recurrent
from grokscope.runs import Checkpoint
from grokscope.tasks.base import Setup, Task
from grokscope.tasks.sequences.running.products import draw_sequences
from grokscope.tasks.stored_group import group_to_arrays
from grokscope.training.data import DrawnBatches

if TYPE_CHECKING:
    from grokscope.tasks.sequences.running.task import RunningSpec

_CHECK_EVERY, _ACCURACY = 100, 0.999


class RunningSetup(Setup):
    spec: "RunningSpec"

    def __init__(self, task: Task, group: Group, spec: "RunningSpec") -> None:
        self.task, self.spec, self._group = task, spec, group

    @cached_property
    def data(self) -> DrawnBatches:
        spec, group = self.spec, self._group
        draw = partial(draw_sequences, group, spec.length)
        return DrawnBatches(
            draw=lambda step: draw(spec.batch_size, (spec.split_seed, 0, step)),
            sample=lambda test: [
                draw(1024 if test else spec.batch_size, (spec.split_seed, 1, test))
            ],
            batch_size=spec.batch_size,
            classes=group.order,
            width=spec.length,
            first_label=0,
            scores_whole=False,
        )

    def initial_model(self) -> nn.Module:
        spec, order = self.spec, self._group.order
        if spec.model in ("gru", "lstm"):
            shape = spec.model_dump(include={"d_model", "layers", "seed"})
            return Recurrent(order, cell=spec.model, **shape)
        return new_transformer(spec, order, n_ctx=spec.length, classes=order)

    def describe(self) -> str:
        return f"running products of {self.spec.length} elements of {self._group.name}"

    def arrays(self) -> dict[str, np.ndarray]:
        return group_to_arrays(self._group)

    def is_done(self, checkpoint: Checkpoint) -> bool:
        """Stop after two checks in a row at which 99.9% of all positions are right."""
        checks = [row for row in checkpoint.history if row.step % _CHECK_EVERY == 0][-2:]
        is_due = checkpoint.step % _CHECK_EVERY == 0
        return is_due and all(row.test_accuracy >= _ACCURACY for row in checks)
