"""Which irreps a network multiplies through, for a table that is a group's or holds a whole one."""

from collections.abc import Callable, Sequence
from typing import Any

from rich.console import RenderableType
from rich.table import Table

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Rows, Section
from grokscope.analyses.behaviour.performance import performance_of
from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.disguised import DisguisedCircuit, group_circuit
from grokscope.analyses.irreps.measure import measure
from grokscope.analyses.irreps.pages.opening import of_whole_group
from grokscope.analyses.irreps.results.whole import Analysis
from grokscope.analyses.irreps.variables.mechanism import mechanism_of
from grokscope.analyses.irreps.whole import sweep_row
from grokscope.analyses.irreps.whole.curves import measure_step
from grokscope.analyses.irreps.whole.stopping import is_clean
from grokscope.analyses.irreps.whole.verdict import conclude
from grokscope.analyses.subject import TableSubject
from grokscope.analyses.sweep_row import SweepRow
from grokscope.figures.terminal import plain_table
from grokscope.results import percent
from grokscope.runs import Checkpoint
from grokscope.spec import CUSTOM, RunSpec
from grokscope.tasks.base import Task
from grokscope.tasks.tables.task import FixedTask


class NeedsWholeGroup(Analyser):
    def needs(self, task: Task) -> bool:
        return isinstance(task, FixedTask) and task.whole_group is not None


class Irreps(NeedsWholeGroup):
    title, fields, columns = "Irreps", Analysis, sweep_row.COLUMNS
    curves = {"progress": (), "irrep_history": ("irrep",)}  # noqa: RUF012

    def measure(self, subject: TableSubject, known: Known) -> Measured:
        circuit, mechanism = group_circuit(subject), mechanism_of(subject)
        assert mechanism
        found = measure(circuit, known, mechanism)
        scope = circuit.scope() if isinstance(circuit, DisguisedCircuit) else ()
        return found._replace(notes=[*found.notes, *scope])

    def claims(self, result: Analysis, subject: TableSubject, curves: Curves | None) -> Claims:
        circuit = group_circuit(subject)
        claims = conclude(result, performance_of(result, "pair"), circuit.wording)
        return of_whole_group(claims, result, circuit)

    def at_step(self, subject: TableSubject, final: TableSubject) -> Rows:
        return measure_step(group_circuit(subject).network, group_circuit(final).means)

    def section(
        self,
        result: Analysis,
        subject: TableSubject,
        curves: Curves | None,
        examples: Sequence[Any],
    ) -> Section:
        # A sweep's workers need no Altair.
        from grokscope.analyses.irreps.pages.disguise import notation
        from grokscope.analyses.irreps.pages.page import section

        circuit = group_circuit(subject)
        own = notation(circuit) if isinstance(circuit, DisguisedCircuit) else None
        return section(result, circuit, curves, own)

    def details(self, result: Analysis, examples: Sequence[dict[str, Any]]) -> list[RenderableType]:
        return [_used_irreps(result)] if result.explained else []

    def sweep_row(self, result: Analysis, curves: Curves) -> SweepRow:
        return sweep_row.summarise(result, curves.get("irrep_history"))

    def circuit(self, subject: TableSubject) -> Circuit:
        return group_circuit(subject)

    def lets_stop(self, spec: RunSpec, checkpoint: Checkpoint, subject: Callable[[], Any]) -> bool:
        # The embeddings of a user's module may not be known, and a stored run lacks its code.
        return spec.model == CUSTOM or is_clean(
            lambda: group_circuit(subject()).means, checkpoint.history
        )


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
