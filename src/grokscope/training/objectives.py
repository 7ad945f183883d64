"""What the torch engine minimises on each task, and how it is scored."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn import functional

from grokscope.models.folded import Model, fold
from grokscope.models.sorter import Sorter
from grokscope.spec import CompositionSpec, SortingSpec
from grokscope.tasks.composition import Composition
from grokscope.tasks.sorting import CHECKED_LISTS, Sorting

_CHUNK = 2**25  # activations at a time, which bounds the memory for large groups


class Objective(Protocol):
    def losses(self, step: int) -> Iterator[Tensor]:
        """Parts that sum to the loss of that step."""

    def evaluate(self, *, test: bool) -> tuple[float, float]:
        """As in `Engine`."""


class AllPairs:
    def __init__(self, model: Model, spec: CompositionSpec, task: Composition, device: str) -> None:
        self._model = model
        widest = max(task.group.order, spec.d_mlp, 3 * spec.d_model * (spec.layers or 0))
        self._chunk = max(1, _CHUNK // widest)
        self._train = torch.tensor(np.stack(task.train), device=device)
        self._test = torch.tensor(np.stack(test), device=device) if (test := task.test) else None

    def losses(self, step: int) -> Iterator[Tensor]:
        for logits, labels in self._forward(self._train):
            yield cross_entropy(logits, labels).sum() / self._train.shape[1]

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

    def _forward(self, examples: Int[Tensor, "3 pairs"]) -> Iterator[tuple[Tensor, Tensor]]:
        for a, b, labels in torch.split(examples, self._chunk, dim=1):
            yield fold(self._model).run(a, b).logits, labels


class FreshLists:
    """Accuracy is by list or, for a model with no layers, by token. `test` means validation."""

    def __init__(self, sorter: Sorter, spec: SortingSpec, task: Sorting, device: str) -> None:
        self._sorter, self._spec, self._task, self._device = sorter, spec, task, device
        self._train = task.sample("train", spec.batch_size)
        self._validation = task.sample("validation", CHECKED_LISTS)

    def losses(self, step: int) -> Iterator[Tensor]:
        batch = self._task.batch(step, self._spec.batch_size, self._spec.hard_share)
        yield self._forward(batch)[0]

    def evaluate(self, *, test: bool) -> tuple[float, float]:
        scores = []
        for lists in self._validation if test else self._train:
            loss, logits, answers = self._forward(lists)
            right = logits.argmax(-1) == answers
            right = right.all(1) if self._spec.layers else right
            scores.append((float(loss), int(right.sum()) / right.numel()))
        mean_loss, accuracy = np.mean(scores, axis=0).tolist()
        return mean_loss, accuracy

    def _forward(self, lists: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        batch = torch.from_numpy(lists).to(self._device)
        logits, answers = self._sorter.logits(batch), batch.sort().values
        return functional.cross_entropy(logits.flatten(0, 1), answers.flatten()), logits, answers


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
