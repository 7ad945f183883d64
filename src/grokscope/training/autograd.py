"""The `torch` engine: autograd on any device, with the embeddings folded into the first layer."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn import functional

from grokscope.models.build import model_with
from grokscope.models.folded import fold
from grokscope.runs import Checkpoint, Weights
from grokscope.spec import Spec
from grokscope.tasks.composition import Composition

_CHUNK = 2**25  # activations at a time, which bounds the memory for large groups
_FLUSH_EVERY = 50  # steps: too few for a decaying moment to get from _TINY to the denormals
_TINY = 1e-30


class TorchEngine:
    def __init__(self, spec: Spec, task: Composition, start: Checkpoint, device: str) -> None:
        self._model = model_with(spec, start.weights).to(device)
        self._step = start.step
        widest = max(task.group.order, spec.d_mlp, 3 * spec.d_model * (spec.layers or 0))
        self._chunk = max(1, _CHUNK // widest)
        self._train = torch.tensor(np.stack(task.train), device=device)
        self._test = torch.tensor(np.stack(test), device=device) if (test := task.test) else None
        self._optimizer = torch.optim.AdamW(
            self._model.parameters(), spec.lr, (spec.beta1, spec.beta2), spec.eps, spec.weight_decay
        )
        for name, parameter in self._model.named_parameters():
            _, mean, square = (torch.tensor(array, device=device) for array in start.state[name])
            step = torch.tensor(start.step, dtype=torch.float32, device="cpu")
            self._optimizer.state[parameter] = {"step": step, "exp_avg": mean, "exp_avg_sq": square}

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self._optimizer.zero_grad()
            with torch.enable_grad():  # notebooks often switch gradients off
                for logits, labels in self._forward(self._train):
                    loss = cross_entropy(logits, labels).sum() / self._train.shape[1]
                    torch.autograd.backward(loss)
            self._optimizer.step()
            self._step += 1
            if self._step % _FLUSH_EVERY == 0:
                self._flush_tiny_values()

    @torch.no_grad()
    def evaluate(self, *, test: bool) -> tuple[float, float]:
        examples = self._test if test else self._train
        if examples is None:
            return math.nan, math.nan
        loss, correct = 0.0, 0
        for logits, labels in self._forward(examples):
            right, wrong = _right_and_wrong(logits, labels)
            loss += float(cross_entropy(logits, labels).cpu().double().sum())
            correct += int((right > wrong.amax(-1)).sum())
        return loss / examples.shape[1], correct / examples.shape[1]

    def state(self) -> Weights:
        return {name: torch.stack(three).cpu().numpy() for name, three in self._tensors().items()}

    def _forward(self, examples: Int[Tensor, "3 pairs"]) -> Iterator[tuple[Tensor, Tensor]]:
        for a, b, labels in torch.split(examples, self._chunk, dim=1):
            yield fold(self._model).run(a, b).logits, labels

    def _tensors(self) -> dict[str, list[Tensor]]:
        state = self._optimizer.state
        return {
            name: [weights.detach(), state[weights]["exp_avg"], state[weights]["exp_avg_sq"]]
            for name, weights in self._model.named_parameters()
        }

    def _flush_tiny_values(self) -> None:
        """A dead neuron's weights and moments decay into the denormals, which slow a CPU down."""
        for three in self._tensors().values():
            for tensor in three:
                tensor.masked_fill_(tensor.abs() < _TINY, 0)


def cross_entropy(
    logits: Float[Tensor, "pairs n"], labels: Int[Tensor, "pairs"]
) -> Float[Tensor, "pairs"]:
    """As precise in float32 as the usual formula is in float64, which some devices lack.

    The right class stays out of the sum, so neither the loss nor its gradient cancels.
    """
    right, wrong = _right_and_wrong(logits, labels)
    return functional.softplus(wrong.logsumexp(-1) - right)


def _right_and_wrong(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    index = labels[:, None]
    return logits.gather(1, index)[:, 0], logits.scatter(1, index, -1e30)
