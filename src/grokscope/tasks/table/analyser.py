"""The analysis of a network on a table, as the shared code calls it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich.console import RenderableType

from grokscope.report.terminal import plain_table
from grokscope.results import LEARNED, percent
from grokscope.runs.records import Origin
from grokscope.tasks.base import Analyser
from grokscope.tasks.group import sweep_row
from grokscope.tasks.sweep_row import SweepColumns, SweepRow
from grokscope.tasks.table.analysis.curves import TableCurves, measure_curves
from grokscope.tasks.table.analysis.explain import explain
from grokscope.tasks.table.analysis.result import TableAnalysis
from grokscope.tasks.table.analysis.verdict import first_solved
from grokscope.tasks.table.circuit import TableCircuit

if TYPE_CHECKING:
    from grokscope.report.page import Page

_SHARED_COLUMNS = ("test_loss", "test_accuracy", "logit_fve")


class TableAnalyser(Analyser):
    activity = "computes a table"
    analysis_type, curves_type = TableAnalysis, TableCurves
    sweep_columns = SweepColumns(
        {name: sweep_row.COLUMNS.columns[name] for name in _SHARED_COLUMNS},
        accuracy="unleaked_accuracy",
    )

    def curves(
        self, circuits: Iterable[tuple[int, TableCircuit]], final: TableCircuit
    ) -> TableCurves:
        return measure_curves(circuits)

    def explain(
        self, circuit: TableCircuit, curves: TableCurves | None, notes: Sequence[str], *, deep: bool
    ) -> TableAnalysis:
        return explain(circuit, curves, notes, deep=deep)

    def page(
        self,
        analysis: TableAnalysis,
        circuit: TableCircuit,
        curves: TableCurves | None,
        origin: Origin,
        examples: Sequence[Any],
    ) -> "Page":
        from grokscope.tasks.table.report.page import page

        return page(analysis, circuit, curves, origin)

    def sweep_row(self, analysis: TableAnalysis, tables: Mapping[str, pd.DataFrame]) -> SweepRow:
        history = tables.get("history")
        row = {
            "outcome": analysis.outcome,
            "generalised": analysis.outcome == "generalised",
            "explained": analysis.explained,
            "test_accuracy": analysis.accuracy.test,
            "unleaked_accuracy": analysis.accuracy.unleaked,
            "test_loss": analysis.loss.test,
            "used_irreps": " ".join(analysis.used_irreps),
            "logit_fve": analysis.groups[0].logits.logit_fve if analysis.groups else None,
            **table_columns(analysis.structure.kind, history),
        }
        return SweepRow(row, None if history is None else history.set_index("step"))

    def details(
        self, analysis: TableAnalysis, examples: Sequence[dict[str, Any]]
    ) -> list[RenderableType]:
        if analysis.structure.kind != "monoid" or not analysis.groups:
            return []
        table = plain_table("class", "group", right=["irreps", "logits", "lookup", "passes"])
        for one in analysis.groups:
            fit = one.logits
            shares = map(percent, (fit.logit_fve, fit.lookup_fve))
            passes = analysis.outcome in LEARNED and not fit.obstacle
            count = f"{len(fit.tested)} of {len(fit.similarities)}"
            table.add_row(one.name, one.group, count, *shares, "yes" if passes else "no")
        return [table]


def table_columns(kind: str, history: pd.DataFrame | None) -> dict[str, Any]:
    """Return the columns of a sweep that every table has, whichever analysis it gets."""
    held_out = "test_accuracy", "unleaked_accuracy"
    grok_step = None if history is None else first_solved(history, *held_out)
    return {"structure": kind, "grok_step": grok_step}
