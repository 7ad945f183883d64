"""The whole analysis of a network on a table."""

from collections.abc import Iterator, Sequence

import numpy as np

from grokscope.results import Certificate
from grokscope.tasks.group.analysis.result import Structure
from grokscope.tasks.table.analysis.action import fit_action
from grokscope.tasks.table.analysis.characters import Regression
from grokscope.tasks.table.analysis.curves import TableCurves
from grokscope.tasks.table.analysis.embeddings import embedding_irreps, fourier_shares
from grokscope.tasks.table.analysis.parts import MOST_CLASSES, Part, find_parts
from grokscope.tasks.table.analysis.result import Chance, Examples, GroupEvidence, TableAnalysis
from grokscope.tasks.table.analysis.verdict import conclude, find_outcome
from grokscope.tasks.table.circuit import TableCircuit
from grokscope.tasks.table.table import Table

_READ = 0.5  # an irrep's share of an embedding, over its share by chance


def explain(
    circuit: TableCircuit, curves: TableCurves | None, notes: Sequence[str], *, deep: bool
) -> TableAnalysis:
    table, scores = circuit.table, circuit._scores
    outcome = find_outcome(scores.accuracy, table.chance)
    is_learned = outcome in ("generalised", "fitted")
    groups = [_evidence(circuit, part, ablate=is_learned) for part in find_parts(table)]
    measured = TableAnalysis(
        task=table.name,
        structure=Structure(kind=table.structure.kind, group=table.structure.group_name),
        outcome=outcome,
        accuracy=scores.accuracy,
        loss=scores.loss,
        chance=chance_of(table),
        examples=count_examples(circuit),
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
    defined, train, unleaked = circuit.table.values >= 0, circuit._train_mask, circuit._unleaked
    return Examples(
        all=defined.sum(),
        undefined=circuit.table.n_undefined,
        train=None if train is None else np.sum(defined & train),
        test=None if train is None else np.sum(defined & ~train),
        unleaked=None if unleaked is None else unleaked.sum(),
    )


def _evidence(circuit: TableCircuit, part: Part, *, ablate: bool) -> GroupEvidence:
    network, unread = circuit._network, set[str]()
    embeddings = [*embedding_irreps(network, part, ablate=ablate)]
    if embeddings and part.is_product:
        read = {
            k for one in embeddings for k in one.shares if one.shares[k] >= _READ * one.chance[k]
        }
        unread = {irrep.name for irrep in part.group.irreps} - read
    return GroupEvidence(
        name=part.name,
        group=part.group.name,
        order=part.group.order,
        share=np.sum(part.results >= 0) / np.sum(circuit.table.values >= 0),
        logits=Regression(network, part).fit(unread),
        embeddings=embeddings,
    )


def _limits(circuit: TableCircuit) -> Iterator[str]:
    parts = find_parts(circuit.table)
    if not circuit._network.embeddings:
        yield "No embeddings are known, so only the logits are analysed."
    if circuit._train_mask is None:
        yield "The train split is not known, so there are no train and test figures."
    if any(len(part.sample) < np.sum(part.results >= 0) for part in parts):
        yield "The table is large, so the characters are fitted on a random sample of it."
    if sum(one.group.order > 1 for one in circuit.table.structure.classes) > MOST_CLASSES:
        yield f"Only the units and the largest groups are analysed, {MOST_CLASSES} at most."
