"""Which irreps a network uses in each group that lies inside its table."""

from collections.abc import Sequence
from typing import Any

from rich.console import RenderableType

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Rows, Section
from grokscope.analyses.behaviour.performance import performance_of
from grokscope.analyses.behaviour.table_circuit import table_circuit
from grokscope.analyses.irreps.pages.opening import of_parts
from grokscope.analyses.irreps.parts.explain import measure
from grokscope.analyses.irreps.parts.parts import find_parts
from grokscope.analyses.irreps.parts.regression import Regression
from grokscope.analyses.irreps.parts.verdict import conclude
from grokscope.analyses.irreps.results.parts import TableAnalysis
from grokscope.analyses.irreps.variables.mechanism import mechanism_of
from grokscope.analyses.irreps.whole.sweep_row import COLUMNS
from grokscope.analyses.subject import TableSubject
from grokscope.analyses.sweep_row import SweepColumns, SweepRow
from grokscope.figures.terminal import plain_table
from grokscope.results import LEARNED, percent
from grokscope.tasks.base import Task
from grokscope.tasks.tables.task import FixedTask


class IrrepsInParts(Analyser):
    title, fields = "Irreps", TableAnalysis
    curves = {"irrep_history": ("irrep", "logit_similarity")}  # noqa: RUF012
    columns = SweepColumns({"logit_fve": COLUMNS.columns["logit_fve"]})

    def needs(self, task: Task) -> bool:
        return isinstance(task, FixedTask) and task.whole_group is None

    def measure(self, subject: TableSubject, known: Known) -> Measured:
        return measure(table_circuit(subject), known.fields["outcome"], mechanism_of(subject))

    def claims(self, result: TableAnalysis, subject: TableSubject, curves: Curves | None) -> Claims:
        performance, history = performance_of(result, "example"), curves.history if curves else None
        table = subject.task.table
        is_found = bool((mechanism := mechanism_of(subject)) and not mechanism.obstacle)
        claims = conclude(result, performance, table, history, has_mechanism=is_found)
        return of_parts(claims, result, table)

    def at_step(self, subject: TableSubject, final: TableSubject) -> Rows:
        """Measure the logit similarities in the table's first group, if it has one."""
        rows = [
            {"irrep": name, "logit_similarity": value}
            for part in find_parts(subject.task.table)[:1]
            for name, value in Regression(subject.network, part).characters.similarities.items()
        ]
        return {"irrep_history": rows}

    def section(
        self, result: TableAnalysis, subject: TableSubject, curves: Curves | None, examples: Any
    ) -> Section:
        from grokscope.analyses.irreps.parts.page import section  # which loads Altair

        return section(result, table_circuit(subject), curves)

    def sweep_row(self, result: TableAnalysis, curves: Curves) -> SweepRow:
        logit_fve = result.groups[0].logits.logit_fve if result.groups else None
        return SweepRow({"used_irreps": " ".join(result.used_irreps), "logit_fve": logit_fve})

    def details(
        self, result: TableAnalysis, examples: Sequence[dict[str, Any]]
    ) -> list[RenderableType]:
        if result.structure.kind != "monoid" or not result.groups:
            return []
        table = plain_table("class", "group", right=["irreps", "logits", "lookup", "passes"])
        for one in result.groups:
            fit = one.logits
            shares = map(percent, (fit.logit_fve, fit.lookup_fve))
            passes = result.outcome in LEARNED and not fit.obstacle
            count = f"{len(fit.tested)} of {len(fit.similarities)}"
            table.add_row(one.name, one.group, count, *shares, "yes" if passes else "no")
        return [table]
