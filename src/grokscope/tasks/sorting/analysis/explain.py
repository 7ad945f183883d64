"""The whole analysis of a sorter."""

from collections.abc import Sequence

from grokscope.tasks.sorting.analysis import accuracy
from grokscope.tasks.sorting.analysis.corruptions import corruptions
from grokscope.tasks.sorting.analysis.ordering import heads
from grokscope.tasks.sorting.analysis.result import SortingAnalysis
from grokscope.tasks.sorting.analysis.verdict import conclude
from grokscope.tasks.sorting.analysis.zero_layer import zero_layer
from grokscope.tasks.sorting.certificate.certify import certify
from grokscope.tasks.sorting.circuit import SortingCircuit


def explain(
    circuit: SortingCircuit, notes: Sequence[str] = (), *, deep: bool = False
) -> SortingAnalysis:
    sorter, sampler = circuit._sorter, circuit._sampler
    has_layers = bool(sorter.model.layers)
    measured, failures = accuracy.measure(sorter, sampler)
    analysis = SortingAnalysis(
        length=sampler.length,
        min_length=sampler.lengths[0],
        values=sampler.values,
        repeats=sampler.repeats,
        start=sorter.start,
        mid=sorter.mid,
        accuracy=measured,
        failures=failures,
        hard_cases=accuracy.hard_cases(sorter, sampler),
        heads=heads(sorter, sampler) if has_layers else [],
        corruptions=corruptions(sorter, sampler) if has_layers else [],
        zero_layer=None if has_layers else zero_layer(sorter, sampler),
        certificate=certify(sorter, sampler, deep=deep),
        deep=deep,
        # The verdict is drawn from all of the above.
        explained=False,
        headline="",
        findings=[],
        warnings=[],
        notes=[*notes],
    )
    return analysis.model_copy(update=conclude(analysis, sampler))
