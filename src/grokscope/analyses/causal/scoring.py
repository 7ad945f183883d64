"""Loss and accuracy, from logits that come a batch at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn import functional

from grokscope.results import ByPairs, Score

_BLOCK = 2**19  # numbers in a block of activations or logits: few enough to stay in the cache
_SAMPLE = 2**21  # logits
_TIE = 100  # units of rounding


class Scored(NamedTuple):
    """A batch's scores. The compiled scorer gives three more measures, if nothing is edited."""

    scores: Float[Tensor, "variants batch 3"]
    """As from `score_logits`."""
    right: Float[Tensor, "batch"] | None = None
    """The target's logit."""
    energy: Float[Tensor, "batch"] | None = None
    """The sum of the squares of the centred logits."""
    margins: Float[Tensor, "batch"] | None = None
    """The target's logit, less the largest other."""


def batch_size(per_example: int) -> int:
    return max(1, _BLOCK // per_example)


def row_blocks(order: int, per_pair: int) -> Iterator[slice]:
    size = batch_size(order * per_pair)
    return (slice(start, start + size) for start in range(0, order, size))


def pair_blocks(mask: Bool[np.ndarray, "n n"]) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the left and right elements of the pairs in a mask, a block at a time."""
    size = batch_size(max(len(mask), 256))
    for rows in row_blocks(len(mask), 8):
        a, b = map(torch.from_numpy, np.nonzero(mask[rows]))
        for start in range(0, len(a), size):
            yield a[start : start + size] + rows.start, b[start : start + size]


def sample_pairs(order: int) -> tuple[Tensor, Tensor]:
    """Return all pairs up to order 128, and beyond that a fixed random sample."""
    count = max(_SAMPLE // order, 1024)
    pairs = (
        np.arange(order**2)
        if order**2 <= count
        else np.random.default_rng(0).choice(order**2, count)
    )
    a, b = map(torch.from_numpy, np.divmod(pairs, order))
    return a, b


def score_logits(
    logits: Float[Tensor, "k *pos n"], labels: Int[Tensor, "k *pos"]
) -> Float[Tensor, "k 3"]:
    """Return each example's loss, whether it is right, and 1. A tie is wrong. Overwrites `logits`.

    A sequence has the mean loss of its asked positions, and is right if they all are.
    Boolean labels say which logits should be positive, and ask nothing where none should be.
    """
    if labels.dtype == torch.bool:
        losses = functional.binary_cross_entropy_with_logits(
            logits, labels.to(logits), reduction="none"
        )
        is_asked = labels.any(-1)
        loss = (losses.mean(-1).double() * is_asked).sum(1) / is_asked.sum(1).clamp(min=1)
        right = (((logits > 0) == labels).all(-1) | ~is_asked).all(1)
        return torch.stack([loss, right, torch.ones_like(loss)], 1)
    if labels.ndim > 1:
        is_asked, each = labels >= 0, logits.new_zeros(*labels.shape, 3, dtype=torch.float64)
        each[is_asked] = score_logits(logits[is_asked], labels[is_asked])
        loss, right, asked = each.sum(1).unbind(1)
        return torch.stack([loss / asked.clamp(min=1), right == asked, torch.ones_like(loss)], 1)
    # The right class stays out of the sum, so a tiny loss keeps its precision.
    info, index = torch.finfo(logits.dtype), labels[:, None]
    right = logits.gather(1, index)[:, 0]
    best = logits.scatter_(1, index, info.min / 2).amax(1)
    # Smaller terms do not count, and would be slow as denormals. `exp2` is twice as fast as `exp`.
    wrong = logits.sub_(best[:, None]).clamp_(min=-60).mul_(1 / math.log(2)).exp2_().sum(1)
    return score_margins(right, best, wrong)


def is_right(logits: Tensor, labels: Tensor) -> Bool[Tensor, "k"]:
    return score_logits(logits.clone(), labels)[:, 1] > 0


def score_margins(right: Tensor, best_wrong: Tensor, wrong_sum: Tensor) -> Float[Tensor, "*k 3"]:
    """Finish `score_logits`, given the sum of exp(logit - best_wrong) over the wrong classes."""
    margin, tie = right.double() - best_wrong, _TIE * torch.finfo(right.dtype).eps
    loss = torch.logaddexp(wrong_sum.double().log() - margin, margin.new_zeros(()))
    return torch.stack([loss, margin > tie * right.abs(), torch.ones_like(loss)], -1)


def as_score(totals: Float[Tensor, "2 3"], *, has_split: bool) -> Score:
    """`totals` are the sums of `score_logits` over the test examples and the training examples."""
    test, train = totals.tolist()
    # With no split, `train` is empty, and no example is known to be unseen.
    sets = {"train": train, "test": test if has_split else train, "all": totals.sum(0).tolist()}
    loss, accuracy = (
        ByPairs.model_validate({k: t[i] / t[2] if t[2] else None for k, t in sets.items()})
        for i in (0, 1)
    )
    return Score(loss=loss, accuracy=accuracy)
