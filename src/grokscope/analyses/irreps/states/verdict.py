"""The analysis of a model of running products, in sentences."""

from collections.abc import Iterator

from grokscope.analyses.base import Claims
from grokscope.analyses.irreps.results.states import RunningAnalysis
from grokscope.analyses.irreps.states.state import CONTINUED
from grokscope.results import LEARNED, SOLVED, percent

_NAMED = 3  # irreps
_NEAR = 0.15  # of the ceiling


def conclude(result: RunningAnalysis) -> Claims:
    accuracy, patched = result.accuracy, result.accuracy.from_mean_state
    what = f"the product of {result.length} elements of {result.group}"
    if result.explained:
        headline = f"The model tracks {what}, and its state stands for the product so far."
    elif result.outcome in LEARNED:
        why = "it does not always continue from a product's mean state"
        why = why if patched else "our test needs a recurrent state"
        headline = f"The model computes {what}, but we could not tell how, because {why}."
    else:
        headline = f"The model does not reliably compute {what}."
    findings = [*_accuracy(result), *_state(result), *_stages(result)]
    seen = "There are so few sequences that it may have been trained on many of those tested."
    return Claims(findings, [] if accuracy.is_unseen else [seen], headline=headline)


def _accuracy(result: RunningAnalysis) -> Iterator[str]:
    accuracy = result.accuracy
    longer = accuracy.longer and (
        f", and on {percent(accuracy.longer.value)} of {accuracy.longer.count:,} that are 4 times "
        "as long"
    )
    yield (
        f"At the last position it is right on {percent(accuracy.last.value)} of "
        f"{accuracy.last.count:,} random sequences{longer or ''}. Guessing gets "
        f"{percent(accuracy.chance)}."
    )
    if accuracy.last.value < SOLVED:
        solved = next(i for i, share in enumerate(accuracy.by_position) if share < SOLVED)
        yield (
            f"It stays above {SOLVED:.0%} for the first {solved} of {result.length} positions."
            if solved
            else f"It is below {SOLVED:.0%} from the first position."
        )
    if accuracy.last.value < SOLVED and accuracy.ceiling < 1:
        is_near = abs(accuracy.last.value / accuracy.ceiling - 1) <= _NEAR
        is_near &= accuracy.ceiling > accuracy.chance  # or guessing gets as much
        yield (
            "On long sequences, a model that ignores their order can get at most "
            f"{percent(accuracy.ceiling)}.{' That is about what this one gets.' if is_near else ''}"
        )


def _state(result: RunningAnalysis) -> Iterator[str]:
    ranked = sorted(result.irreps, key=lambda one: -one.share)[:_NAMED]
    shares = ", ".join(f"{one.name} {percent(one.share)}" for one in ranked)
    sampled = (result.order - 1) / result.accuracy.last.count
    yield (
        f"The product accounts for {percent(result.state_share)} of the variance of its final "
        f"state, where chance gives {percent(sampled)}. The largest parts by irrep are {shares}."
    )
    if patched := result.accuracy.from_mean_state:
        yield (
            "Started from the mean state of a product, it continues from that product for "
            f"{CONTINUED} more elements on {percent(patched.value)} of {patched.count:,} sequences."
        )


def _stages(result: RunningAnalysis) -> Iterator[str]:
    for one in result.stages:
        when = f"From step {one.first_step:,} to {one.last_step:,}"
        when = f"At step {one.first_step:,}" if one.first_step == one.last_step else when
        yield (
            f"{when}, in the second half of a sequence, its answers gave only the product's coset "
            f"of {one.name}, a subgroup of {one.order} elements."
        )
