"""Judge readings that are all accurate by their margins.

Training raises the lowest margins, until those of the training examples are nearly level. A
forward pass that is slightly wrong adds noise to them, even where it changes no answer.
"""

import math
from collections.abc import Sequence
from functools import cache

import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.interop.layout import Candidate
from grokscope.models.network import Network

_ROUNDS = 8
_UNUSUAL, _AGAINST_SETTINGS = 0.05, 0.7  # how much more level a less likely choice has to be
_LEVEL = 0.8  # the lower quartile of a memoriser's positive margins, over their median


def margins(network: Network, inputs: Sequence[Tensor], labels: Tensor) -> Float[Tensor, "batch"]:
    """Return the right logit less the log-sum-exp of the others."""
    logits = network.run(*inputs).logits.double()
    right = logits.gather(1, labels[:, None])[:, 0]
    rivals = logits.scatter(1, labels[:, None], -torch.inf)
    return right - rivals.logsumexp(1)


def has_memorised(found: Float[Tensor, "batch"]) -> bool:
    """Whether the right answers have level margins, as training examples do and chance does not."""
    positive = found[found > 0]
    is_many = len(positive) >= max(8, len(found) / 20)
    return is_many and bool(positive.quantile(0.25) >= _LEVEL * positive.median())


def most_level(candidate: Candidate, inputs: Sequence[Tensor], labels: Tensor) -> Candidate:
    """Change one detail at a time, while that makes the margins clearly more level."""

    @cache
    def cost(one: Candidate) -> float:
        picks = zip(one.layout.options, one.picks, strict=True)
        unusual = [name for name, pick in picks if pick]
        prior = sum(
            _AGAINST_SETTINGS if name in one.layout.recorded else _UNUSUAL for name in unusual
        )
        return unevenness(margins(one.build(), inputs, labels)) + prior

    for _ in range(_ROUNDS):
        best = min([candidate, *(other for _, other in candidate.neighbours())], key=cost)
        if best == candidate:
            break
        candidate = best
    return candidate


def unevenness(found: Float[Tensor, "batch"]) -> float:
    """Return the logarithm of the margins' spread below their median, relative to that median."""
    middle = float(found.median())
    if not middle > 0:
        return math.inf
    return math.log(float((middle - found).clamp(min=0).square().mean().sqrt()) / middle + 1e-3)
