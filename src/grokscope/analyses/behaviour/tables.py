"""How well a network does on a table."""

from typing import Any

import numpy as np

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Rows
from grokscope.analyses.behaviour.outcome import first_solved
from grokscope.analyses.behaviour.performance import (
    Chance,
    Examples,
    Structure,
    TablePerformance,
    TableVerdict,
    noisy_accuracy,
    performance_of,
)
from grokscope.analyses.behaviour.table_circuit import TableCircuit, table_circuit
from grokscope.analyses.subject import TableSubject
from grokscope.analyses.sweep_row import Column, SweepColumns, SweepRow
from grokscope.results import LEARNED
from grokscope.tables.table import Table
from grokscope.tasks.base import Task
from grokscope.tasks.tables.task import FixedTask


class TableBehaviour(Analyser):
    title, fields, judges = "Accuracy", TableVerdict, True
    curves = {"history": ()}  # noqa: RUF012
    columns = SweepColumns(
        {"test_loss": Column("Test loss", ".1e"), "test_accuracy": Column(None, ".2%")},
        accuracy="unleaked_accuracy",
    )

    def needs(self, task: Task) -> bool:
        return isinstance(task, FixedTask)

    def measure(self, subject: TableSubject, known: Known) -> Measured:
        task, circuit = subject.task, table_circuit(subject)
        table, scores = task.table, circuit.scores
        accuracy, history = scores.accuracy, known.curves.history if known.curves else None
        noisy = noisy_accuracy(history)
        examples = Examples.of(table.values, subject.train_mask, circuit.unleaked)
        fields = {
            "task": task.name,
            "structure": Structure(kind=task.structure_kind, group=task.group_name),
            "outcome": TablePerformance(accuracy, examples, table.chance, "example", noisy).outcome,
            "examples": examples,
            "accuracy": accuracy,
            "noisy_accuracy": noisy,
            "loss": scores.loss,
            "chance": _chance(table),
        }
        no_split = "The train split is not known, so there are no train and test figures."
        return Measured(fields, [no_split] * (subject.train_mask is None))

    def claims(self, result: TableVerdict, subject: TableSubject, curves: Curves | None) -> Claims:
        noun = "pair" if subject.task.whole_group else "example"
        performance, task = performance_of(result, noun), result.task
        findings = [*performance.findings()]
        if not subject.task.is_group:
            findings.append(_about(subject.task.table))
        claims = Claims(findings, learned=performance.summary(task))
        if result.outcome not in LEARNED:
            return claims._replace(headline=performance.failure(task), advice=performance.advice())
        warnings = [*performance.warnings()]
        return claims._replace(warnings=warnings, headline=performance.success(task, "."))

    def at_step(self, subject: TableSubject, final: TableSubject) -> Rows:
        row = table_circuit(subject).scores.history_row()
        if subject.task.is_group:  # as in the history that training keeps
            row.pop("unleaked_accuracy", None)
        return {"history": [row]}

    def sweep_row(self, result: TableVerdict, curves: Curves) -> SweepRow:
        history = curves.get("history")
        held_out = "test_accuracy", "unleaked_accuracy"
        row: dict[str, Any] = {
            "structure": result.structure.kind,
            "grok_step": None if history is None else first_solved(history, *held_out),
            "test_accuracy": result.accuracy.test,
            "unleaked_accuracy": result.accuracy.unleaked,
            "test_loss": result.loss.test,
        }
        return SweepRow(row)

    def circuit(self, subject: TableSubject) -> TableCircuit:
        return table_circuit(subject)


def _chance(table: Table) -> Chance:
    counts = np.bincount(table.values[table.values >= 0])
    shares = counts[counts > 0] / counts.sum()
    return Chance(accuracy=table.chance, loss=shares @ np.log(1 / shares))


def _about(table: Table) -> str:
    count = table.values.size - table.n_undefined
    undefined = f", and is undefined on {table.n_undefined:,} more" if table.n_undefined else ""
    return f"The task has {count:,} examples{undefined}. {table.structure}"
