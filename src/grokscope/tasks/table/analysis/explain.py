"""The whole analysis of a network on a table."""

from collections.abc import Iterator, Sequence

import numpy as np

from grokscope.results import LEARNED, Certificate
from grokscope.tasks.fixed.performance import Examples, TablePerformance, noisy_accuracy
from grokscope.tasks.group.analysis.inputs import input_obstacle
from grokscope.tasks.group.analysis.result import Structure
from grokscope.tasks.table.analysis.action import fit_action
from grokscope.tasks.table.analysis.characters import Regression
from grokscope.tasks.table.analysis.curves import TableCurves
from grokscope.tasks.table.analysis.embeddings import (
    embedding_irreps,
    fourier_shares,
    irreps_in_inputs,
)
from grokscope.tasks.table.analysis.parts import MOST_CLASSES, Part, find_parts
from grokscope.tasks.table.analysis.result import Chance, GroupEvidence, TableAnalysis
from grokscope.tasks.table.analysis.verdict import conclude
from grokscope.tasks.table.circuit import TableCircuit
from grokscope.tasks.table.table import Table

_READ = 0.5  # an irrep's share of an embedding, over its share by chance


def explain(
    circuit: TableCircuit, curves: TableCurves | None, notes: Sequence[str], *, deep: bool
) -> TableAnalysis:
    table, scores = circuit.table, circuit._scores
    accuracy, noisy = scores.accuracy, noisy_accuracy(curves and curves.history)
    examples = count_examples(circuit)
    outcome = TablePerformance(accuracy, examples, table.chance, "example", noisy).outcome
    groups = [_evidence(circuit, part, ablate=outcome in LEARNED) for part in find_parts(table)]
    measured = TableAnalysis(
        task=table.name,
        structure=Structure(kind=table.structure.kind, group=table.structure.group_name),
        outcome=outcome,
        accuracy=accuracy,
        noisy_accuracy=noisy,
        loss=scores.loss,
        chance=chance_of(table),
        examples=examples,
        key_irreps=groups[0].logits.key_irreps if groups else [],
        groups=groups,
        action=fit_action(circuit._network, table),
        fourier=fourier_shares(circuit._network) if table.modulus else {},
        certificate=Certificate(reason="The proof needs the whole table of one group."),
        notes=[*notes, *_limits(circuit)],
        deep=deep,
        # The verdict is drawn from all of the above.
        explained=False,
        used_irreps=[],
        headline="",
        findings=[],
        warnings=[],
    )
    return conclude(measured, table, curves and curves.history)


def chance_of(table: Table) -> Chance:
    counts = np.unique(table.values[table.values >= 0], return_counts=True)[1]
    shares = counts / counts.sum()
    return Chance(accuracy=table.chance, loss=shares @ np.log(1 / shares))


def count_examples(circuit: TableCircuit) -> Examples:
    return Examples.of(circuit.table.values, circuit._train_mask, circuit._unleaked)


def _evidence(circuit: TableCircuit, part: Part, *, ablate: bool) -> GroupEvidence:
    network, unread = circuit._network, set[str]()
    embeddings = [*embedding_irreps(network, part, ablate=ablate)]
    if embeddings and part.is_product:
        read = {
            k for one in embeddings for k in one.shares if one.shares[k] >= _READ * one.chance[k]
        }
        unread = {irrep.name for irrep in part.group.irreps} - read
    fit, inputs = Regression(network, part).fit(unread), None
    if ablate and not fit.obstacle:
        irreps = [fit.tested] * len(network.sizes)
        if embeddings and not part.is_product:  # a word's inputs may hold other irreps
            irreps = [one.sufficient or fit.tested for one in embeddings]
        inputs = irreps_in_inputs(network, part, irreps)
        fit = fit.model_copy(update={"obstacle": input_obstacle(inputs)})
    return GroupEvidence(
        name=part.name,
        group=part.group.name,
        order=part.group.order,
        share=np.sum(part.results >= 0) / np.sum(circuit.table.values >= 0),
        logits=fit,
        embeddings=embeddings,
        inputs=inputs,
    )


def _limits(circuit: TableCircuit) -> Iterator[str]:
    parts = find_parts(circuit.table)
    if not circuit._network.embeddings:
        yield "No embeddings are known, so they are neither drawn nor edited."
    if circuit._train_mask is None:
        yield "The train split is not known, so there are no train and test figures."
    if any(len(part.sample) < np.sum(part.results >= 0) for part in parts):
        yield "The table is large, so the characters are fitted on a random sample of it."
    if sum(one.group.order > 1 for one in circuit.table.structure.classes) > MOST_CLASSES:
        yield f"Only the units and the largest groups are analysed, {MOST_CLASSES} at most."
