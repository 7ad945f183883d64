"""A run on a group: its split of the table, its model, and when it stops."""

import json
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from grokscope.models.build import Model, model_with, new_model
from grokscope.models.folded import freeze
from grokscope.models.network import Network
from grokscope.runs import Checkpoint, Weights
from grokscope.tasks.base import Setup
from grokscope.tasks.group.analysis.verdict import SMALL_ORDER
from grokscope.tasks.group.circuit import Circuit
from grokscope.tasks.group.settings import GroupRunSpec
from grokscope.tasks.group.split import split_pairs
from grokscope.tasks.group.stopping import is_clean
from grokscope.training.data import FixedExamples

if TYPE_CHECKING:
    from grokscope.tasks.group.task import GroupTask

_CHECK_EVERY = 100  # steps


class GroupSetup(Setup):
    spec: GroupRunSpec

    def __init__(
        self, task: "GroupTask", spec: GroupRunSpec, train_mask: np.ndarray | None = None
    ) -> None:
        """Without a stored `train_mask`, the split is drawn from the settings."""
        self.task, self.spec, self._group, self._train_mask = task, spec, task.group, train_mask

    @cached_property
    def data(self) -> FixedExamples:
        group, mask = self._group, self._train_mask
        if mask is None:
            mask = split_pairs(group, self.spec.train_fraction, self.spec.split_seed)
        return FixedExamples(group.table, group.order, mask)

    def initial_model(self) -> Model:
        return new_model(self.spec, self._group.order)

    def circuit(self, weights: Weights) -> Circuit:
        return Circuit(self._network(weights), self._group, self.data.train_mask)

    def describe(self) -> str:
        group, count = self._group, self.data.train_mask.sum()
        return f"{count:,} of {group.order**2:,} pairs of {group.name}, order {group.order}"

    def warnings(self) -> list[str]:
        if self._group.order < SMALL_ORDER and self.data.test:
            return ["A group this small may never grok. With train_fraction 1 it learns its table."]
        return []

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "table": self._group.table.astype(np.int16),
            "labels": np.frombuffer(json.dumps(self._group.labels).encode(), np.uint8),
            "train_mask": self.data.train_mask,
        }

    def is_done(self, checkpoint: Checkpoint) -> bool:
        if checkpoint.step % (
            self.spec.cycle or _CHECK_EVERY
        ):  # the rate is lowest as a cycle ends
            return False
        return is_clean(self._group, lambda: self._network(checkpoint.weights), checkpoint.history)

    def _network(self, weights: Weights) -> Network:
        return freeze(model_with(self.spec, weights))
