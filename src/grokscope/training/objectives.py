"""What the torch engine minimises on each kind of data, and how it is scored."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor, nn

from grokscope.models.build import prompt_for
from grokscope.models.folded import fold
from grokscope.models.registry import architecture
from grokscope.spec import RunSpec
from grokscope.training.data import Data, DrawnBatches, Examples, FixedExamples
from grokscope.training.losses import LossFunction, is_right

Named: TypeAlias = Mapping[str, Tensor]
Loss: TypeAlias = Callable[[Named, Tensor], Tensor]
"""Maps one model's weights and some of its examples to a loss."""

_CHUNK = 2**25  # activations at a time, which bounds the memory for large groups
_CACHED = 2**19  # the same when evaluating on a CPU, so that they stay in its cache
_UPLOAD = 25  # steps whose batches go to the device together


class Objective(Protocol):
    """The loss of one or more models of the same shape, each of which has its own data."""

    def parts(self, step: int, members: Sequence[int]) -> Iterator[tuple[Loss, Tensor]]:
        """Split a step's loss into terms. Yield each with its examples, stacked by member."""

    def evaluate(self, weights: Named, member: int, part: str) -> tuple[float, float]:
        """Return the loss and the accuracy, as `Engine.evaluate` does."""


class _Stateless(nn.Module):
    """Calls a function of a model with other weights in place of the model's own."""

    def __init__(self, model: nn.Module, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.model, self.forward = model, lambda *arguments: function(model, *arguments)

    def run(self, weights: Named, *arguments: Any) -> Tensor:
        named = {f"model.{name}": w for name, w in weights.items()}
        result: Tensor = torch.func.functional_call(self, named, arguments)
        return result


def make_objective(
    model: nn.Module, loss: LossFunction, spec: RunSpec, datasets: Sequence[Data], device: str
) -> Objective:
    if isinstance(datasets[0], DrawnBatches):
        return BatchObjective(model, loss, spec, cast(Sequence[DrawnBatches], datasets), device)
    return FixedObjective(model, loss, spec, cast(Sequence[FixedExamples], datasets), device)


class FixedObjective:
    """The mean loss over a table's training examples or a minibatch of them, a chunk at a time."""

    def __init__(
        self,
        model: nn.Module,
        loss: LossFunction,
        spec: RunSpec,
        datasets: Sequence[FixedExamples],
        device: str,
    ) -> None:
        def upload(examples: Examples | None) -> Tensor:
            rows = [*examples.inputs, examples.labels] if examples else []
            return torch.tensor(np.array(rows, np.int64), device=device)

        def logits(model: Any, *inputs: Tensor) -> Any:
            if not has_fast_form:
                return model(torch.stack(inputs, 1))
            return fold(model, prompt).run(*inputs).logits

        has_fast_form = architecture(spec.model).has_fast_form
        prompt = prompt_for(spec, datasets[0].table.shape, datasets[0].classes)
        self._logits, self._losses, self._datasets = _Stateless(model, logits), loss, datasets
        self._widest = max(prompt.classes, spec.d_mlp, 3 * spec.d_model * (spec.layers or 0))
        self._examples = [
            {name: upload(data.part(name)) for name in ("train", "test", *data.subsets)}
            for data in datasets
        ]

    def parts(self, step: int, members: Sequence[int]) -> Iterator[tuple[Loss, Tensor]]:
        examples = torch.stack([self._batch(step, member) for member in members])
        loss = partial(self._loss, examples.shape[-1])
        size = max(1, _CHUNK // self._widest // len(members))
        return ((loss, part) for part in torch.split(examples, size, dim=-1))

    def evaluate(self, weights: Named, member: int, part: str) -> tuple[float, float]:
        if not len(examples := self._examples[member][part]):
            return math.nan, math.nan
        loss, correct, size = 0.0, 0, _CACHED if examples.is_cpu else _CHUNK
        for *inputs, labels in torch.split(examples, max(1, size // self._widest), dim=-1):
            logits = self._logits.run(weights, *inputs)
            loss += float(self._losses(logits, labels).cpu().double().sum())
            correct += int(is_right(logits, labels).sum())
        return loss / examples.shape[1], correct / examples.shape[1]

    def _batch(self, step: int, member: int) -> Int[Tensor, "inputs_and_label examples"]:
        data, train = self._datasets[member], self._examples[member]["train"]
        return (
            train[:, data.minibatches(range(step, step + 1))[0]] if data.has_minibatches else train
        )

    def _loss(self, count: int, weights: Named, examples: Tensor) -> Tensor:
        *inputs, labels = examples
        return self._losses(self._logits.run(weights, *inputs), labels).sum() / count


class BatchObjective:
    """The mean loss over the labels of each step's batch."""

    def __init__(
        self,
        model: nn.Module,
        loss: LossFunction,
        spec: RunSpec,
        datasets: Sequence[DrawnBatches],
        device: str,
    ) -> None:
        self._logits = _Stateless(model, architecture(spec.model).last_logits)
        self._losses, self._datasets, self._device = loss, datasets, device
        self._train = [data.sample(False) for data in datasets]
        self._test = [data.sample(True) for data in datasets]
        self._uploaded: dict[int, tuple[int, Tensor]] = {}

    def parts(self, step: int, members: Sequence[int]) -> Iterator[tuple[Loss, Tensor]]:
        if step not in self._uploaded:
            self._upload(range(step - step % _UPLOAD, step - step % _UPLOAD + _UPLOAD))
        count, rows = self._uploaded[step]
        yield partial(self._loss, count), torch.stack([rows[member] for member in members])

    def evaluate(self, weights: Named, member: int, part: str) -> tuple[float, float]:
        scores = []
        for batch in (self._test if part == "test" else self._train)[member]:
            tokens, labels = (torch.tensor(one, device=self._device) for one in batch)
            logits = self._logits.run(weights, tokens, labels.shape[1])
            right = logits.argmax(-1) == labels
            right = right.all(1) if self._datasets[member].scores_whole else right
            loss = self._losses(logits.flatten(0, 1), labels.flatten()).mean()
            scores.append((float(loss), int(right.sum()) / right.numel()))
        mean_loss, accuracy = np.mean(scores, axis=0).tolist()
        return mean_loss, accuracy

    def _upload(self, steps: range) -> None:
        """Send these steps' batches to the device at once, as rows of tokens and then labels."""
        drawn = [[data.draw(step) for step in steps] for data in self._datasets]
        joined = np.array([np.hstack([part for batch in one for part in batch]) for one in drawn])
        widths = [tokens.shape[1] + labels.shape[1] for tokens, labels in drawn[0]]
        rows = torch.tensor(joined, device=self._device).split_with_sizes(widths, -1)
        counts = (batch.labels.shape[1] for batch in drawn[0])
        self._uploaded = dict(zip(steps, zip(counts, rows, strict=True), strict=True))

    def _loss(self, count: int, weights: Named, rows: Int[Tensor, "batch columns"]) -> Tensor:
        logits = self._logits.run(weights, rows[:, :-count], count)
        return self._losses(logits.flatten(0, 1), rows[:, -count:].flatten()).mean()
