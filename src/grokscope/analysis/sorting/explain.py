"""The whole analysis of a sorter."""

from collections.abc import Sequence

from grokscope.analysis.sorting import accuracy
from grokscope.analysis.sorting.certificate import certify
from grokscope.analysis.sorting.circuit import SortingCircuit
from grokscope.analysis.sorting.corruptions import corruptions
from grokscope.analysis.sorting.ordering import heads
from grokscope.analysis.sorting.result import SortingAnalysis
from grokscope.analysis.sorting.verdict import judge
from grokscope.analysis.sorting.zero_layer import zero_layer


def explain(
    circuit: SortingCircuit, notes: Sequence[str] = (), *, deep: bool = False
) -> SortingAnalysis:
    sorter, task = circuit._sorter, circuit._task
    has_layers = bool(sorter.model.layers)
    measured, failures = accuracy.measure(sorter, task)
    analysis = SortingAnalysis(
        length=task.length,
        min_length=task.lengths[0],
        values=task.values,
        repeats=task.repeats,
        start=sorter.start,
        mid=sorter.mid,
        accuracy=measured,
        failures=failures,
        hard_cases=accuracy.hard_cases(sorter, task),
        heads=heads(sorter, task) if has_layers else [],
        corruptions=corruptions(sorter, task) if has_layers else [],
        zero_layer=None if has_layers else zero_layer(sorter, task),
        certificate=certify(sorter, task, deep=deep),
        deep=deep,
        # The verdict is drawn from all of the above.
        explained=False,
        headline="",
        findings=[],
        warnings=[],
        notes=[*notes],
    )
    return analysis.model_copy(update=judge(analysis, task))
