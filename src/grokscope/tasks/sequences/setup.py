"""A run on any sequence task."""

from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from torch import nn

from grokscope.runs import Checkpoint
from grokscope.tasks.base import Setup
from grokscope.tasks.sequences.examples import Samples, SequenceExamples
from grokscope.tasks.sequences.stopping import may_yet_hold
from grokscope.training.building import build_model, load_model
from grokscope.training.data import DrawnBatches

if TYPE_CHECKING:
    from grokscope.tasks.sequences.task import SequenceSpec, SequenceTask


class SequenceSetup(Setup):
    task: "SequenceTask"

    def __init__(self, task: "SequenceTask", spec: "SequenceSpec") -> None:
        self.task, self.spec = task, spec

    @cached_property
    def data(self) -> DrawnBatches:
        return self.task.examples(self.spec)

    @cached_property
    def samples(self) -> Samples:
        return self.task.samples(self.spec)

    def initial_model(self) -> nn.Module:
        return build_model(self.spec, self.parts, self.data)

    def describe(self) -> str:
        return self.task.describe(self.spec)

    def warnings(self) -> list[str]:
        return self.task.warnings(self.data)

    def arrays(self) -> dict[str, np.ndarray]:
        return self.task.arrays()

    def is_done(self, checkpoint: Checkpoint) -> bool:
        if not self.task.is_done(self.spec, checkpoint):
            return False
        model = partial(load_model, self.spec, self.parts, self.data, checkpoint.weights)
        return not (self._longer and may_yet_hold(self.spec, checkpoint, model, self._longer))

    @cached_property
    def _longer(self) -> SequenceExamples | None:
        return self.task.longer(self.spec, is_test=False)
