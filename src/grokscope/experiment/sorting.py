"""A run that learns to sort lists."""

from functools import cached_property
from itertools import chain

from grokscope.analysis.sorting.circuit import SortingCircuit
from grokscope.analysis.sorting.curves import SortingCurves, trace
from grokscope.analysis.sorting.explain import explain
from grokscope.analysis.sorting.result import SortingAnalysis
from grokscope.analysis.sorting.stopping import has_mastered, has_settled
from grokscope.experiment.subject import Snapshots, Subject
from grokscope.models.sorter import Sorter
from grokscope.models.transformer import Transformer
from grokscope.runs import Checkpoint, Weights
from grokscope.spec import SORT, SortingSpec, Task
from grokscope.tasks.sorting import TOO_FEW, Sorting


class SortingSubject(Subject):
    spec: SortingSpec
    analysis_type, curves_type = SortingAnalysis, SortingCurves
    has_small_batches = True

    def __init__(self, spec: SortingSpec, task: Task) -> None:
        self.spec = spec

    @property
    def name(self) -> str:
        return SORT

    @property
    def size(self) -> int:
        return self.spec.values

    @cached_property
    def task(self) -> Sorting:
        spec = self.spec
        return Sorting(spec.length, spec.values, spec.repeats, spec.min_length, spec.split_seed)

    def describe(self) -> str:
        return str(self.task)

    def cautions(self) -> list[str]:
        return [] if self.task.is_held_out else [TOO_FEW]

    def is_done(self, at: Checkpoint) -> bool:
        if self.spec.preset == "paper":
            return has_settled(at.history, perfectly=bool(self.spec.layers))
        return bool(self.spec.layers) and has_mastered(
            self.task, lambda: self._sorter(at.weights), at.history
        )

    def circuit(self, weights: Weights) -> SortingCircuit:
        return SortingCircuit(self._sorter(weights), self.task)

    def trace(self, earlier: Snapshots, step: int, circuit: SortingCircuit) -> SortingCurves:
        sorters = ((then, self._sorter(weights)) for then, weights in earlier)
        return trace(chain(sorters, [(step, circuit._sorter)]), self.task)

    def explain(
        self, circuit: SortingCircuit, curves: SortingCurves, *, deep: bool
    ) -> SortingAnalysis:
        return explain(circuit, deep=deep)

    def _sorter(self, weights: Weights) -> Sorter:
        model = Transformer.from_weights(weights, activation=self.spec.activation)
        return Sorter.of_paper(model.requires_grad_(False))
