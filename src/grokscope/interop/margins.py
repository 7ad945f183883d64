"""Signs, in the logit margins, that a rebuilt forward pass is not the one that was trained.

Training raises the lowest margins, until those of the training examples are nearly level. A
forward pass that is slightly wrong adds noise to them, even where it changes no answer. They only
ever cast doubt on a reading, and never choose one.
"""

import math

import torch
from jaxtyping import Float, Int
from torch import Tensor

_LEVEL = 0.8  # the lower quartile of a memoriser's positive margins, over their median


def margins(
    logits: Float[Tensor, "batch classes"], labels: Int[Tensor, "batch"]
) -> Float[Tensor, "batch"]:
    """Return the right answer's log-odds, which training acts on.

    If the logits are too small for those to be positive, return its lead over the next best.
    """
    right = logits.gather(1, labels[:, None])[:, 0]
    rivals = logits.scatter(1, labels[:, None], -torch.inf)
    odds = right - rivals.logsumexp(1)
    return odds if odds.median() > 0 else right - rivals.amax(1)


def has_memorised(found: Float[Tensor, "batch"]) -> bool:
    """Whether the right answers have level margins, as training examples do and chance does not."""
    positive = found[found > 0]
    is_many = len(positive) >= max(8, len(found) / 20)
    return is_many and bool(positive.quantile(0.25) >= _LEVEL * positive.median())


def spread(found: Float[Tensor, "batch"]) -> float:
    """Return the margins' root mean square distance below their median, over that median."""
    middle = float(found.median())
    if not middle > 0:
        return math.inf
    return float((middle - found).clamp(min=0).square().mean().sqrt()) / middle + 1e-3
