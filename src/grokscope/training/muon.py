"""Muon (Jordan et al., 2024), with its rate scaled to match AdamW's (Liu et al., 2025).

`torch.optim.Muon` takes only single matrices, and our models stack those of heads and of layers.
It also works in bfloat16, which many CPUs have to emulate.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

_COEFFICIENTS, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
_ADAMW_RMS = 0.2  # the typical size of an entry of AdamW's update


class Muon(torch.optim.Optimizer):
    """Treats each matrix of a stack on its own. `kernels` are flattened to one matrix each.

    With `compiled`, the weights must be float32 on the CPU.
    """

    def __init__(
        self,
        matrices: Sequence[Tensor],
        kernels: Sequence[Tensor],
        *,
        lr: float,
        weight_decay: float,
        momentum: float,
        compiled: bool = False,
    ) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})
        self._kernels = {*map(id, kernels)}
        self._iterate = _compiled_iteration() if compiled else _iterate

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        lr, momentum = group["lr"], group["momentum"]
        for weights in group["params"]:
            if weights.grad is None:
                continue
            if not (state := self.state[weights]):
                state["momentum_buffer"] = torch.zeros_like(weights)
            average = state["momentum_buffer"]
            update = weights.grad.lerp(average.lerp_(weights.grad, 1 - momentum), momentum)
            update = update.flatten(1) if id(weights) in self._kernels else update.squeeze()
            scale = _ADAMW_RMS * max(update.shape[-2:]) ** 0.5
            weights.mul_(1 - lr * group["weight_decay"])
            weights.sub_(self._orthogonalised(update).reshape(weights.shape), alpha=lr * scale)

    def _orthogonalised(self, x: Float[Tensor, "*stack m n"]) -> Float[Tensor, "*stack m n"]:
        """Bring the singular values near 1, by a Newton-Schulz iteration."""
        x = x / torch.linalg.vector_norm(x, dim=(-2, -1), keepdim=True).clamp_(min=1e-7)
        return self._iterate(x.mT).mT if x.shape[-2] < x.shape[-1] else self._iterate(x)


def _iterate(x: Float[Tensor, "*stack m n"]) -> Float[Tensor, "*stack m n"]:
    a, b, c = _COEFFICIENTS
    for _ in range(_ITERATIONS):
        gram = x.mT @ x
        x = a * x + x @ (b * gram + c * gram @ gram)
    return x


def _compiled_iteration() -> Callable[[Tensor], Tensor]:
    from grokscope.kernels.newton_schulz import NewtonSchulz  # only the fused engine needs Numba

    iterate = NewtonSchulz(_COEFFICIENTS, _ITERATIONS)
    return lambda x: torch.from_numpy(iterate(x.numpy()))
