"""What the torch engine minimises on each task, and how it is scored."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional

from grokscope.models.folded import Model, fold
from grokscope.models.sorter import Sorter
from grokscope.models.transformer import Transformer
from grokscope.spec import CompositionSpec, SortingSpec
from grokscope.tasks.composition import Composition
from grokscope.tasks.sorting import CHECKED_LISTS, Sorting

Named: TypeAlias = Mapping[str, Tensor]
Loss: TypeAlias = Callable[[Named, Tensor], Tensor]
"""Of one model's weights, on some of its examples."""

_CHUNK = 2**25  # activations at a time, which bounds the memory for large groups
_UPLOAD = 25  # steps whose lists go to the device together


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


class AllPairs:
    def __init__(
        self, model: Model, spec: CompositionSpec, tasks: Sequence[Composition], device: str
    ) -> None:
        self._logits = _Stateless(model, lambda model, a, b: fold(model).run(a, b).logits)
        self._widest = max(tasks[0].group.order, spec.d_mlp, 3 * spec.d_model * (spec.layers or 0))
        self._train = torch.tensor(np.array([task.train for task in tasks]), device=device)
        self._test = [torch.tensor(np.array(task.test or []), device=device) for task in tasks]

    def parts(self, step: int, members: Sequence[int]) -> Iterator[tuple[Loss, Tensor]]:
        examples = torch.stack([self._train[member] for member in members])
        return ((self._loss, part) for part in self._chunks(examples, len(members)))

    def evaluate(self, weights: Named, member: int, *, test: bool) -> tuple[float, float]:
        if not len(examples := (self._test if test else self._train)[member]):
            return math.nan, math.nan
        loss, correct = 0.0, 0
        for a, b, labels in self._chunks(examples, 1):
            logits = self._logits.run(weights, a, b)
            right, wrong = _right_and_wrong(logits, labels)
            loss += float(cross_entropy(logits, labels).cpu().double().sum())
            correct += int((right > wrong.amax(-1)).sum())
        return loss / examples.shape[1], correct / examples.shape[1]

    def _loss(self, weights: Named, examples: Int[Tensor, "3 pairs"]) -> Tensor:
        a, b, labels = examples
        return cross_entropy(self._logits.run(weights, a, b), labels).sum() / self._train.shape[-1]

    def _chunks(self, examples: Tensor, members: int) -> Sequence[Tensor]:
        return torch.split(examples, max(1, _CHUNK // self._widest // members), dim=-1)


class FreshLists:
    """Accuracy is by list or, for a model with no layers, by token. `test` means validation."""

    def __init__(
        self, model: Transformer, spec: SortingSpec, tasks: Sequence[Sorting], device: str
    ) -> None:
        self._logits = _Stateless(model, lambda model, lists: Sorter.of_paper(model).logits(lists))
        self._spec, self._tasks, self._device = spec, tasks, device
        self._train = [task.sample("train", spec.batch_size) for task in tasks]
        self._validation = [task.sample("validation", CHECKED_LISTS) for task in tasks]
        self._uploaded: dict[int, Tensor] = {}

    def parts(self, step: int, members: Sequence[int]) -> Iterator[tuple[Loss, Tensor]]:
        if step not in self._uploaded:
            first, spec = step - step % _UPLOAD, self._spec
            steps = range(first, first + _UPLOAD)
            drawn = [
                [t.batch(s, spec.batch_size, spec.hard_share) for s in steps] for t in self._tasks
            ]
            flat = torch.tensor(np.array([np.hstack(one) for one in drawn]), device=self._device)
            batches = flat.split_with_sizes([lists.shape[1] for lists in drawn[0]], -1)
            self._uploaded = dict(zip(steps, batches, strict=True))
        yield self._loss, torch.stack([self._uploaded[step][member] for member in members])

    def evaluate(self, weights: Named, member: int, *, test: bool) -> tuple[float, float]:
        scores = []
        for sample in (self._validation if test else self._train)[member]:
            lists = torch.tensor(sample, device=self._device)
            logits, answers = self._logits.run(weights, lists), lists.sort().values
            right = logits.argmax(-1) == answers
            right = right.all(1) if self._spec.layers else right
            loss = cross_entropy(logits.flatten(0, 1), answers.flatten()).mean()
            scores.append((float(loss), int(right.sum()) / right.numel()))
        mean_loss, accuracy = np.mean(scores, axis=0).tolist()
        return mean_loss, accuracy

    def _loss(self, weights: Named, lists: Int[Tensor, "lists length"]) -> Tensor:
        logits = self._logits.run(weights, lists)
        return cross_entropy(logits.flatten(0, 1), lists.sort().values.flatten()).mean()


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
