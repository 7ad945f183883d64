"""From measurements to a verdict in plain sentences, by stated rules."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from grokscope.analysis.composition.result import Accuracy, IrrepEvidence, Loss, Outcome
from grokscope.groups import Group
from grokscope.runs import Metrics

SOLVED = 0.99
"""The accuracy at which a set of pairs counts as learned."""

SMALL_ORDER = 16
"""Groups below this order often fail to grok."""

_SUFFICIENT = 0.1  # a restricted loss below this: the key irreps alone give the answer
_NECESSARY = 0.5  # an excluded loss above this share of a guess's: nothing else does


class Verdict(NamedTuple):
    outcome: Outcome
    explained: bool
    headline: str
    findings: list[str]
    warnings: list[str]


def judge(
    group: Group,
    accuracy: Accuracy,
    loss: Loss,
    key: Sequence[IrrepEvidence],
    history: Sequence[Metrics],
) -> Verdict:
    outcome, guess = _outcome(accuracy, group.order), math.log(group.order)
    findings = [_performance(accuracy, group.order), *_timeline(history)]
    if outcome not in ("generalised", "fitted"):
        headline = {
            "partial": f"The network has only partly generalised on {group.name}.",
            "memorised": f"The network has not generalised on {group.name}: it only memorised.",
            "unfitted": f"The network has not generalised on {group.name}, nor fitted its data.",
        }[outcome]
        findings += ["No algorithm is claimed.", _advice(outcome, group.order)]
        warning = (
            "The network has not generalised, so its key irreps and restricted loss show no "
            "algorithm: they are computed with every pair's true product, and can look good anyway."
        )
        return Verdict(outcome, False, headline, findings, [warning])

    necessary = loss.excluded is None or loss.excluded > _NECESSARY * guess
    embedded = [irrep for irrep in key if _is_embedded(irrep)]
    explained = bool(embedded) and loss.restricted < _SUFFICIENT and necessary
    did = (
        f"generalised on {group.name}" if outcome == "generalised" else f"fits {group.name}'s table"
    )
    if explained:
        headline = f"The network {did}, and multiplies through {_listing(embedded)}."
    else:
        headline = f"The network {did}, but the irreps' characters do not account for it."
    if key:
        findings += _evidence(key, loss, guess)
    return Verdict(outcome, explained, headline, findings, _warnings(outcome, key))


def first_step(history: Sequence[Metrics], accuracy: str) -> int | None:
    """The first measured step at which that column of the history reached `SOLVED`."""
    return next((row.step for row in history if getattr(row, accuracy) >= SOLVED), None)


def percent(share: float) -> str:
    """Only exactly 1 is shown as 100%."""
    if share in (0, 1):
        return f"{share:.0%}"
    return f"{min(share, 0.9999):.2%}" if share > 0.999 else f"{share:.1%}"


def _outcome(accuracy: Accuracy, order: int) -> Outcome:
    held_out = accuracy.all if accuracy.test is None else accuracy.test
    if held_out >= SOLVED:
        return "fitted" if accuracy.test is None else "generalised"
    if accuracy.test is not None and accuracy.test > (1 + 1 / order) / 2:
        return "partial"
    return "memorised" if (accuracy.train or 0) >= SOLVED else "unfitted"


def _performance(accuracy: Accuracy, order: int) -> str:
    if accuracy.train is None or accuracy.test is None:
        return f"It gets {percent(accuracy.all)} of all {order**2:,} pairs right."
    return (
        f"It gets {percent(accuracy.test)} of the unseen pairs right, and "
        f"{percent(accuracy.train)} of its training pairs. Guessing gets {percent(1 / order)}."
    )


def _timeline(history: Sequence[Metrics]) -> list[str]:
    fitted, generalised = (
        first_step(history, "train_accuracy"),
        first_step(history, "test_accuracy"),
    )
    if fitted is None:
        return []
    later = "" if generalised is None else f", and on the unseen pairs by step {generalised:,}"
    return [f"It reached {SOLVED:.0%} on the training pairs by step {fitted:,}{later}."]


def _advice(outcome: Outcome, order: int) -> str:
    if outcome == "unfitted":
        return "More steps, a smaller learning rate or a wider network may help."
    if order < SMALL_ORDER:
        return (
            f"With only {order**2} pairs, this group is probably too small to grok. "
            "A train fraction of 1 shows how a network fits its whole table."
        )
    return "More steps or a larger train fraction may let it grok."


def _is_embedded(irrep: IrrepEvidence) -> bool:
    return max(irrep.fve.W_a, irrep.fve.W_b) >= 1e-3


def _listing(key: Sequence[IrrepEvidence]) -> str:
    *most, last = names = [irrep.name for irrep in key]
    if len(names) > 5:
        strongest = max(key, key=lambda irrep: irrep.logit_similarity)
        return f"{len(names)} irreps, led by {strongest.name}"
    return f"the irreps {', '.join(most)} and {last}" if most else f"the irrep {last}"


def _evidence(key: Sequence[IrrepEvidence], loss: Loss, guess: float) -> list[str]:
    logits = sum(irrep.logit_similarity**2 for irrep in key)
    embeddings = sum(irrep.fve.W_a + irrep.fve.W_b for irrep in key) / 2
    removal = (
        ""
        if loss.excluded is None
        else f" Without it, the training loss is {loss.excluded:.3g}; guessing gives {guess:.3g}."
    )
    return [
        f"The key irreps explain {percent(logits)} of the variance of the logits, through their "
        f"characters χ(abc⁻¹), and {percent(embeddings)} of that of the embeddings.",
        f"With only their ρ(ab) left in the hidden layer, the loss on all pairs goes from "
        f"{loss.all:.2g} to {loss.restricted:.2g}.{removal}",
    ]


def _warnings(outcome: Outcome, key: Sequence[IrrepEvidence]) -> list[str]:
    warnings = []
    if outcome == "fitted":
        warnings.append("No pairs are known to be unseen, so generalisation was not tested.")
    if absent := [irrep.name for irrep in key if not _is_embedded(irrep)]:
        warnings.append(
            f"Key by logit similarity, but with under 0.1% of the embeddings: {', '.join(absent)}. "
            "That may be a by-product of the other irreps' neurons."
        )
    return warnings
