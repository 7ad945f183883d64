"""The analysis of a sorter, as the shared code calls it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich.console import RenderableType
from rich.table import Table

from grokscope.report.terminal import plain_table
from grokscope.results import percent
from grokscope.runs.records import Origin
from grokscope.tasks.base import Analyser
from grokscope.tasks.sorting import sweep_row
from grokscope.tasks.sorting.analysis.curves import SortingCurves, measure_curves
from grokscope.tasks.sorting.analysis.explain import explain
from grokscope.tasks.sorting.analysis.result import SortingAnalysis
from grokscope.tasks.sorting.circuit import SortingCircuit
from grokscope.tasks.sweep_row import SweepRow

if TYPE_CHECKING:
    from grokscope.report.page import Page


class SortingAnalyser(Analyser):
    activity = "sorts lists"
    analysis_type, curves_type, sweep_columns = SortingAnalysis, SortingCurves, sweep_row.COLUMNS

    def curves(
        self, circuits: Iterable[tuple[int, SortingCircuit]], final: SortingCircuit
    ) -> SortingCurves:
        return measure_curves(((step, one._sorter) for step, one in circuits), final._sampler)

    def explain(
        self, circuit: SortingCircuit, curves: Any, notes: Sequence[str], *, deep: bool
    ) -> SortingAnalysis:
        return explain(circuit, notes, deep=deep)

    def page(
        self,
        analysis: SortingAnalysis,
        circuit: SortingCircuit,
        curves: SortingCurves | None,
        origin: Origin,
        examples: Sequence[Sequence[int]],
    ) -> "Page":
        from grokscope.tasks.sorting.report.page import page  # a sweep's workers need no Altair

        return page(analysis, circuit, curves, origin, examples)

    def sweep_row(self, analysis: SortingAnalysis, tables: Mapping[str, pd.DataFrame]) -> SweepRow:
        return sweep_row.summarise(analysis, tables["history"], tables["head_history"])

    def example(self, circuit: SortingCircuit, given: Sequence[int]) -> dict[str, Any]:
        written, sorter = circuit.sort(given), circuit._sorter
        blocks = [] if sorter.forward_pass == "different" else sorter.model.layers
        patterns = {
            f"{layer}.{head}": circuit.attention(given, layer=layer, head=head)
            for layer, block in enumerate(blocks)
            for head in range(len(block.attn.W_Q))
        }
        return {
            "given": given,
            "written": written,
            "tokens": next((pattern.index.tolist() for pattern in patterns.values()), []),
            "attention": {name: pattern.to_numpy().tolist() for name, pattern in patterns.items()},
        }

    def details(
        self, analysis: SortingAnalysis, examples: Sequence[dict[str, Any]]
    ) -> list[RenderableType]:
        lines: list[RenderableType] = [_heads(analysis)] if len(analysis.heads) > 1 else []
        for one in examples:
            lines.append(f"On {one['given']} it writes {one['written']}.")
            if one["attention"]:
                lines.append(_strongest_keys(one))
        return lines


def _strongest_keys(example: dict[str, Any]) -> Table:
    """Tabulate the three keys that each head attends to most, for each value that is written."""
    patterns, tokens = example["attention"], example["tokens"]
    table = plain_table("writes", *(f"head {name} attends to" for name in patterns), right=[])
    for step, value in enumerate(example["written"], -len(example["written"])):
        rows = (zip(pattern[step], tokens, strict=True) for pattern in patterns.values())
        strongest = (sorted(row, reverse=True)[:3] for row in rows)
        cells = (", ".join(f"{key} ({percent(x)})" for x, key in keys) for keys in strongest)
        table.add_row(str(value), *cells)
    return table


def _heads(analysis: SortingAnalysis) -> Table:
    table = plain_table("head", right=["ordering score", "sorted if ablated", "if ideal"])
    for head in analysis.heads:
        shares = head.interventions.ablated, head.interventions.ideal_pattern
        cells = f"{head.ordering_score:.2f}", *map(percent, shares)
        table.add_row(f"{head.layer}.{head.head}", *cells)
    return table
