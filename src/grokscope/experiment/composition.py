"""A run that learns to multiply in a group."""

from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from grokscope.analysis.composition.circuit import Circuit
from grokscope.analysis.composition.clean import is_clean
from grokscope.analysis.composition.curves import Curves, trace
from grokscope.analysis.composition.explain import explain
from grokscope.analysis.composition.result import Analysis
from grokscope.analysis.composition.verdict import SMALL_ORDER
from grokscope.experiment.subject import Snapshots, Subject
from grokscope.groups import Group
from grokscope.models.build import model_with
from grokscope.models.folded import freeze
from grokscope.models.network import Network
from grokscope.runs import Checkpoint, RunFolder, Weights
from grokscope.spec import CompositionSpec
from grokscope.tasks.composition import Composition

_CHECK_EVERY = 100  # steps


class GroupSubject(Subject):
    spec: CompositionSpec
    analysis_type, curves_type = Analysis, Curves

    def __init__(
        self, spec: CompositionSpec, group: Group, train_mask: np.ndarray | None = None
    ) -> None:
        self.spec, self._group, self._train_mask = spec, group, train_mask

    @classmethod
    def read(cls, spec: CompositionSpec, folder: RunFolder) -> Self:
        table, labels, train_mask = folder.read_task()
        return cls(spec, Group(table, name=spec.group, labels=labels), train_mask)

    def save(self, folder: RunFolder) -> None:
        folder.write_task(self._group, self.task.train_mask)

    def has_same_data(self, other: Subject) -> bool:
        return np.array_equal(self._group.table, other.task.group.table)

    @property
    def name(self) -> str:
        return self._group.name

    @property
    def size(self) -> int:
        return self._group.order

    @cached_property
    def task(self) -> Composition:
        if self._train_mask is None:
            return Composition.split(self._group, self.spec.train_fraction, self.spec.split_seed)
        return Composition(self._group, self._train_mask)

    def describe(self) -> str:
        pairs = f"{self.task.train_mask.sum():,} of {self.size**2:,} pairs"
        return f"{pairs} of {self.name}, order {self.size}"

    def cautions(self) -> list[str]:
        caution = "A group this small may never grok. With train_fraction 1 it learns its table."
        return [caution] if self.size < SMALL_ORDER and self.task.test else []

    def is_done(self, at: Checkpoint) -> bool:
        is_due = at.step % (self.spec.cycle or _CHECK_EVERY) == 0  # a cycle ends cool
        return is_due and is_clean(self._group, lambda: self._network(at.weights), at.history)

    def circuit(self, weights: Weights) -> Circuit:
        return Circuit(self._network(weights), self._group, self.task.train_mask)

    def trace(self, earlier: Snapshots, step: int, circuit: Circuit) -> Curves:
        networks = ((then, self._network(weights)) for then, weights in earlier)
        return trace(chain(networks, [(step, circuit._network)]), circuit)

    def explain(self, circuit: Circuit, curves: Curves, *, deep: bool) -> Analysis:
        return explain(circuit, curves, deep=deep)

    def _network(self, weights: Weights) -> Network:
        return freeze(model_with(self.spec, weights))
