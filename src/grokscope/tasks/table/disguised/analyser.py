"""The group analysis of a group in disguise, with every score taken on the user's own table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from grokscope.runs.records import Origin
from grokscope.tasks.group.accounts.verdict import findings
from grokscope.tasks.group.analyser import GroupAnalyser
from grokscope.tasks.group.analysis.curves import Curves
from grokscope.tasks.group.analysis.result import Analysis
from grokscope.tasks.group.analysis.verdict import conclude
from grokscope.tasks.group.layers.explain import layer_findings
from grokscope.tasks.sweep_row import SweepRow
from grokscope.tasks.table.analyser import table_columns
from grokscope.tasks.table.analysis.curves import history_table
from grokscope.tasks.table.analysis.explain import chance_of, count_examples
from grokscope.tasks.table.analysis.verdict import about
from grokscope.tasks.table.disguised.certificate import extend
from grokscope.tasks.table.disguised.circuit import DisguisedCircuit

if TYPE_CHECKING:
    from grokscope.report.page import Page


class DisguisedAnalyser(GroupAnalyser):
    def curves(self, circuits: Iterable[tuple[int, Any]], final: Any) -> Curves:
        rows = {}

        def scored() -> Iterator[tuple[int, DisguisedCircuit]]:
            for step, circuit in circuits:
                rows[step] = circuit._whole._scores.history_row()
                yield step, circuit

        return super().curves(scored(), final)._replace(history=history_table(rows))

    def explain(
        self, circuit: Any, curves: Curves | None, notes: Sequence[str], *, deep: bool
    ) -> Analysis:
        of_group = super().explain(circuit, curves, notes, deep=deep)
        table, scores = circuit.table, circuit._whole._scores
        result = of_group.model_copy(
            update={
                "accuracy": scores.accuracy,
                "examples": count_examples(circuit._whole),
                "loss": of_group.loss.model_copy(update=dict(scores.loss)),
                "chance": of_group.chance.model_copy(update=dict(chance_of(table))),
                "certificate": extend(of_group.certificate, circuit),
                "notes": [*of_group.notes, *_scope(circuit)],
            }
        )
        result = result.model_copy(update=conclude(result, circuit._wording)._asdict())
        if result.certificate.proven and table.structure.absorbing is not None:
            result.notes.append("The proof checks the inputs that are set aside one by one.")
        tested = circuit._wording.phrase(result.usage.tested)
        located = layer_findings(result.layers, result.clock_or_pizza, tested)
        sentences = [*result.findings, *located, *findings(result), about(table)]
        return result.model_copy(update={"findings": sentences})

    def page(
        self,
        analysis: Analysis,
        circuit: Any,
        curves: Curves | None,
        origin: Origin,
        examples: Sequence[Any],
    ) -> "Page":
        from grokscope.tasks.group.report.page import page
        from grokscope.tasks.table.report.notation import notation

        return page(analysis, circuit, curves, origin, notation(circuit))

    def sweep_row(self, analysis: Analysis, tables: Mapping[str, pd.DataFrame]) -> SweepRow:
        row = super().sweep_row(analysis, tables)
        own = table_columns(analysis.structure.kind, tables.get("history"))
        return row._replace(values=row.values | own)


def _scope(circuit: DisguisedCircuit) -> Iterator[str]:
    """Say where the group's pairs and logits are not the table's."""
    table, numbering, group = circuit.table, circuit._numbering, circuit.group
    empty = int(np.sum(table.values[np.ix_(numbering.left, numbering.right)] < 0))
    defined = table.values.size - table.n_undefined
    if empty or defined != group.order**2 or table.n_values != group.order:
        yield (
            f"Accuracy and loss cover the task's {defined:,} examples and all of its logits. "
            f"Irreps and ablations are measured on the {group.order**2:,} pairs of "
            f"{group.name}, with its {group.order} logits."
        )
    if empty:
        yield f"The table leaves {empty:,} of those pairs empty. The group's product fills them."
    if any(np.sum(elements >= 0) > group.order for elements in table.structure.inputs):
        yield "Of the inputs that act alike, only the first of each is analysed."
