"""The measurements of a sorter."""

from torch.nn.functional import cross_entropy

from grokscope.analyses.base import Measured, Rows
from grokscope.analyses.sorting import accuracy
from grokscope.analyses.sorting.circuit import SortingCircuit
from grokscope.analyses.sorting.corruptions import corruptions
from grokscope.analyses.sorting.ordering import AttentionSummary, heads
from grokscope.analyses.sorting.sharing import sharing
from grokscope.analyses.sorting.verdict import is_ordering, outcome_of
from grokscope.analyses.sorting.zero_layer import zero_layer
from grokscope.results import LEARNED
from grokscope.tasks.sequences.sorting.lists import ListSampler, sample_size
from grokscope.tasks.sequences.sorting.sorter import Sorter


def measure(circuit: SortingCircuit) -> Measured:
    sorter, sampler = circuit.sorter, circuit.sampler
    has_weights = sorter.forward_pass != "different"
    has_layers = has_weights and bool(sorter.model.layers)
    measured, failures = accuracy.measure(sorter, sampler)
    outcome = outcome_of(measured, sampler, sorter.forward_pass)
    blocks = sorter.model.layers
    has_several_heads = has_layers and len(blocks) == 1 and len(blocks[0].attn.W_Q) > 1
    found = heads(sorter, sampler) if has_layers else []
    shared = sharing(sorter, sampler) if has_several_heads and outcome in LEARNED else None
    fields = {
        "length": sampler.length,
        "min_length": sampler.lengths[0],
        "values": sampler.values,
        "repeats": sampler.repeats,
        "start": sorter.start,
        "mid": sorter.mid,
        "forward_pass": sorter.forward_pass,
        "outcome": outcome,
        "accuracy": measured,
        "failures": failures,
        "hard_cases": accuracy.hard_cases(sorter, sampler),
        "heads": found,
        "sharing": shared,
        "corruptions": corruptions(sorter, sampler) if has_layers else [],
        "zero_layer": zero_layer(sorter, sampler) if has_weights and not has_layers else None,
    }
    is_split = shared is not None and shared.kind == "split"
    return Measured(fields, shows_mechanism=is_split or any(map(is_ordering, found)))


def measure_step(sorter: Sorter, sampler: ListSampler) -> Rows:
    lists = sampler.sample("test", sample_size(sampler, 250) * len(sampler.lengths))[-1]
    summary = AttentionSummary(sorter, lists)
    logits = summary.logits
    if sorter.module:
        logits = sorter.logits(sorter.sequence(summary.lists), summary.length)
    loss = cross_entropy(logits.flatten(0, 1), summary.answers.flatten())
    right = (logits.argmax(-1) == summary.answers).all(1).double().mean()
    scores = [
        {"layer": layer, "head": head, "ordering_score": summary.score(layer, head)}
        for layer, head in (() if sorter.forward_pass == "different" else summary.patterns)
    ]
    return {
        "history": [{"all_loss": float(loss), "all_accuracy": float(right)}],
        "head_history": scores,
    }
