"""The losses that a run can minimise, each with one value for every example."""

from collections.abc import Callable
from typing import TypeAlias

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn import functional

from grokscope.spec import OwnParts, RunSpec

Logits: TypeAlias = Float[Tensor, "batch classes"]
Labels: TypeAlias = Int[Tensor, "batch"] | Bool[Tensor, "batch classes"]
"""Each example's class, or its set of classes, whose logits should be the positive ones."""
LossFunction: TypeAlias = Callable[[Logits, Labels], Float[Tensor, "batch"]]


def choose_loss(spec: RunSpec, parts: OwnParts) -> LossFunction:
    if own := parts.loss:
        return lambda logits, labels: own(logits, labels).mean().expand(len(labels))
    named = {"cross_entropy": cross_entropy, "squared_error": squared_error, "stablemax": stablemax}
    return named[spec.loss]


def cross_entropy(logits: Logits, labels: Labels) -> Float[Tensor, "batch"]:
    """Compute it as precisely in float32 as the usual formula does in float64.

    The right class stays out of the sum, so neither the loss nor its gradient cancels. For sets,
    it is the mean binary cross-entropy of the classes.
    """
    if labels.ndim == 2:
        return functional.softplus(torch.where(labels, -logits, logits)).mean(-1)
    right, wrong = _right_and_wrong(logits, labels)
    return functional.softplus(wrong.logsumexp(-1) - right)


def squared_error(logits: Logits, labels: Labels) -> Float[Tensor, "batch"]:
    """Return the mean squared distance of the logits from the one-hot label; for sets, from ±1."""
    if labels.ndim == 2:
        return (torch.where(labels, logits, -logits) - 1).square().mean(-1)
    is_label = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    return (logits - is_label.to(logits.dtype)).square().mean(-1)


def stablemax(logits: Logits, labels: Labels) -> Float[Tensor, "batch"]:
    """Return cross-entropy with 1 + x, or 1 / (1 - x) below 0, for exp(x) (Prieto et al.)."""
    sign = torch.where(logits < 0, -1, 1)
    return cross_entropy(sign * (sign * logits).log1p(), labels)


def is_right(logits: Logits, labels: Labels) -> Tensor:
    """A tie for the largest logit counts as wrong."""
    if labels.ndim == 2:
        return ((logits > 0) == labels).all(-1)
    right, wrong = _right_and_wrong(logits, labels)
    return right > wrong.amax(-1)


def _right_and_wrong(logits: Logits, labels: Labels) -> tuple[Tensor, Tensor]:
    index = labels[:, None]
    return logits.gather(1, index)[:, 0], logits.scatter(1, index, -1e30)
