"""The verdict on a table, in plain sentences. docs/reference/tables.md has the rules."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from grokscope.analyses.base import Claims
from grokscope.analyses.behaviour.outcome import first_solved, was_tested
from grokscope.analyses.behaviour.performance import TablePerformance, accuracy_text
from grokscope.analyses.irreps.parts.parts import find_parts
from grokscope.analyses.irreps.results.parts import ActionFit, GroupEvidence, TableAnalysis
from grokscope.analyses.irreps.wording import (
    FOLLOWS_ANOTHER,
    OBSTACLES,
    Wording,
    input_sentence,
    listing,
)
from grokscope.results import LEARNED, SOLVED, percent
from grokscope.tables.table import Table

_COVERED = 0.5  # of the examples, whose values must come from groups that are explained
_UNTOLD = ", but we could not tell how, because "


def conclude(
    result: TableAnalysis,
    performance: TablePerformance,
    table: Table,
    history: pd.DataFrame | None,
    *,
    has_mechanism: bool,
) -> Claims:
    findings = [*_timeline(result, history)]
    if result.outcome not in LEARNED and has_mechanism:
        return Claims([*findings, FOLLOWS_ANOTHER])
    if result.outcome not in LEARNED:
        findings += [f"No algorithm is claimed. {performance.advice()}"]
        if result.structure.kind == "none":
            findings += ["Some tables with no known structure never grok."]
        return Claims(findings)

    parts, action = find_parts(table), result.action
    wordings = [Wording.in_table(table, part.group) for part in parts]
    if result.structure.kind == "monoid":
        ending = _monoid_ending(result, result.explained)
        findings += _monoid_evidence(result)
    elif action and explains_action(action, result.structure.kind):
        used = wordings[0].phrase(action.used_irreps)
        ending = f", and moves {action.point} by matrices that stand for the elements ({used})."
        findings += action_sentences(action)
    else:
        ending = _ending(result, wordings)
        for evidence, wording, part in zip(result.groups, wordings, parts, strict=True):
            findings += _evidence(evidence, wording, part.is_product)
        findings += action_sentences(action) if action else ()
    return Claims(findings, headline=performance.success(table.name, ending))


def characters_explain(groups: list[GroupEvidence]) -> bool:
    """The group of the structure must pass, and all that pass must cover half of the table."""
    passed = [one for one in groups if not one.logits.obstacle]
    is_first = bool(passed) and passed[0] is groups[0]
    return is_first and sum(one.share for one in passed) >= _COVERED


def explains_action(action: ActionFit, kind: str) -> bool:
    return kind != "monoid" and action.passes and bool(action.used_irreps)


def _timeline(result: TableAnalysis, history: pd.DataFrame | None) -> Iterator[str]:
    if history is None or (fitted := first_solved(history, "train_accuracy")) is None:
        return
    step = first_solved(history, "test_accuracy", "unleaked_accuracy")
    is_told = step is not None and was_tested(result.outcome)
    later = f", and on the unseen ones by step {step:,}" if is_told else ""
    yield f"It first reached {SOLVED:.0%} on the training examples by step {fitted:,}{later}."


def _ending(result: TableAnalysis, wordings: list[Wording]) -> str:
    if not result.groups:
        return f"{_UNTOLD}our tests need a group, and none was found in the table."
    if obstacle := result.groups[0].logits.obstacle:
        return f"{_UNTOLD}{OBSTACLES[obstacle]}."
    if (share := result.groups[0].share) < _COVERED:
        return f"{_UNTOLD}only {percent(share)} of its examples lie in the group that was tested."
    return wordings[0].ending(result.groups[0].logits.tested)


def _evidence(evidence: GroupEvidence, wording: Wording, is_product: bool) -> Iterator[str]:
    fit = evidence.logits
    lookup = f"A lookup table explains {percent(fit.lookup_fve)}"
    if fit.obstacle in ("lookup", "one_irrep"):
        yield (
            f"All irreps' characters explain {percent(fit.characters_fve)} of the variance of the "
            f"logits. {lookup}, and its one-hot logits are a sum of those characters too."
        )
    elif fit.obstacle == "insufficient" and (fit.kept_accuracy >= SOLVED or not fit.tested):
        yield (
            f"All irreps' characters explain only {percent(fit.characters_fve)} of the variance "
            "of the logits."
        )
    else:
        yield (
            f"The characters of {wording.phrase(fit.tested)} explain {percent(fit.logit_fve)} of "
            f"the variance of the logits. {lookup}. That part of the logits gets "
            f"{accuracy_text(fit.kept_accuracy)} of {fit.sample:,} examples right, and the rest "
            f"{percent(fit.removed_accuracy)}."
        )
    if evidence.inputs and is_product and len(fit.tested) < len(fit.similarities):
        yield input_sentence(evidence.inputs, "examples")
    yield from embedding_sentences(evidence, wording)
    if not (fit.obstacle or is_product):
        yield "The steps inside its neurons are not traced."


def embedding_sentences(evidence: GroupEvidence, wording: Wording) -> Iterator[str]:
    """Say which irreps each embedding can be cut down to."""
    for one in evidence.embeddings:
        if not (one.sufficient and one.dimensions):
            continue
        if one.dimensions[0] == one.dimensions[1]:
            yield f"The embedding of {one.input} could not be cut down to fewer irreps."
            continue
        yield (
            f"With the embedding of {one.input} cut down to "
            f"{replace(wording, variable='').phrase(one.sufficient)} ({one.dimensions[0]} of "
            f"{one.dimensions[1]} dimensions), it gets {percent(one.kept_accuracy or 0)} of "
            f"{one.sample:,} examples right. With only the rest, it gets "
            f"{percent(one.removed_accuracy or 0)}."
        )


def action_sentences(fit: ActionFit) -> Iterator[str]:
    """State the account of the neurons on an action, its fit and its ablations."""
    g, x, removed = fit.element, fit.point, fit.removed_accuracy
    count = sum(irrep.neurons for irrep in fit.irreps)
    if not count:
        yield f"No neuron was found to read {g} as one entry of an irrep's matrix."
        return
    yield (
        f"{count:,} of its {fit.neurons:,} neurons read {g} mainly as one entry uᵀρ({g})v of one "
        f"irrep's matrix. Suppose that each reads {x} along v and writes along u, with a constant "
        f"for each orbit. That has {fit.parameters:,} parameters, explains "
        f"{percent(max(fit.logit_fve, 0))} of the variance of the logits, and gets "
        f"{accuracy_text(fit.kept_accuracy)} right. With the elements shuffled, it explains "
        f"{percent(max(fit.shuffled_fve, 0))}."
    )
    yield (
        f"Removing those parts leaves the network with {percent(removed.element)} right for {g}, "
        f"{percent(removed.point)} for {x} and {percent(removed.output)} for the output. Guessing "
        f"within the orbit of {x} gets {percent(fit.orbit_accuracy)}."
        + ("" if fit.passes else " That is not enough to call it the mechanism.")
    )


def _monoid_ending(result: TableAnalysis, explained: bool) -> str:
    if not explained:
        obstacle = result.groups[0].logits.obstacle if result.groups else None
        if obstacle:
            return f"{_UNTOLD}within its first group {OBSTACLES[obstacle]}."
        return f"{_UNTOLD}the groups that pass our tests give under half of the answers."
    passed = [one for one in result.groups if not one.logits.obstacle]
    where = "its group of units" if len(passed) == 1 else f"each of {len(passed)} groups inside it"
    return f", and within {where} multiplies through a few matrices that stand for the elements."


def _monoid_evidence(result: TableAnalysis) -> Iterator[str]:
    if not (passed := [one for one in result.groups if not one.logits.obstacle]):
        yield "In none of its groups do a few irreps pass the tests that a lookup table fails."
        return
    fits = listing([f"{percent(one.logits.logit_fve)} for {one.name}" for one in passed])
    yield (
        f"A few irreps pass the tests that a lookup table fails in groups that give "
        f"{percent(sum(one.share for one in passed))} of the answers. Of the variance of each "
        f"group's logits, their characters explain {fits}."
    )
    yield "Each fit is among the elements of one group. How it chooses the group is not explained."
