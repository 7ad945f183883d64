"""Use logit margins to choose among guessed forward passes that are all accurate.

Training raises the lowest margins, until those of the training examples are nearly level. A
forward pass that is slightly wrong adds noise to them, even where it changes no answer.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.interop.black_box import centred
from grokscope.interop.layout import Candidate
from grokscope.models.network import Network
from grokscope.results import SOLVED, percent

_ROUNDS = 8
_GLANCE = 32  # inputs that suffice to drop a reading that is far off
# By how much a less likely choice must lower `unevenness`. In published ReLU networks, a wrong
# smooth activation can lower it by over 0.06, and a square or a missing activation by 0.23.
_SLIGHTLY, _CLEARLY, _AGAINST_SETTINGS = 0.06, 0.45, 0.7
_SMOOTH = {"gelu": 0.15, "silu": 0.15, "gelu_new": 0.2}
_SAME = 0.01  # the relative difference under which two readings count as one
_UNEVEN = 0.18  # the published networks' margins spread by at most 0.14 of their median
_HINTED = ("activation", "heads", "causal", "norm_first")
_LEVEL = 0.8  # the lower quartile of a memoriser's positive margins, over their median


def margins(network: Network, inputs: Sequence[Tensor], labels: Tensor) -> Float[Tensor, "batch"]:
    """Return the right answer's log-odds, which training acts on.

    If the logits are too small for those to be positive, return its lead over the next best.
    """
    logits = network.run(*inputs).logits.double()
    right = logits.gather(1, labels[:, None])[:, 0]
    rivals = logits.scatter(1, labels[:, None], -torch.inf)
    odds = right - rivals.logsumexp(1)
    return odds if odds.median() > 0 else right - rivals.amax(1)


def has_memorised(found: Float[Tensor, "batch"]) -> bool:
    """Whether the right answers have level margins, as training examples do and chance does not."""
    positive = found[found > 0]
    is_many = len(positive) >= max(8, len(found) / 20)
    return is_many and bool(positive.quantile(0.25) >= _LEVEL * positive.median())


def doubt_about(
    candidate: Candidate, accuracy: float, found: Tensor, tied: Sequence[str], *, is_training: bool
) -> str | None:
    """Say why a guessed forward pass with these margins cannot be trusted, if it cannot."""
    advice = "" if is_training else " If it has not fully grokked, give its train_split."
    if accuracy < SOLVED:
        if not is_training and has_memorised(found):
            return None
        inputs = "training inputs" if is_training else "inputs"
        return f"The best reading gets {percent(accuracy)} of the {inputs} right.{advice}"
    if candidate.layout.is_unfamiliar and unevenness(found) > math.log(_UNEVEN):
        return (
            "The best reading is accurate, but its margins are as uneven as those of a forward "
            f"pass that is slightly wrong.{advice}"
        )
    # In a tie the usual value stands, as a stated assumption. Among unusual ones, none does.
    picks = dict(zip(candidate.layout.options, candidate.picks, strict=True))
    if unsettled := [name for name in tied if name in _HINTED and picks[name]]:
        return f"Several readings fit about equally well. Give its {unsettled[0]}."
    return None


def most_level(
    candidate: Candidate, inputs: Sequence[Tensor], labels: Tensor
) -> tuple[Candidate, list[str]]:
    """Change one detail at a time, while that makes the margins clearly more level.

    Also name the details that have another value which does about as well.
    """
    glance = [x[:_GLANCE] for x in inputs]

    @cache
    def spread(one: Candidate) -> float:
        network = one.build()
        is_close = margins(network, glance, labels[:_GLANCE]).median() > 0
        return unevenness(margins(network, inputs, labels)) if is_close else math.inf

    def cost(one: Candidate) -> float:
        picks = zip(one.choices.items(), one.picks, strict=True)
        return spread(one) + sum(_prior(one, *choice) for choice, pick in picks if pick)

    for _ in range(_ROUNDS):
        best = min([candidate, *(other for _, other in candidate.neighbours())], key=cost)
        if best == candidate:
            break
        candidate = best
    tied = [
        name
        for name, other in candidate.neighbours()
        if name not in candidate.layout.recorded
        and spread(other) < spread(candidate) + _SLIGHTLY
        and _differ(other, candidate, glance)
    ]
    return candidate, list(dict.fromkeys(tied))


def _differ(one: Candidate, other: Candidate, inputs: Sequence[Tensor]) -> bool:
    first, second = (centred(each.build().run(*inputs).logits) for each in (one, other))
    return bool((first - second).norm() > _SAME * second.norm())


def _prior(candidate: Candidate, name: str, value: Any) -> float:
    if name in candidate.layout.recorded:
        return _AGAINST_SETTINGS
    if name == "activation":
        return _CLEARLY if candidate.layout.is_known else _SMOOTH.get(value, _CLEARLY)
    is_rare = name == "is_last_linear" or (name == "attention_rate" and value > 0)
    return _CLEARLY if is_rare else _SLIGHTLY


def unevenness(found: Float[Tensor, "batch"]) -> float:
    """Return the logarithm of the margins' spread below their median, relative to that median."""
    middle = float(found.median())
    if not middle > 0:
        return math.inf
    return math.log(float((middle - found).clamp(min=0).square().mean().sqrt()) / middle + 1e-3)
