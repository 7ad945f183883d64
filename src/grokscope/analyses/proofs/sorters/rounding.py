"""Exact values, with bounds on how far a floating-point computation of them can be off.

Each operation is assumed to return its exact result times 1 + d, with |d| at most the unit roundoff
u. A sum of n products, added in any order, is then off by at most gamma(n) = nu / (1 - nu) times
the sum of their sizes (Higham, Accuracy and Stability of Numerical Algorithms, section 3.1).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

LARGEST = 2.0**40
"""The limit on weights and activations, below which no square or product overflows float32."""

_SMALLEST = 2.0**-60  # counted into every size, which covers underflow given the limit above
_LAYER_NORM_STEPS = 8  # roundings besides those of a sum over the row


class RoundingError(ArithmeticError):
    """No useful bound exists. The message completes "No proof is possible, because"."""


class Bounded(NamedTuple):
    """The exact `value` in float64. What the network computes is within `error` of it."""

    value: Tensor
    error: Tensor

    @classmethod
    def exact(cls, value: Tensor) -> Self:
        return cls(value, torch.zeros_like(value))

    @property
    def size(self) -> Tensor:
        """A bound on the absolute value of what the network computes."""
        return self.value.abs() + self.error


@dataclass(frozen=True)
class Rounding:
    """Operations on `Bounded` values, in arithmetic with a given unit roundoff."""

    unit: float

    @classmethod
    def of(cls, dtype: torch.dtype) -> Self:
        """Return the rounding of a dtype, enlarged to cover the proof's own float64 arithmetic."""
        return cls(max(torch.finfo(dtype).eps / 2, 2.0**-40) * (1 + 2.0**-10))

    def gamma(self, steps: float) -> float:
        """Return the largest relative error after this many roundings."""
        if steps * self.unit >= 0.5:
            raise RoundingError("its numbers have too few digits for sums of this length")
        return steps * self.unit / (1 - steps * self.unit)

    def error(self, size: Tensor, steps: float) -> Tensor:
        """Return the error that this many roundings can add to a number of this size."""
        check_range(size)
        return self.gamma(steps) * (size + _SMALLEST)

    def rounded(self, x: Bounded, steps: float) -> Bounded:
        return Bounded(x.value, x.error + self.error(x.size, steps))

    def add(self, x: Bounded, y: Bounded) -> Bounded:
        return self.rounded(Bounded(x.value + y.value, x.error + y.error), 1)

    def matmul(self, x: Bounded, y: Bounded, steps: float) -> Bounded:
        """Return x @ y, where each product in a sum is rounded at most `steps` times."""
        inherited = x.error @ y.size + x.value.abs() @ y.error
        return Bounded(x.value @ y.value, inherited + self.error(x.size @ y.size, steps))

    def affine(self, x: Bounded, weights: Tensor, bias: Tensor) -> Bounded:
        """Return x @ weights + bias, with the bias added at any point of the sum."""
        steps = len(weights) + 1
        product = self.matmul(x, Bounded.exact(weights), steps)
        return Bounded(product.value + bias, product.error + self.error(bias.abs(), steps))

    def centred(self, x: Bounded) -> Bounded:
        """Return x less its mean, with the relative error of the rest of a LayerNorm included.

        The mean may be subtracted before or after scaling, so x counts with its size uncentred.
        """
        steps = x.value.shape[-1] + _LAYER_NORM_STEPS
        own = self.error(x.size, _LAYER_NORM_STEPS) + self.error(_mean(x.size), 2 * steps)
        return Bounded(x.value - _mean(x.value), x.error + _mean(x.error) + own)

    def variance_error(self, x: Bounded, eps: float) -> Tensor:
        """Return the error in variance + eps, by one pass, two passes or Welford's method."""
        steps = x.value.shape[-1] + _LAYER_NORM_STEPS
        return 3 * self.gamma(steps) * (_mean(x.size**2) + eps)

    def scale_error(self, x: Bounded, eps: float) -> Tensor:
        """Return how far LayerNorm's divisor can exceed `scale`. It is subadditive in x."""
        return _mean(x.error**2).sqrt() + self.variance_error(x, eps).sqrt()

    def layer_norm(self, x: Bounded, gain: Tensor, bias: Tensor, eps: float) -> Bounded:
        centred, exact_scale = self.centred(x), scale(x.value, eps)
        least_scale = (exact_scale - _mean(x.error**2).sqrt()).clamp(min=0)
        least_variance = least_scale**2 - self.variance_error(x, eps)
        if not (least_variance > 0).all():
            raise RoundingError("rounding can cancel the whole variance in its first LayerNorm")
        normed = centred.value / exact_scale
        error = centred.size / least_variance.sqrt() - normed.abs()
        return self.add(Bounded(normed * gain, error * gain.abs()), Bounded.exact(bias))

    def softmax_steps(self, width: int) -> float:
        """Return the roundings in one attention weight, given the scores.

        Subtracting the largest score moves an exponent by its size times u, in both the numerator
        and the denominator. Exponents beyond the range of float32 leave a weight that underflows.
        """
        exponent = -math.log(torch.finfo(torch.float32).tiny)
        return 2 * exponent + width + 10


def scale(x: Tensor, eps: float) -> Tensor:
    """Return LayerNorm's exact divisor, which is convex in x."""
    return (x.var(-1, correction=0, keepdim=True) + eps).sqrt()


def check_range(x: Tensor) -> None:
    if not (x.abs() < LARGEST).all():
        raise RoundingError(f"its weights or activations exceed {LARGEST:.0e}, and may overflow")


def _mean(x: Tensor) -> Tensor:
    return x.mean(-1, keepdim=True)
