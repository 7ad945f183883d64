"""AdamW, by the formula of `torch.optim.AdamW`."""

import math
from typing import NamedTuple

from grokscope.kernels.compiler import inline, kernel
from grokscope.kernels.host import WIDTH
from grokscope.kernels.vectors import Floats, load, sqrt, store


class AdamW(NamedTuple):
    weight_decay: float
    beta1: float
    beta2: float
    eps: float


OBSERVE = AdamW(weight_decay=0, beta1=0, beta2=0, eps=1)
"""With this and a learning rate of 0, a step only writes the gradient to the first moment."""


@inline
def update(state: Floats, gradient: Floats, adamw: AdamW, lr: float, step: int) -> None:
    """Apply `update_rows` to a stack of the weights and their two moments."""
    update_rows(state[0], state[1], state[2], gradient, adamw, lr, step)


@kernel
def update_rows(
    weights: Floats,
    means: Floats,
    squares: Floats,
    gradient: Floats,
    adamw: AdamW,
    lr: float,
    step: int,
) -> None:
    """Update the weights and both moments in place. The first step has `step` 1."""
    decay = 1 - lr * adamw.weight_decay
    size = lr / (1 - adamw.beta1 ** float(step))
    unbias = 1 / math.sqrt(1 - adamw.beta2 ** float(step))
    for i in range(weights.shape[0]):
        for j in range(0, weights.shape[1], WIDTH):
            g = load(gradient, i, j)
            mean = adamw.beta1 * load(means, i, j) + (1 - adamw.beta1) * g
            square = adamw.beta2 * load(squares, i, j) + (1 - adamw.beta2) * g * g
            change = size * mean / (sqrt(square) * unbias + adamw.eps)
            store(weights, i, j, decay * load(weights, i, j) - change)
            store(means, i, j, mean)
            store(squares, i, j, square)
