"""The numbers behind a sorter's worked example: its real outputs on some lists."""

from collections.abc import Sequence
from typing import Any

from grokscope.analyses.sorting.circuit import SortingCircuit
from grokscope.analyses.sorting.result import SortingAnalysis, SortingHead


def head_name(head: SortingHead) -> str:
    return f"head {head.layer}.{head.head}"


def example(
    analysis: SortingAnalysis,
    circuit: SortingCircuit,
    heads: Sequence[SortingHead],
    lists: Sequence[Sequence[int]],
) -> dict[str, Any]:
    """For each list: the answer, and by head and step the attention to each of its values."""
    first = 0 if analysis.start is None else 1
    worked = []
    for given in dict.fromkeys(tuple(map(int, one)) for one in lists):
        patterns = [circuit.attention(given, layer=one.layer, head=one.head) for one in heads]
        cells = [one.to_numpy()[-len(given) :, first : first + len(given)] for one in patterns]
        worked.append(
            {
                "given": given,
                "written": circuit.labels(circuit.sort(given)),
                "outside": _outside(given, analysis),
                "attention": [one.round(5).clip(1e-5, 1 - 1e-5).tolist() for one in cells],
            }
        )
    return {"heads": [head_name(head) for head in heads], "lists": worked}


def _outside(given: Sequence[int], analysis: SortingAnalysis) -> str:
    """Say why a list lies outside the task, if it does."""
    if not analysis.min_length <= len(given) <= analysis.length:
        return f"it was not trained on lists of {len(given)}"
    has_repeats = len(set(given)) < len(given)
    return "it was not trained on repeated values" if has_repeats and not analysis.repeats else ""
