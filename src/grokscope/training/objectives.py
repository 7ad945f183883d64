"""What the torch engine minimises on each kind of data, and how it is scored."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional

from grokscope.models.build import Model
from grokscope.models.folded import Prompt, fold
from grokscope.spec import RunSpec
from grokscope.training.data import DrawnBatches, Examples, FixedExamples
from grokscope.training.last_logits import last_logits

Named: TypeAlias = Mapping[str, Tensor]
Loss: TypeAlias = Callable[[Named, Tensor], Tensor]
"""Of one model's weights, on some of its examples."""

_CHUNK = 2**25  # activations at a time, which bounds the memory for large groups
_UPLOAD = 25  # steps whose batches go to the device together


class Objective(Protocol):
    """For the members of an ensemble, each with its own data."""

    def parts(self, step: int, members: Sequence[int]) -> Iterator[tuple[Loss, Tensor]]:
        """Losses that sum to that step's, each with its examples, stacked by member."""

    def evaluate(self, weights: Named, member: int, *, test: bool) -> tuple[float, float]:
        """As in `Engine`."""


class _Stateless(nn.Module):
    """`function(model, *arguments)`, with other weights in place of the model's own."""

    def __init__(self, model: nn.Module, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.model, self.forward = model, lambda *arguments: function(model, *arguments)

    def run(self, weights: Named, *arguments: Any) -> Tensor:
        named = {f"model.{name}": w for name, w in weights.items()}
        result: Tensor = torch.func.functional_call(self, named, arguments)
        return result


class FixedObjective:
    """The mean loss over all training examples, a chunk at a time."""

    def __init__(
        self, model: Model, spec: RunSpec, datasets: Sequence[FixedExamples], device: str
    ) -> None:
        def upload(examples: Examples | None) -> Tensor:
            rows = [*examples.inputs, examples.labels] if examples else []
            return torch.tensor(np.array(rows), device=device)

        prompt = Prompt.usual(datasets[0].table.shape, datasets[0].classes)
        self._logits = _Stateless(model, lambda model, *xs: fold(model, prompt).run(*xs).logits)
        self._widest = max(prompt.classes, spec.d_mlp, 3 * spec.d_model * (spec.layers or 0))
        self._train = torch.stack([upload(data.train) for data in datasets])
        self._test = [upload(data.test) for data in datasets]

    def parts(self, step: int, members: Sequence[int]) -> Iterator[tuple[Loss, Tensor]]:
        examples = torch.stack([self._train[member] for member in members])
        return ((self._loss, part) for part in self._chunks(examples, len(members)))

    def evaluate(self, weights: Named, member: int, *, test: bool) -> tuple[float, float]:
        if not len(examples := (self._test if test else self._train)[member]):
            return math.nan, math.nan
        loss, correct = 0.0, 0
        for *inputs, labels in self._chunks(examples, 1):
            logits = self._logits.run(weights, *inputs)
            right, wrong = _right_and_wrong(logits, labels)
            loss += float(cross_entropy(logits, labels).cpu().double().sum())
            correct += int((right > wrong.amax(-1)).sum())
        return loss / examples.shape[1], correct / examples.shape[1]

    def _loss(self, weights: Named, examples: Int[Tensor, "inputs_and_label examples"]) -> Tensor:
        *inputs, labels = examples
        losses = cross_entropy(self._logits.run(weights, *inputs), labels)
        return losses.sum() / self._train.shape[-1]

    def _chunks(self, examples: Tensor, members: int) -> Sequence[Tensor]:
        return torch.split(examples, max(1, _CHUNK // self._widest // members), dim=-1)


class BatchObjective:
    """The mean loss over the labels of each step's batch."""

    def __init__(self, model: Model, datasets: Sequence[DrawnBatches], device: str) -> None:
        self._logits = _Stateless(model, last_logits)
        self._datasets, self._device = datasets, device
        self._train = [data.sample(False) for data in datasets]
        self._test = [data.sample(True) for data in datasets]
        self._uploaded: dict[int, tuple[int, Tensor]] = {}

    def parts(self, step: int, members: Sequence[int]) -> Iterator[tuple[Loss, Tensor]]:
        if step not in self._uploaded:
            self._upload(range(step - step % _UPLOAD, step - step % _UPLOAD + _UPLOAD))
        count, rows = self._uploaded[step]
        yield partial(self._loss, count), torch.stack([rows[member] for member in members])

    def evaluate(self, weights: Named, member: int, *, test: bool) -> tuple[float, float]:
        scores = []
        for batch in (self._test if test else self._train)[member]:
            tokens, labels = (torch.tensor(part, device=self._device) for part in batch)
            logits = self._logits.run(weights, tokens, labels.shape[1])
            right = logits.argmax(-1) == labels
            right = right.all(1) if self._datasets[member].scores_whole else right
            loss = cross_entropy(logits.flatten(0, 1), labels.flatten()).mean()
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
        return cross_entropy(logits.flatten(0, 1), rows[:, -count:].flatten()).mean()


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
