"""From measurements to a verdict in plain sentences, by stated rules."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from grokscope.results import SOLVED, percent
from grokscope.tasks.group.analysis.paper_ablations import (
    EXCLUDED,
    NO_CHARACTERS,
    ONLY_CHARACTERS,
    RESTRICTED,
    WITH_MEAN,
)
from grokscope.tasks.group.analysis.result import (
    Analysis,
    ByPairs,
    Dynamics,
    IrrepEvidence,
    Outcome,
)

SMALL_ORDER = 16
"""Groups below this order often fail to grok."""

_NECESSARY = 0.5  # an excluded loss above this share of a guess's: nothing else gives the answer
_MATTERS = 0.1  # a loss above this gets pairs wrong
_LARGEST_SPLIT = 0.9  # with no split known, a higher accuracy is unlikely to be memory alone


class Conclusion(NamedTuple):
    outcome: Outcome
    explained: bool
    headline: str
    findings: list[str]
    warnings: list[str]


def far_above_chance(accuracy: float, order: int) -> bool:
    return accuracy >= min(5 / order, (1 + 1 / order) / 2)


def conclude(result: Analysis) -> Conclusion:
    outcome, group = _outcome(result.accuracy, result.order), result.group
    findings = [_performance(result.accuracy, result.order), *_timeline(result.dynamics)]
    if outcome not in ("generalised", "fitted"):
        headline = {
            "partial": f"The network has only partly generalised on {group}.",
            "memorised": f"The network has not generalised on {group}: it only memorised.",
            "unfitted": f"The network has not generalised on {group}, nor fitted its data.",
        }[outcome]
        findings += ["No algorithm is claimed.", _advice(outcome, result)]
        return Conclusion(outcome, False, headline, findings, [_caution(result), *_spike(result)])

    key = [irrep for irrep in result.irreps if irrep.name in result.key_irreps]
    embedded = [irrep for irrep in key if "not_embedded" not in irrep.flags]
    explained = bool(embedded) and _is_sufficient_and_necessary(result)
    did = f"generalised on {group}" if outcome == "generalised" else f"fits {group}'s table"
    if explained:
        headline = f"The network {did}, and multiplies through {_listing(embedded)}."
    else:
        headline = f"The network {did}, but the irreps' characters do not account for it."
    findings += _evidence(result, key) if key else ()
    warnings = [*_warnings(outcome, result), *_spike(result)]
    return Conclusion(outcome, explained, headline, findings, warnings)


def _outcome(accuracy: ByPairs, order: int) -> Outcome:
    held_out = accuracy.all if accuracy.test is None else accuracy.test
    if held_out >= SOLVED:
        return "fitted" if accuracy.test is None else "generalised"
    if accuracy.train is None and far_above_chance(accuracy.all, order):
        return "partial" if accuracy.all > _LARGEST_SPLIT else "memorised"
    if accuracy.test is not None and accuracy.test > (1 + 1 / order) / 2:
        return "partial"
    return "memorised" if (accuracy.train or 0) >= SOLVED else "unfitted"


def _is_sufficient_and_necessary(result: Analysis) -> bool:
    scores = {one.name: one for one in result.ablations}
    kept = (scores.get(name, scores[ONLY_CHARACTERS]) for name in (RESTRICTED, WITH_MEAN))
    with_only = max(score.accuracy.all for score in kept)
    without = scores.get(EXCLUDED, scores[NO_CHARACTERS]).loss
    lost = without.all if without.train is None else without.train
    return with_only >= SOLVED and lost > _NECESSARY * result.chance.loss


def _performance(accuracy: ByPairs, order: int) -> str:
    guess = f"Guessing gets {percent(1 / order)}."
    if accuracy.train is None or accuracy.test is None:
        return f"It gets {percent(accuracy.all)} of all {order**2:,} pairs right. {guess}"
    return (
        f"It gets {percent(accuracy.test)} of the unseen pairs right, and "
        f"{percent(accuracy.train)} of its training pairs. {guess}"
    )


def _timeline(dynamics: Dynamics | None) -> Iterator[str]:
    if not dynamics or dynamics.memorised is None:
        return
    step, again = dynamics.generalised, dynamics.second_grokking
    later = "" if step is None else f", and on the unseen pairs by step {step:,}"
    second = "" if again is None else f" It grokked a second time from step {again:,}."
    yield (
        f"It reached {SOLVED:.0%} on the training pairs by step {dynamics.memorised:,}{later}."
        f"{second}"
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


def _listing(key: Sequence[IrrepEvidence]) -> str:
    *most, last = names = [irrep.name for irrep in key]
    if len(names) > 5:
        strongest = max(key, key=lambda irrep: irrep.logit_similarity)
        return f"{len(names)} irreps, led by {strongest.name}"
    return f"the irreps {', '.join(most)} and {last}" if most else f"the irrep {last}"


def _evidence(result: Analysis, key: Sequence[IrrepEvidence]) -> Iterator[str]:
    loss, guess = result.loss, result.chance.loss
    shares = [share for irrep in key for share in (irrep.fve.W_a, irrep.fve.W_b) if share]
    embeddings = f", and {percent(sum(shares) / 2)} of that of the embeddings" if shares else ""
    yield (
        f"The key irreps explain {percent(result.logit_fve)} of the variance of the logits, "
        f"through their characters χ(abc⁻¹){embeddings}."
    )
    scores = {one.name: one.loss for one in result.ablations}
    if loss.restricted is None:
        kept, alone, without = "those left", scores[ONLY_CHARACTERS].all, scores[NO_CHARACTERS].all
    else:
        kept, alone = "their ρ(ab) left in the hidden layer", loss.restricted
        without = scores[EXCLUDED].all
        if alone > _MATTERS > scores[WITH_MEAN].all:
            kept, alone = "their ρ(ab) and the mean left in the hidden layer", scores[WITH_MEAN].all
    yield (
        f"With only {kept}, the loss on all pairs goes from {loss.all:.2g} to {alone:.2g}. With "
        f"only the rest it is {without:.3g}; guessing gives {guess:.3g}."
    )
    if sizes := {cluster.name: len(cluster.neurons) for cluster in result.clusters}:
        mixed, dead = sizes.pop("mixed", 0), sizes.pop("dead", 0)
        yield (
            f"Of its {sum(sizes.values()) + mixed + dead:,} neurons, {sum(sizes.values()):,} read "
            f"a single irrep, {mixed:,} a mixture, and {dead:,} do nothing."
        )


def _warnings(outcome: Outcome, result: Analysis) -> Iterator[str]:
    if outcome == "fitted":
        yield "No pairs are known to be unseen, so generalisation was not tested."
    if absent := [irrep.name for irrep in result.irreps if "not_embedded" in irrep.flags]:
        yield (
            f"Key by logit similarity, but with under 0.1% of the embeddings: {', '.join(absent)}. "
            "That may be a by-product of the other irreps' neurons."
        )
    if near := [irrep.name for irrep in result.irreps if "near_threshold" in irrep.flags]:
        yield f"Within a factor of 2 of the threshold for being key: {', '.join(near)}."


def _spike(result: Analysis) -> Iterator[str]:
    for spike in result.dynamics.spikes[-1:] if result.dynamics else ():
        if spike.recovered is None:
            yield (
                f"Training ended during a spike in the loss, which began at step {spike.step:,}. "
                "An earlier snapshot, or more steps, may show a cleaner circuit."
            )
