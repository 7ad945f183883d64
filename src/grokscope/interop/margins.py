"""Judge readings that are all accurate by their margins.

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

from grokscope.interop.layout import Candidate
from grokscope.models.network import Network

_ROUNDS = 8
_GLANCE = 32  # inputs that suffice to drop a reading that is far off
# By how much a less likely choice must lower `unevenness`. In published ReLU networks, a wrong
# smooth activation lowers it by up to 0.03, and a square or a missing activation by up to 0.23.
_SLIGHTLY, _CLEARLY, _AGAINST_SETTINGS = 0.06, 0.45, 0.7
_SMOOTH = {"gelu": _SLIGHTLY, "silu": _SLIGHTLY, "gelu_new": 2 * _SLIGHTLY}
_LEVEL = 0.8  # the lower quartile of a memoriser's positive margins, over their median


def margins(network: Network, inputs: Sequence[Tensor], labels: Tensor) -> Float[Tensor, "batch"]:
    """Return the right logit less the highest of the others."""
    logits = network.run(*inputs).logits.double()
    right = logits.gather(1, labels[:, None])[:, 0]
    rivals = logits.scatter(1, labels[:, None], -torch.inf)
    return right - rivals.amax(1)


def has_memorised(found: Float[Tensor, "batch"]) -> bool:
    """Whether the right answers have level margins, as training examples do and chance does not."""
    positive = found[found > 0]
    is_many = len(positive) >= max(8, len(found) / 20)
    return is_many and bool(positive.quantile(0.25) >= _LEVEL * positive.median())


def most_level(
    candidate: Candidate, inputs: Sequence[Tensor], labels: Tensor
) -> tuple[Candidate, list[str]]:
    """Change one detail at a time, while that makes the margins clearly more level.

    Also name the details that have another value which does about as well.
    """

    @cache
    def spread(one: Candidate) -> float:
        network = one.build()
        if (
            margins(network, [x[:_GLANCE] for x in inputs], labels[:_GLANCE]) > 0
        ).double().mean() < 0.5:
            return math.inf
        return unevenness(margins(network, inputs, labels))

    def cost(one: Candidate) -> float:
        picks = zip(one.choices.items(), one.picks, strict=True)
        return spread(one) + sum(_prior(one, *choice) for choice, pick in picks if pick)

    for _ in range(_ROUNDS):
        best = min([candidate, *(other for _, other in candidate.neighbours())], key=cost)
        if best == candidate:
            break
        candidate = best
    gaps = [(name, spread(other) - spread(candidate)) for name, other in candidate.neighbours()]
    tied = (
        name for name, gap in gaps if gap < _SLIGHTLY and abs(gap) > 1e-6
    )  # 0: the same network
    return candidate, [
        name for name in dict.fromkeys(tied) if name not in candidate.layout.recorded
    ]


def _prior(candidate: Candidate, name: str, value: Any) -> float:
    if name in candidate.layout.recorded:
        return _AGAINST_SETTINGS
    if name == "activation":
        return _SMOOTH.get(value, _CLEARLY)
    is_rare = name == "is_last_linear" or (name == "attention_rate" and value > 0)
    return _CLEARLY if is_rare else _SLIGHTLY


def unevenness(found: Float[Tensor, "batch"]) -> float:
    """Return the logarithm of the margins' spread below their median, relative to that median."""
    middle = float(found.median())
    if not middle > 0:
        return math.inf
    return math.log(float((middle - found).clamp(min=0).square().mean().sqrt()) / middle + 1e-3)
