"""The analysis of a model of running products, in sentences."""

from collections.abc import Iterator
from typing import Any

from grokscope.results import SOLVED, percent
from grokscope.tasks.running.result import RunningAnalysis

_NAMED = 3  # irreps
_NEAR = 0.15  # of the ceiling


def conclude(result: RunningAnalysis) -> dict[str, Any]:
    accuracy, patched = result.accuracy, result.accuracy.from_mean_state
    is_right = accuracy.last.value >= SOLVED
    explained = is_right and patched is not None and patched.value >= SOLVED
    what = f"the product of {result.length} elements of {result.group}"
    if explained:
        headline = f"The model tracks {what}, and its state stands for the product so far."
    elif is_right:
        headline = f"The model computes {what}, but how it does so could not be told."
    else:
        headline = f"The model does not reliably compute {what}."
    findings = [*_accuracy(result), *_state(result), *_stages(result)]
    return {"explained": explained, "headline": headline, "findings": findings}


def _accuracy(result: RunningAnalysis) -> Iterator[str]:
    accuracy = result.accuracy
    longer = accuracy.longer and f", and on {percent(accuracy.longer.value)} at 4 times the length"
    yield (
        f"At the last position it is right on {percent(accuracy.last.value)} of "
        f"{accuracy.last.count:,} random sequences{longer or ''}. Guessing gets "
        f"{percent(accuracy.chance)}."
    )
    if accuracy.last.value < SOLVED:
        solved = next(i for i, share in enumerate(accuracy.by_position) if share < SOLVED)
        is_near = abs(accuracy.last.value / accuracy.ceiling - 1) <= _NEAR
        yield (
            f"It reaches {SOLVED:.0%} on the first {solved} of {result.length} positions. On long "
            f"sequences, a model that ignores their order can get at most "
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
            "Started from the mean state of a product, it continues from that product "
            f"on {percent(patched.value)} of sequences."
        )


def _stages(result: RunningAnalysis) -> Iterator[str]:
    for one in result.stages:
        when = f"From step {one.first_step:,} to {one.last_step:,}"
        when = f"At step {one.first_step:,}" if one.first_step == one.last_step else when
        yield f"{when} it knew only the product's coset of {one.name}, a subgroup of {one.order}."
