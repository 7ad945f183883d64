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
from grokscope.models.parts import to_numpy
from grokscope.models.registry import architecture
from grokscope.spec import RunSpec
from grokscope.training.data import (
    Data,
    DrawnBatches,
    Examples,
    FixedExamples,
    Sequences,
    mean_scores,
    padded_stack,
)
from grokscope.training.losses import LossFunction, is_right

Named: TypeAlias = Mapping[str, Tensor]
Tensors: TypeAlias = tuple[Tensor, ...]
Loss: TypeAlias = Callable[[Named, Tensors], Tensor]
"""Maps one model's weights and some of its examples to a loss."""

_CHUNK = 2**25  # activations at a time, which bounds the memory for large groups
_CACHED = 2**19  # the same when evaluating on a CPU, so that they stay in its cache
_UPLOAD = 25  # steps whose batches go to the device together


class Objective(Protocol):
    """The loss of one or more models of the same shape, each of which has its own data."""

    def parts(self, step: int, members: Sequence[int]) -> Iterator[tuple[Loss, Tensors]]:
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
    model: nn.Module,
    loss: LossFunction,
    spec: RunSpec,
    datasets: Sequence[Data],
    device: str,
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

    def parts(self, step: int, members: Sequence[int]) -> Iterator[tuple[Loss, Tensors]]:
        examples = torch.stack([self._batch(step, member) for member in members])
        loss = partial(self._loss, examples.shape[-1])
        size = max(1, _CHUNK // self._widest // len(members))
        return ((loss, (part,)) for part in torch.split(examples, size, dim=-1))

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

    def _loss(self, count: int, weights: Named, examples: Tensors) -> Tensor:
        *inputs, labels = examples[0]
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
        self._is_shifted = spec.positions == "shifted"
        self._train = [data.sample(False) for data in datasets]
        self._test = [data.sample(True) for data in datasets]
        self._uploaded: dict[int, tuple[int, Tensors]] = {}

    def parts(self, step: int, members: Sequence[int]) -> Iterator[tuple[Loss, Tensors]]:
        if step not in self._uploaded:
            self._upload(range(step, step - step % _UPLOAD + _UPLOAD))
        count, fields = self._uploaded[step]
        if len(members) < len(self._datasets):
            fields = tuple(torch.stack([field[member] for member in members]) for field in fields)
        yield partial(self._loss, count), fields

    def evaluate(self, weights: Named, member: int, part: str) -> tuple[float, float]:
        def score(batch: Sequences) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            count, fields = _stacked([batch])
            tokens, places, labels, _ = (torch.tensor(x[0], device=self._device) for x in fields)
            logits = self._logits.run(weights, tokens, count).flatten(0, 1)[places]
            losses, right = self._losses(logits, labels), is_right(logits, labels)
            return batch.asked, to_numpy(losses), to_numpy(right)

        batches = (self._test if part == "test" else self._train)[member]
        return mean_scores(map(score, batches), self._datasets[member].scores_whole)

    def _upload(self, steps: range) -> None:
        """Send these steps' batches to the device together, as each transfer waits for it."""
        counts, by_step = [], []
        for step in steps:
            batches = [data.draw(step) for data in self._datasets]
            count, fields = _stacked(batches)
            if self._is_shifted:
                members = zip(self._datasets, batches, strict=True)
                fields.append(
                    padded_stack([data.random_starts(one, step) for data, one in members])
                )
            counts.append(count)
            by_step.append(fields)
        uploaded = []
        for arrays in zip(*by_step, strict=True):
            flat = torch.tensor(np.concatenate(arrays, axis=None), device=self._device)
            pieces = zip(flat.split_with_sizes([x.size for x in arrays]), arrays, strict=True)
            uploaded.append([piece.view(x.shape) for piece, x in pieces])
        by_tensor = zip(counts, zip(*uploaded, strict=True), strict=True)
        self._uploaded = dict(zip(steps, by_tensor, strict=True))

    def _loss(self, count: int, weights: Named, examples: Tensors) -> Tensor:
        tokens, places, labels, is_real, *starts = examples
        logits = self._logits.run(weights, tokens, count, *starts).flatten(0, 1)
        return (
            self._losses(logits.index_select(0, places), labels) * is_real
        ).sum() / is_real.sum()


def _stacked(batches: Sequence[Sequences]) -> tuple[int, list[np.ndarray]]:
    """Pad several models' batches to one shape, and return how many last positions need logits.

    The arrays are the tokens and, for each label, its place among those logits, its value, and
    whether it is real and not padding.
    """
    tokens, labels, rows, columns = padded_stack([one.tokens for one in batches]), [], [], []
    for batch in batches:
        row, column = (asked := batch.asked).nonzero()
        labels.append(
            batch.labels[asked] if batch.labels.ndim == 3 else batch.labels[asked].astype(int)
        )
        rows.append(row)
        columns.append(column + batch.tokens.shape[1] - asked.shape[1])
    first = min(int(column.min()) for column in columns)
    count = tokens.shape[2] - first
    places = [row * count + column - first for row, column in zip(rows, columns, strict=True)]
    is_real = [np.ones(len(row), bool) for row in rows]
    return count, [tokens.astype(int), *map(padded_stack, (places, labels, is_real))]
