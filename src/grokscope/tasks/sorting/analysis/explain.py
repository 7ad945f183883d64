"""The whole analysis of a sorter."""

from collections.abc import Sequence

from grokscope.results import LEARNED
from grokscope.tasks.sorting.analysis import accuracy
from grokscope.tasks.sorting.analysis.corruptions import corruptions
from grokscope.tasks.sorting.analysis.ordering import heads
from grokscope.tasks.sorting.analysis.result import SortingAnalysis
from grokscope.tasks.sorting.analysis.sharing import sharing
from grokscope.tasks.sorting.analysis.verdict import conclude, outcome_of
from grokscope.tasks.sorting.analysis.zero_layer import zero_layer
from grokscope.tasks.sorting.certificate.certify import certify
from grokscope.tasks.sorting.circuit import SortingCircuit


def explain(
    circuit: SortingCircuit, notes: Sequence[str] = (), *, deep: bool = False
) -> SortingAnalysis:
    sorter, sampler = circuit._sorter, circuit._sampler
    has_weights = sorter.forward_pass != "different"
    has_layers = has_weights and bool(sorter.model.layers)
    measured, failures = accuracy.measure(sorter, sampler)
    outcome = outcome_of(measured, sampler, sorter.forward_pass)
    blocks = sorter.model.layers
    has_several_heads = has_layers and len(blocks) == 1 and len(blocks[0].attn.W_Q) > 1
    analysis = SortingAnalysis(
        length=sampler.length,
        min_length=sampler.lengths[0],
        values=sampler.values,
        repeats=sampler.repeats,
        start=sorter.start,
        mid=sorter.mid,
        forward_pass=sorter.forward_pass,
        outcome=outcome,
        accuracy=measured,
        failures=failures,
        hard_cases=accuracy.hard_cases(sorter, sampler),
        heads=heads(sorter, sampler) if has_layers else [],
        sharing=sharing(sorter, sampler) if has_several_heads and outcome in LEARNED else None,
        corruptions=corruptions(sorter, sampler) if has_layers else [],
        zero_layer=zero_layer(sorter, sampler) if has_weights and not has_layers else None,
        certificate=certify(sorter, sampler, deep=deep),
        deep=deep,
        # The verdict is drawn from all of the above.
        explained=False,
        headline="",
        findings=[],
        warnings=[],
        notes=[*notes],
    )
    return analysis.model_copy(update=conclude(analysis))
