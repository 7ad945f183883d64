"""From measurements to a verdict in plain sentences, by the rules in docs/methods.md."""

from collections.abc import Iterator
from typing import NamedTuple

from grokscope.results import SOLVED, at_least, percent
from grokscope.tasks.group.analysis.result import Accuracy, Analysis, Outcome
from grokscope.tasks.group.analysis.timeline import spike_warnings, timeline
from grokscope.tasks.group.analysis.wording import Wording

SMALL_ORDER = 16
"""Groups below this order often fail to grok."""

_LARGEST_SPLIT = 0.9  # with no split known, a higher accuracy is unlikely to be memory alone

_OBSTACLES = {
    "one_irrep": "with so few irreps an algorithm cannot be told from a lookup table",
    "lookup": "it cannot be told from a lookup table",
    "insufficient": "the irreps' characters do not account for it",
    "unnecessary": "it does not rely on its strongest irreps alone",
}


class Conclusion(NamedTuple):
    outcome: Outcome
    explained: bool
    used_irreps: list[str]
    headline: str
    findings: list[str]
    warnings: list[str]


def far_above_chance(accuracy: float, order: float) -> bool:
    return accuracy >= min(5 / order, (1 + 1 / order) / 2)


def conclude(result: Analysis, wording: Wording) -> Conclusion:
    chance = result.chance.accuracy
    outcome, task = _outcome(result.accuracy, chance), wording.operation
    findings = [*_performance(result.accuracy, chance), *timeline(result.dynamics)]
    spikes = spike_warnings(result.dynamics)
    if outcome not in ("generalised", "fitted"):
        headline = _failure(outcome, result.accuracy, task)
        findings += ["No algorithm is claimed.", _advice(outcome, result)]
        return Conclusion(outcome, False, [], headline, findings, [_caution(result), *spikes])

    did = f"generalised on {task}" if outcome == "generalised" else f"fits the table of {task}"
    if obstacle := result.usage.obstacle:
        used, headline = [], f"The network {did}, but {_OBSTACLES[obstacle]}."
    else:
        used = result.usage.tested
        verb = "multiplies" if task == result.group else "computes it"
        headline = f"The network {did}, and {verb} through {wording.phrase(used)}."
    findings += [*_evidence(result, wording), *_neuron_counts(result)]
    warnings = [*_warnings(outcome, result, wording), *spikes]
    return Conclusion(outcome, not obstacle, used, headline, findings, warnings)


def _outcome(accuracy: Accuracy, chance: float) -> Outcome:
    if accuracy.unleaked is not None:
        if min(accuracy.unleaked, accuracy.test or 0) >= SOLVED:
            return "generalised"
        if accuracy.unleaked > (1 + chance) / 2:
            return "partial"
    elif accuracy.all >= SOLVED:
        return "fitted"
    elif accuracy.train is None and far_above_chance(accuracy.all, 1 / chance):
        return "partial" if accuracy.all > _LARGEST_SPLIT else "memorised"
    return "memorised" if (accuracy.train or 0) >= SOLVED else "unfitted"


def _failure(outcome: Outcome, accuracy: Accuracy, task: str) -> str:
    if outcome == "partial":
        return f"The network has only partly generalised on {task}."
    if outcome == "unfitted":
        return f"The network has not generalised on {task}, nor fitted its data."
    guess = "probably " if accuracy.train is None else ""
    return f"The network has not generalised on {task}: it {guess}only memorised."


def _accuracy(share: float) -> str:
    """Format an accuracy, so that one just short of the threshold does not seem to reach it."""
    return at_least(share) if SOLVED - 0.001 < share < SOLVED else percent(share)


def _performance(accuracy: Accuracy, chance: float) -> Iterator[str]:
    guess = f"Guessing gets {percent(chance)}."
    if accuracy.train is None or accuracy.test is None:
        yield f"It gets {_accuracy(accuracy.all)} of all pairs right. {guess}"
        return
    yield (
        f"It gets {_accuracy(accuracy.test)} of the unseen pairs right, and "
        f"{_accuracy(accuracy.train)} of its training pairs. {guess}"
    )
    if accuracy.unleaked is None:
        yield "Every unseen pair's answer could be copied from a training pair, such as (b, a)."
    elif accuracy.unleaked != accuracy.test:
        yield (
            "Some answers could be copied from a training pair, such as (b, a). On the other "
            f"unseen pairs it gets {_accuracy(accuracy.unleaked)}."
        )


