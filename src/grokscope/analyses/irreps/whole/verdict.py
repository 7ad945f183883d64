"""From measurements to a verdict in plain sentences, by the rules in docs/reference/methods.md."""

from collections.abc import Iterator

from grokscope.analyses.base import Claims
from grokscope.analyses.behaviour.performance import TablePerformance, accuracy_text
from grokscope.analyses.irreps.results.whole import Analysis, Usage
from grokscope.analyses.irreps.whole.timeline import spike_warnings, timeline
from grokscope.analyses.irreps.wording import FOLLOWS_ANOTHER, OBSTACLES, Wording, input_sentence
from grokscope.results import LEARNED, percent
from grokscope.tasks.tables.group_presets import SMALL_ORDER


def conclude(result: Analysis, performance: TablePerformance, wording: Wording) -> Claims:
    task, used, spikes = wording.operation, result.used_irreps, spike_warnings(result.dynamics)
    findings = [*timeline(result.dynamics)]
    if result.outcome not in LEARNED and not result.usage.obstacle:
        return Claims([*findings, FOLLOWS_ANOTHER], spikes, headline=performance.failure(task))
    if result.outcome not in LEARNED:
        advice, headline = _advice(performance, result), performance.failure(task)
        findings += ["No algorithm is claimed.", advice]
        return Claims(
            findings, spikes, headline=headline, advice=advice, cautions=[_caution(result)]
        )
    if result.explained:
        ending = wording.ending(used)
    else:
        ending = f", but we could not tell how, because {why_unexplained(result.usage)}."
    findings += [*_evidence(result, wording), *_neuron_counts(result, used, wording)]
    headline = performance.success(task, ending)
    return Claims(findings, spikes, headline=headline, cautions=[*_warnings(result, wording)])


def why_unexplained(usage: Usage) -> str:
    """Return the words that follow "we could not tell how, because"."""
    return OBSTACLES[usage.obstacle or "insufficient"]


def _advice(performance: TablePerformance, result: Analysis) -> str:
    if [cluster.name for cluster in result.clusters] == ["dead"]:
        return "Every neuron is dead in its last hidden layer. Try a smaller learning rate."
    if result.order < SMALL_ORDER and performance.outcome in ("memorised", "undecided"):
        return (
            f"With only {result.order**2} pairs, this group may be too small to grok, even with "
            "weight decay, which that usually needs. A train fraction of 1 shows how a network "
            "fits its whole table."
        )
    return performance.advice()


def _caution(result: Analysis) -> str:
    loss = result.loss
    caution = (
        "Its key irreps and restricted loss show no algorithm: they are computed with every "
        "pair's true product, and can look good for a network that has only memorised."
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
            "irreps' characters, so finding those decides nothing, for or against an algorithm."
        )
        return
    if not usage.tested:
        return
    these = "the irreps that it uses" if not usage.obstacle else wording.phrase(usage.tested)
    yield (
        f"The characters χ(abc⁻¹) of {these} explain {percent(usage.logit_fve)} of the variance of "
        f"the logits. {lookup}."
    )
    yield ablation_sentence(result)
    if usage.inputs:
        yield input_sentence(usage.inputs, "pairs")
    if not usage.obstacle:
        yield from _by_products(usage, wording)


def ablation_sentence(result: Analysis) -> str:
    """Say what each edit did, and what it left."""
    usage = result.usage
    kept = f"{accuracy_text(usage.kept.accuracy.all)} of all {result.order**2:,} pairs right"
    removed = percent(usage.removed.accuracy.all)
    if usage.place == "logits":
        why = ""
        if result.loss.restricted is not None:
            why = "They do not suffice in the last hidden layer, which a path bypasses. "
        return (
            f"{why}With only those characters left in the logits, it gets {kept}. With them "
            f"removed, it gets {removed}."
        )
    mean, both = " and the mean" * usage.keeps_mean, usage.removed_and_skip
    no_skip = both and ", and no skip connection"
    too = both and f", and {percent(both.accuracy.all)} if the skip connection goes too"
    return (
        f"With only their ρ(ab){mean} left in the hidden layer{no_skip or ''}, it gets {kept}. "
        f"With their ρ(ab) removed there, it gets {removed}{too or ''}."
    )


def _by_products(usage: Usage, wording: Wording) -> Iterator[str]:
    if usage.by_products:
        yield (
            f"The logits also hold some of {wording.phrase(usage.by_products)}, which the network "
            "is not seen to read from its inputs. That can be a by-product of the activation "
            "function."
        )


def _neuron_counts(result: Analysis, used: list[str], wording: Wording) -> Iterator[str]:
    """Yield a sentence with the numbers of single-irrep, mixed and dead neurons."""
    if sizes := {cluster.name: len(cluster.neurons) for cluster in result.clusters}:
        mixed, dead = sizes.pop("mixed", 0), sizes.pop("dead", 0)
        single, shared = sum(sizes.values()), [name for name in used if not sizes.get(name)]
        if mixed and not single:  # in a later layer, little depends on a or b alone
            yield (
                f"We could not assign the {mixed:,} live neurons of its last hidden layer to "
                "irreps, by what a or b alone adds to them."
            )
            return
        none = f" None reads {wording.phrase(shared)} alone." if shared and single else ""
        yield (
            f"Of the {single + mixed + dead:,} neurons of its last hidden layer, {single:,} read a "
            f"single irrep, {mixed:,} a mixture, and {dead:,} add next to nothing to the logits."
            f"{none}"
        )


def _warnings(result: Analysis, wording: Wording) -> Iterator[str]:
    near = [irrep.name for irrep in result.irreps if "near_threshold" in irrep.flags]
    if not result.usage.obstacle and (near := [k for k in near if k in result.usage.tested]):
        yield f"Within a factor of 2 of the threshold for being key: {wording.phrase(near)}."
