"""From the measurements on a table to a verdict in plain sentences. docs/tasks.md has the rules."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from grokscope.groups import Group
from grokscope.results import SOLVED, at_least, percent, wilson
from grokscope.tasks.group.analysis.result import Accuracy, Outcome
from grokscope.tasks.group.analysis.wording import Wording, listing
from grokscope.tasks.table.analysis.parts import find_parts
from grokscope.tasks.table.analysis.result import ActionFit, Examples, GroupEvidence, TableAnalysis
from grokscope.tasks.table.table import Table

_LARGEST_SPLIT = 0.9  # with no split known, a higher accuracy is unlikely to be memory alone
_FEW = 100  # unleaked examples
_COVERED = 0.5  # of the examples, whose values must come from groups that are explained

OBSTACLES = {
    "one_irrep": "with one irrep in its logits an algorithm cannot be told from a lookup table",
    "lookup": "its logits cannot be told from a lookup table's",
    "insufficient": "the irreps' characters do not account for it",
    "unnecessary": "it does not rely on its strongest irreps alone",
}


def wording_of(table: Table, group: Group) -> Wording:
    """Return the words for a group's irreps in the user's own terms."""
    structure = table.structure
    disguise = " in disguise" if structure.kind == "disguised_group" else ""
    return replace(
        Wording.of(group),
        task=table.name,
        operation=f"{table.name} ({group.name}{disguise})",
        kind=structure.kind,
        variable=structure.frequencies_of or "",
    )


def find_outcome(accuracy: Accuracy, chance: float) -> Outcome:
    halfway = (1 + chance) / 2
    solved = max(SOLVED, halfway)  # one value may fill nearly all of the table
    if accuracy.unleaked is not None:
        if min(accuracy.unleaked, accuracy.test or 0) >= solved:
            return "generalised"
        if accuracy.unleaked > halfway:
            return "partial"
    elif accuracy.all >= solved:
        return "fitted"
    elif accuracy.train is None and accuracy.all >= min(5 * chance, halfway):
        return "partial" if accuracy.all > _LARGEST_SPLIT else "memorised"
    return "memorised" if (accuracy.train or 0) >= solved else "unfitted"


def conclude(result: TableAnalysis, table: Table, history: pd.DataFrame | None) -> TableAnalysis:
    """Return the analysis with its sentences, and with `explained` and `used_irreps` decided."""
    findings = [about(table), *_performance(result), *_timeline(history)]
    warnings = [*few_unleaked(result.accuracy, result.examples)]
    if result.outcome not in ("generalised", "fitted"):
        findings += [f"No algorithm is claimed. {_advice(result)}"]
        update = {"headline": _failure(result), "findings": findings, "warnings": warnings}
        return result.model_copy(update=update)

    if result.outcome == "fitted":
        warnings += ["No example is known to be new to it, so generalisation was not tested."]
    wordings = [wording_of(table, part.group) for part in find_parts(table)]
    used = result.groups[0].logits.tested if _characters_explain(result) else []
    if result.structure.kind == "monoid":
        ending = _monoid_ending(result, explained=bool(used))
        findings += _monoid_evidence(result)
    elif (action := result.action) and action.passes and action.used_irreps:
        used = action.used_irreps
        ending = f", and moves {action.point} by the matrices of {wordings[0].phrase(used)}."
        findings += action_sentences(action)
    else:
        ending = _ending(result, wordings)
        for evidence, wording in zip(result.groups, wordings, strict=True):
            findings += _evidence(evidence, wording)
        findings += action_sentences(action) if action else ()
    did = "generalised on" if result.outcome == "generalised" else "fits"
    return result.model_copy(
        update={
            "explained": bool(used),
            "used_irreps": used,
            "headline": f"The network {did} {table.name}{ending}",
            "findings": findings,
            "warnings": warnings,
        }
    )


def about(table: Table) -> str:
    """Say what the task is."""
    count = table.values.size - table.n_undefined
    undefined = f", and is undefined on {table.n_undefined:,} more" if table.n_undefined else ""
    return f"The task has {count:,} examples{undefined}. {table.structure}"


def few_unleaked(accuracy: Accuracy, examples: Examples) -> Iterator[str]:
    """Warn if leaks leave few examples to judge by."""
    count = examples.unleaked
    if accuracy.unleaked is not None and count and count < min(_FEW, examples.test or 0):
        low, high = map(percent, wilson(accuracy.unleaked, count))
        yield (
            f"Only {count} test examples are unleaked, so that accuracy could lie anywhere from "
            f"{low} to {high}. With split unleaked, all of them are."
        )


def _characters_explain(result: TableAnalysis) -> bool:
    """The group of the structure must pass, and all that pass must cover half of the table."""
    passed = [one for one in result.groups if not one.logits.obstacle]
    is_first = bool(passed) and passed[0] is result.groups[0]
    return is_first and sum(one.share for one in passed) >= _COVERED


def _failure(result: TableAnalysis) -> str:
    if result.outcome == "partial":
        return f"The network has only partly generalised on {result.task}."
    if result.outcome == "unfitted":
        return f"The network has not generalised on {result.task}, nor fitted its data."
    guess = "probably " if result.accuracy.train is None else ""
    return f"The network has not generalised on {result.task}: it {guess}only memorised."


def _advice(result: TableAnalysis) -> str:
    if result.accuracy.train is None:
        return "That is judged from its accuracy alone. Give its train split to be sure."
    if result.outcome == "unfitted":
        return "A wider network, less weight decay or more steps may fit the data."
    if result.structure.kind == "none":
        return "Some tables with no known structure grok with more data, and others never do."
    return "More steps, a wider network or a larger train fraction may let it grok."


def _accuracy(share: float) -> str:
    """Format an accuracy, so that one just short of the threshold does not seem to reach it."""
    return at_least(share) if share < SOLVED < share + 0.001 else percent(share)


def _performance(result: TableAnalysis) -> Iterator[str]:
    accuracy, examples = result.accuracy, result.examples
    guess = f"Always giving the commonest value gets {percent(result.chance.accuracy)}."
    if accuracy.train is None or accuracy.test is None:
        yield f"The network gets {_accuracy(accuracy.all)} of all examples right. {guess}"
        return
    yield (
        f"The network gets {_accuracy(accuracy.test)} of the {examples.test:,} unseen examples "
        f"right, and {_accuracy(accuracy.train)} of its training examples. {guess}"
    )
    leak = "could be copied from a training example, through a mirrored input or an equal row"
    if accuracy.unleaked is None:
        yield f"Every unseen answer {leak}."
    elif examples.unleaked != examples.test:
        yield (
            f"Some unseen answers {leak}. On the other {examples.unleaked:,} it gets "
            f"{_accuracy(accuracy.unleaked)}, and the verdict rests on those."
        )


def first_solved(history: pd.DataFrame, *columns: str) -> int | None:
    """Return the first step at which all of these accuracies that are known reach 99%."""
    known = history.filter(columns).dropna(axis=1, how="all")
    steps = history["step"][(known >= SOLVED).all(axis=1)]
    return None if known.empty or steps.empty else int(steps.iloc[0])


def _timeline(history: pd.DataFrame | None) -> Iterator[str]:
    if history is None or (fitted := first_solved(history, "train_accuracy")) is None:
        return
    step = first_solved(history, "test_accuracy", "unleaked_accuracy")
    later = "" if step is None else f", and on the unseen ones by step {step:,}"
    yield f"It first reached {SOLVED:.0%} on the training examples by step {fitted:,}{later}."


def _ending(result: TableAnalysis, wordings: list[Wording]) -> str:
    if not result.groups:
        return ". How is not explained, as no group was found in the table."
    if obstacle := result.groups[0].logits.obstacle:
        return f", but {OBSTACLES[obstacle]}."
    if (share := result.groups[0].share) < _COVERED:
        return f", but only {percent(share)} of its examples lie in the group that was tested."
    return f", and computes it through {wordings[0].phrase(result.groups[0].logits.tested)}."


def _evidence(evidence: GroupEvidence, wording: Wording) -> Iterator[str]:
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
            f"the variance of the logits. {lookup}. That part alone gets "
            f"{_accuracy(fit.kept_accuracy)} right, and the rest {percent(fit.removed_accuracy)}."
        )
    yield from embedding_sentences(evidence, wording)
    if not fit.obstacle:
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
            f"{one.dimensions[1]} dimensions), it gets {percent(one.kept_accuracy or 0)} right. "
            f"With only the rest, it gets {percent(one.removed_accuracy or 0)}."
        )


def action_sentences(fit: ActionFit) -> Iterator[str]:
    """State the account of the neurons on an action, its fit and its ablations."""
    g, x, removed = fit.element, fit.point, fit.removed_accuracy
    count = sum(irrep.neurons for irrep in fit.irreps)
    if not count:
        yield f"No neuron reads {g} as one entry of an irrep's matrix."
        return
    yield (
        f"{count:,} of its {fit.neurons:,} neurons read {g} mainly as one entry uᵀρ({g})v of one "
        f"irrep's matrix. Suppose that each reads {x} along v and writes along u, with a constant "
        f"for each orbit. That has {fit.parameters:,} parameters, explains "
        f"{percent(max(fit.logit_fve, 0))} of the variance of the logits, and gets "
        f"{_accuracy(fit.kept_accuracy)} right. With the elements shuffled, it explains "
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
        return ", but the irreps of the groups inside it do not explain how."
    passed = [one for one in result.groups if not one.logits.obstacle]
    where = "its group of units" if len(passed) == 1 else f"each of {len(passed)} groups inside it"
    return f", and within {where} multiplies through a few irreps."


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