def _advice(outcome: Outcome, result: Analysis) -> str:
    if [cluster.name for cluster in result.clusters] == ["dead"]:
        return "Every neuron is dead, so more steps will not help. Try a smaller learning rate."
    if outcome == "unfitted":
        return "More steps, a smaller learning rate or a wider network may help."
    if result.accuracy.train is None:
        return "That is judged from its accuracy alone. Give its train split to be sure."
    if result.order < SMALL_ORDER:
        return (
            f"With only {result.order**2} pairs, this group is probably too small to grok. "
            "A train fraction of 1 shows how a network fits its whole table."
        )
    return "More steps or a larger train fraction may let it grok."


def _caution(result: Analysis) -> str:
    loss = result.loss
    caution = (
        "The network has not generalised, so its key irreps and restricted loss show no "
        "algorithm: they are computed with every pair's true product, and can look good anyway."
    )
    if loss.restricted is None or loss.restricted_to_unseen is None:
        return caution
    return (
        f"{caution} From unseen pairs alone the restricted loss is "
        f"{loss.restricted_to_unseen:.3g}, against {loss.restricted:.3g}."
    )


def _evidence(result: Analysis, wording: Wording) -> Iterator[str]:
    usage = result.usage
    lookup = f"A lookup table explains {percent(usage.lookup_fve)}"
    if usage.obstacle in ("lookup", "one_irrep"):
        yield (
            f"{lookup} of the variance of the logits. Its one-hot logits are a sum of all the "
            "irreps' characters, so finding those shows no algorithm. None is claimed."
        )
        return
    if not usage.tested:
        return
    tested = [irrep for irrep in result.irreps if irrep.name in usage.tested]
    shares = [share for irrep in tested for share in (irrep.fve.W_a, irrep.fve.W_b) if share]
    embeddings = f", and {percent(sum(shares) / 2)} of that of the embeddings" if shares else ""
    if usage.obstacle:
        yield f"The candidates were {wording.phrase(usage.tested)}."
    these = "They" if usage.obstacle else "The irreps that it uses"
    yield (
        f"{these} explain {percent(usage.logit_fve)} of the variance of the logits, through their "
        f"characters χ(abc⁻¹){embeddings}. {lookup} of the logits."
    )
    if result.loss.restricted is None:
        kept = "those characters left"
    else:
        kept = f"their ρ(ab){' and the mean' if usage.keeps_mean else ''} left in the hidden layer"
    yield (
        f"With only {kept}, the loss on all pairs goes from {result.loss.all:.2g} to "
        f"{usage.kept.loss.all:.2g}. With only the rest it is {usage.removed.loss.all:.3g}; "
        f"guessing gives {result.chance.loss:.3g}."
    )
    if usage.obstacle == "insufficient":
        yield f"By themselves they get {_accuracy(usage.kept.accuracy.all)} of all pairs right."
    elif usage.obstacle == "unnecessary":
        yield f"Without them it gets {percent(usage.removed.accuracy.all)} of all pairs right."
    else:
        yield from _unused_key_irreps(result, wording)


def _unused_key_irreps(result: Analysis, wording: Wording) -> Iterator[str]:
    usage = result.usage
    if usage.by_products:
        yield (
            f"The logits also hold a little of {wording.phrase(usage.by_products)}, with no sign "
            "that the network reads that from its inputs: probably a by-product of the activation "
            "function."
        )
    if spare := [k for k in result.key_irreps if k not in (*usage.tested, *usage.by_products)]:
        yield f"It also reads {wording.phrase(spare)}, which it does not need."


def _neuron_counts(result: Analysis) -> Iterator[str]:
    """Yield a sentence with the numbers of single-irrep, mixed and dead neurons."""
    if sizes := {cluster.name: len(cluster.neurons) for cluster in result.clusters}:
        mixed, dead = sizes.pop("mixed", 0), sizes.pop("dead", 0)
        yield (
            f"Of its {sum(sizes.values()) + mixed + dead:,} neurons, {sum(sizes.values()):,} read "
            f"a single irrep, {mixed:,} a mixture, and {dead:,} add next to nothing to the logits."
        )


def _warnings(outcome: Outcome, result: Analysis, wording: Wording) -> Iterator[str]:
    if outcome == "fitted":
        yield "No pairs are known to be new to the network, so generalisation was not tested."
    near = [irrep.name for irrep in result.irreps if "near_threshold" in irrep.flags]
    if not result.usage.obstacle and (near := [k for k in near if k in result.usage.tested]):
        yield f"Within a factor of 2 of the threshold for being key: {wording.phrase(near)}."
