"""The analysis of a group network, as the shared code calls it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich.console import RenderableType
from rich.table import Table

from grokscope.report.terminal import plain_table
from grokscope.results import percent
from grokscope.runs.records import Origin
from grokscope.tasks.base import Analyser
from grokscope.tasks.group import sweep_row
from grokscope.tasks.group.analysis.curves import Curves, measure_curves
from grokscope.tasks.group.analysis.explain import explain
from grokscope.tasks.group.analysis.result import Analysis
from grokscope.tasks.group.circuit import Circuit
from grokscope.tasks.sweep_row import SweepRow

if TYPE_CHECKING:
    from grokscope.report.page import Page


class GroupAnalyser(Analyser):
    activity = "multiplies in a group"
    analysis_type, curves_type, sweep_columns = Analysis, Curves, sweep_row.COLUMNS

    def curves(self, circuits: Iterable[tuple[int, Circuit]], final: Circuit) -> Curves:
        return measure_curves(((step, one._network) for step, one in circuits), final)

    def explain(
        self, circuit: Circuit, curves: Curves | None, notes: Sequence[str], *, deep: bool
    ) -> Analysis:
        return explain(circuit, curves, notes, deep=deep)

    def page(
        self,
        analysis: Analysis,
        circuit: Circuit,
        curves: Curves | None,
        origin: Origin,
        examples: Sequence[Any],
    ) -> "Page":
        from grokscope.tasks.group.report.page import page  # a sweep's workers need no Altair

        return page(analysis, circuit, curves, origin)

    def sweep_row(self, analysis: Analysis, tables: Mapping[str, pd.DataFrame]) -> SweepRow:
        return sweep_row.summarise(analysis, tables.get("history"), tables.get("irrep_history"))

    def details(
        self, analysis: Analysis, examples: Sequence[dict[str, Any]]
    ) -> list[RenderableType]:
        return [_used_irreps(analysis)] if analysis.explained else []


def _used_irreps(analysis: Analysis) -> Table:
    table = plain_table(
        "irrep", right=["dim", "logit similarity", "W_a", "W_b", "W_U", "hidden ρ(ab)"]
    )
    for irrep in sorted(analysis.irreps, key=lambda irrep: -irrep.logit_similarity):
        if irrep.name in analysis.used_irreps:
            shares = irrep.fve.W_a, irrep.fve.W_b, irrep.fve.W_U, irrep.fve.hidden_ab
            similarity = f"{irrep.logit_similarity:.3f}"
            cells = ("-" if share is None else percent(share) for share in shares)
            table.add_row(irrep.name, str(irrep.dim), similarity, *cells)
    return table
