"""The `torch` engine: autograd on any device, for one model or for many seeds as one batched model.

Nothing here waits for the device between steps, except when a learning rate depends on the loss.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.runs import Checkpoint, Weights
from grokscope.spec import RunSpec
from grokscope.training.objectives import Objective
from grokscope.training.rates import LearningRate

_FLUSH_EVERY = 50  # steps: too few for a decaying moment to get from _TINY to the denormals
_TINY = 1e-30


class Ensemble:
    """Models that differ only in their seeds, with their weights and moments in one tensor."""

    def __init__(
        self, objective: Objective, spec: RunSpec, starts: Sequence[Checkpoint], device: str
    ) -> None:
        self._objective, self._spec = objective, spec
        self._shapes = {name: w.shape for name, w in starts[0].weights.items()}
        self._steps = [start.step for start in starts]
        self._rates = [LearningRate(spec, start.state) for start in starts]
        flat = [
            np.hstack([one.state[name].reshape(3, -1) for name in self._shapes]) for one in starts
        ]
        self._state: Float[Tensor, "3 members weights"] = torch.tensor(
            np.stack(flat, 1), device=device
        )

    def advance(self, members: Sequence[int], steps: int) -> None:
        """Train these members, which must all have taken the same number of steps."""
        (step,) = {self._steps[member] for member in members}
        state, end, rates = self._state[:, members], step + steps, [self._rates[m] for m in members]
        while step < end:
            ahead = [*zip(*(rate.ahead(step, end - step) for rate in rates), strict=False)]
            by_step = enumerate(state.new_tensor(ahead), step)
            losses = [self._step(state, members, number, lr[:, None]) for number, lr in by_step]
            step += len(ahead)
            for row in torch.stack(losses).tolist() if rates[0].follows_loss else ():
                for rate, loss in zip(rates, row, strict=True):
                    rate.observe(loss)
        self._state[:, members] = state
        for member in members:
            self._steps[member] = end

    @torch.no_grad()
    def evaluate(self, member: int, part: str) -> tuple[float, float]:
        return self._objective.evaluate(self._named(self._state[0, member]), member, part)

    def state(self, member: int) -> Weights:
        stacks = self._named(self._state[:, member].cpu())
        return {name: x.numpy().copy() for name, x in stacks.items()} | self._rates[member].state()

    def _named(self, flat: Tensor) -> dict[str, Tensor]:
        parts = flat.split_with_sizes([math.prod(shape) for shape in self._shapes.values()], -1)
        pairs = zip(self._shapes.items(), parts, strict=True)
        return {name: torch.unflatten(part, -1, shape) for (name, shape), part in pairs}

    @torch.enable_grad()  # notebooks often switch gradients off
    def _step(self, state: Tensor, members: Sequence[int], step: int, lr: Tensor) -> Tensor:
        """AdamW, by the formula of `torch.optim.AdamW`. Returns each member's loss."""
        (weights, means, squares), spec, losses = state, self._spec, []
        leaf = weights.detach().requires_grad_()
        for loss, examples in self._objective.parts(step, members):
            if len(members) == 1:
                losses.append(loss(self._named(leaf[0]), tuple(x[0] for x in examples))[None])
            else:
                losses.append(torch.vmap(loss)(self._named(leaf), examples))
            torch.autograd.backward(losses[-1].sum())
        assert leaf.grad is not None
        means.lerp_(leaf.grad, 1 - spec.beta1)
        squares.mul_(spec.beta2).addcmul_(leaf.grad, leaf.grad, value=1 - spec.beta2)
        scale = (squares.sqrt() / math.sqrt(1 - spec.beta2 ** (step + 1))).add_(spec.eps)
        weights.mul_(1 - lr * spec.weight_decay)
        weights.addcdiv_(means * lr, scale, value=-1 / (1 - spec.beta1 ** (step + 1)))
        # A dead neuron's weights decay into denormal numbers, which are slow.
        if (step + 1) % _FLUSH_EVERY == 0:
            state.masked_fill_(state.abs() < _TINY, 0)
        return torch.stack(losses).detach().sum(0)


class EnsembleMember(NamedTuple):
    """One model of an ensemble, as an `Engine`."""

    ensemble: Ensemble
    number: int

    def advance(self, steps: int) -> None:
        self.ensemble.advance([self.number], steps)

    def evaluate(self, part: str) -> tuple[float, float]:
        return self.ensemble.evaluate(self.number, part)

    def state(self) -> Weights:
        return self.ensemble.state(self.number)

    def extra(self) -> dict[str, np.ndarray]:
        return {}
