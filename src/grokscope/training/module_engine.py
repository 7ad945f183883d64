"""A plain PyTorch loop for any optimiser, with gradients from autograd or from a fused engine."""

import inspect
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from grokscope.models.parts import to_numpy
from grokscope.runs import Checkpoint, Weights
from grokscope.spec import OwnParts, RunSpec
from grokscope.training.building import load_model
from grokscope.training.data import Data
from grokscope.training.hardware import torch_threads
from grokscope.training.losses import choose_loss
from grokscope.training.objectives import make_objective
from grokscope.training.optimizers import load_arrays, make_optimizers, to_arrays
from grokscope.training.own import probe, seeded
from grokscope.training.rates import LearningRate

_GROKFAST_DECAY = 0.98  # of the moving average, as in Lee et al. (2024)
_AVERAGE = "grokfast."
_TINY = 1e-30


class Gradients(Protocol):
    """A compiled forward and backward pass, with its own copy of the weights."""

    def load(self, weights: Weights) -> None: ...

    def gradients(self, step: int) -> tuple[Weights, Callable[[], float]]:
        """Return a step's gradients, and a function for its loss. The next call overwrites both."""

    def evaluate(self, part: str) -> tuple[float, float]: ...


class ModuleEngine:
    def __init__(
        self,
        spec: RunSpec,
        data: Data,
        start: Checkpoint,
        device: str,
        parts: OwnParts,
        compiled: Gradients | None = None,
    ) -> None:
        self._spec, self._data, self._parts, self._device = spec, data, parts, device
        self._step, self._rate = start.step, LearningRate(spec, start.state)
        self._model = load_model(spec, parts, data, start.weights).to(device)
        self._weights = dict(self._model.named_parameters())
        self._compiled = compiled
        if not compiled:
            loss = choose_loss(spec, parts)
            self._objective = make_objective(self._model, loss, spec, [data], device)
        self._optimizers = make_optimizers(spec, self._model, parts, data)
        self._uses_closure = _needs_closure(self._optimizers[0])
        self._initial_rates = [
            [group.get("lr") for group in one.param_groups] for one in self._optimizers
        ]
        load_arrays(self._optimizers, start.extra)
        self._averages = {
            name.removeprefix(_AVERAGE): torch.tensor(array, device=device)
            for name, array in start.extra.items()
            if name.startswith(_AVERAGE)
        }

    def advance(self, steps: int) -> None:
        self._model.train()
        # PyTorch's idle threads would spin on the kernel's cores.
        with torch_threads(1 if self._compiled else torch.get_num_threads()):
            for step in range(self._step, self._step + steps):
                with self._seeded(step):
                    self._take_step(step)
                self._step += 1

    @torch.no_grad()
    def evaluate(self, part: str) -> tuple[float, float]:
        if self._compiled:
            self._compiled.load(self._arrays())
            return self._compiled.evaluate(part)
        self._model.eval()
        with seeded(self._spec.seed, device=self._device):
            return self._objective.evaluate(self._weights, 0, part)

    def state(self) -> Weights:
        weights = {name: to_numpy(w)[None] for name, w in self._model.state_dict().items()}
        return weights | self._rate.state()

    def extra(self) -> dict[str, np.ndarray]:
        averages = {_AVERAGE + name: to_numpy(one) for name, one in self._averages.items()}
        probed = probe(self._model, self._spec, self._parts, self._data, self._device)
        return to_arrays(self._optimizers) | averages | probed

    def _seeded(self, step: int) -> AbstractContextManager[None]:
        """Seed dropout and the like. Our kernels and optimisers draw no random numbers."""
        if self._compiled and not self._parts.optimizer:
            return nullcontext()
        return seeded(self._spec.seed, step, device=self._device)

    def _take_step(self, step: int) -> None:
        self._set_rates(step)
        closure = partial(self._compute_gradients, step)
        loss: Any
        if self._uses_closure:
            loss = self._optimizers[0].step(closure)  # type: ignore[arg-type]  # it takes tensors
        else:
            loss = closure()
            for optimizer in self._optimizers:
                optimizer.step()
        if loss is not None:
            self._rate.observe(loss)

    def _set_rates(self, step: int) -> None:
        """Scale each group's rate by the schedule. Without one, an optimiser may set its own."""
        if not (self._spec.warmup or any(self._spec.schedule)):
            return
        factor = self._rate.at(step) / self._spec.lr
        for optimizer, rates in zip(self._optimizers, self._initial_rates, strict=True):
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                if rate is not None:
                    group["lr"] = rate * factor

    def _compute_gradients(self, step: int) -> Tensor:
        loss = self._from_kernel(self._compiled, step) if self._compiled else self._backward(step)
        if self._spec.grokfast:
            self._amplify_slow_gradients()
        if self._spec.orthogonal_gradient:
            self._remove_part_along_weights()
        return loss

    def _from_kernel(self, compiled: Gradients, step: int) -> Tensor:
        compiled.load(self._arrays())
        gradients, loss = compiled.gradients(step)
        for name, weights in self._weights.items():
            if weights.requires_grad:
                weights.grad = torch.from_numpy(gradients[name].copy())
        is_read = self._uses_closure or self._rate.follows_loss
        return torch.tensor(loss() if is_read else math.nan, device="cpu")

    def _arrays(self) -> Weights:
        return {name: weights.detach().numpy() for name, weights in self._weights.items()}

    @torch.enable_grad()  # notebooks often switch gradients off
    def _backward(self, step: int) -> Tensor:
        self._model.zero_grad()
        terms = []
        for loss, examples in self._objective.parts(step, [0]):
            torch.autograd.backward(term := loss(self._weights, tuple(x[0] for x in examples)))
            terms.append(term.detach())
        return torch.stack(terms).sum()

    @torch.no_grad()
    def _remove_part_along_weights(self) -> None:
        """That part only scales the logits, which lowers the loss and changes no answer."""
        for weights in self._weights.values():
            if (gradient := weights.grad) is not None:
                flat = weights.flatten()
                along = gradient.flatten().dot(flat) / flat.dot(flat).clamp_(min=_TINY)
                gradient.addcmul_(weights, along, value=-1)

    def _amplify_slow_gradients(self) -> None:
        for name, weights in self._weights.items():
            if (gradient := weights.grad) is not None:
                if name not in self._averages:
                    self._averages[name] = gradient.clone()
                average = self._averages[name].lerp_(gradient, 1 - _GROKFAST_DECAY)
                gradient.add_(average, alpha=self._spec.grokfast)


def _needs_closure(optimizer: torch.optim.Optimizer) -> bool:
    """Whether it has to evaluate the loss itself, as L-BFGS does."""
    closure = inspect.signature(optimizer.step).parameters.get("closure")
    return closure is not None and closure.default is closure.empty
