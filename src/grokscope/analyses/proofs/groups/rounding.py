"""How far float32 arithmetic can move an MLP's logits from their exact values.

In whatever order k products are added, the error is at most k u / (1 - k u) times the sum of
their absolute values, where u = 2⁻²⁴, plus what underflows.
"""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import embedding

from grokscope.models.mlp import MLP
from grokscope.models.parts import plus

_FLOAT32 = torch.finfo(torch.float32)
_SPARE = 16  # roundings besides a product's own: the weights', the bias and the activation's
_SLOPE = 1.2  # more than any activation's, but for the square


class RoundingBound:
    def __init__(self, model: MLP) -> None:
        top, bottom = model.W_in.abs().chunk(2)
        self._left = plus(model.W_left.abs() @ top, _absolute(model.b_in))
        self._right = model.W_right.abs() @ bottom
        self._is_square = model.activation == "square"
        self._terms = len(model.W_in) + _SPARE, len(model.W_U) + _SPARE
        self._largest = model.W_U.abs().amax(1)
        if model.activation == "relu":
            # A neuron that rounding cannot lift to 0 gives exactly 0, however large its weights.
            highest = plus(model.W_a.amax(0) + model.W_b.amax(0), model.b_in)
            error = _sum_error(self._terms[0], self._left.amax(0) + self._right.amax(0))
            self._largest = self._largest.masked_fill(highest + 2 * error < 0, 0)
        self._bias = 0 if model.b_U is None else model.b_U.abs().max()

    def bound(self, hidden: Tensor, x: Tensor, y: Tensor) -> Float[Tensor, "pairs"]:
        """Return the most that any logit can move. `hidden` holds the exact activations."""
        input_error = _sum_error(
            self._terms[0], embedding(x, self._left).add_(embedding(y, self._right))
        )
        slope = 2 * hidden.sqrt() + input_error if self._is_square else _SLOPE
        error = slope * input_error
        size = _finite(hidden.abs() + error) @ self._largest + self._bias
        return error @ self._largest + _sum_error(self._terms[1], size)


def has_half_precision(model: MLP) -> bool:
    """Whether the weights all fit in float16 or bfloat16, without being round numbers."""
    weights = torch.cat([w.flatten() for w in model.state_dict().values()])
    is_round = torch.equal(weights, (weights * 16).round() / 16)
    halves = (weights.to(dtype).to(weights) for dtype in (torch.float16, torch.bfloat16))
    return not is_round and any(torch.equal(weights, half) for half in halves)


def _sum_error(terms: int, absolute_sum: Tensor) -> Tensor:
    relative = terms * _FLOAT32.eps / 2
    return relative / (1 - relative) * _finite(absolute_sum) + terms * _FLOAT32.tiny


def _finite(sizes: Tensor) -> Tensor:
    """Replace by infinity the sizes at which float32 could overflow."""
    limit = _FLOAT32.max / 2
    return sizes if sizes.max() <= limit else sizes.masked_fill(sizes > limit, torch.inf)


def _absolute(bias: Tensor | None) -> Tensor | None:
    return None if bias is None else bias.abs()
