"""The measurements of the irreps of each group in a table."""

from collections.abc import Iterator

import numpy as np

from grokscope.analyses.base import Measured
from grokscope.analyses.behaviour.table_circuit import TableCircuit
from grokscope.analyses.irreps.characters import HELD
from grokscope.analyses.irreps.obstacles import input_obstacle
from grokscope.analyses.irreps.parts.action import fit_action
from grokscope.analyses.irreps.parts.embeddings import (
    embedding_irreps,
    fourier_shares,
    irreps_in_inputs,
)
from grokscope.analyses.irreps.parts.parts import MOST_CLASSES, Part, find_parts
from grokscope.analyses.irreps.parts.regression import Regression
from grokscope.analyses.irreps.parts.verdict import characters_explain, explains_action
from grokscope.analyses.irreps.results.parts import GroupEvidence
from grokscope.analyses.irreps.variables.mechanism import Mechanism
from grokscope.results import LEARNED, Certificate, Outcome


def measure(
    circuit: TableCircuit, outcome: Outcome, mechanism: Mechanism | None = None
) -> Measured:
    """A task that is one product in a group is judged by its `mechanism`."""
    table, is_learned = circuit.table, outcome in LEARNED
    groups = [_evidence(circuit, part, mechanism, ablate=is_learned) for part in find_parts(table)]
    action = fit_action(circuit.network, table)
    used = groups[0].logits.tested if characters_explain(groups) else []
    if action and explains_action(action, table.structure.kind):
        used = action.used_irreps
    fields = {
        "key_irreps": groups[0].logits.key_irreps if groups else [],
        "used_irreps": used if is_learned else [],
        "groups": groups,
        "action": action,
        "fourier": fourier_shares(circuit.network) if table.modulus else {},
        "certificate": Certificate(reason="The proof needs the whole table of one group."),
    }
    return Measured(fields, [*_limits(circuit)], shows_mechanism=bool(used))


def _evidence(
    circuit: TableCircuit, part: Part, mechanism: Mechanism | None, *, ablate: bool
) -> GroupEvidence:
    network, unread = circuit.network, set[str]()
    embeddings = [*embedding_irreps(network, part, ablate=ablate)]
    if embeddings and part.is_product:
        read = {
            k for one in embeddings for k in one.shares if one.shares[k] >= HELD * one.chance[k]
        }
        unread = {irrep.name for irrep in part.group.irreps} - read
    regression, inputs = Regression(network, part), None
    strong = [name for name in regression.characters.strong_irreps if name not in unread]
    fit = regression.fit([*(mechanism.weights if mechanism else ())] or strong)
    if mechanism:
        fit = fit.model_copy(update={"obstacle": mechanism.obstacle})
    if ablate and not fit.obstacle:
        irreps = [fit.tested] * len(network.sizes)
        if embeddings and not part.is_product:  # a word's inputs may hold other irreps
            irreps = [one.sufficient or fit.tested for one in embeddings]
        inputs = irreps_in_inputs(network, part, irreps)
        fit = fit if mechanism else fit.model_copy(update={"obstacle": input_obstacle(inputs)})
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
    if not circuit.network.embeddings:
        yield "No embeddings are known, so they are neither drawn nor edited."
    if any(len(part.sample) < np.sum(part.results >= 0) for part in parts):
        yield "The table is large, so the characters are fitted on a random sample of it."
    if sum(one.group.order > 1 for one in circuit.table.structure.classes) > MOST_CLASSES:
        yield f"Only the units and the largest groups are analysed, {MOST_CLASSES} at most."
