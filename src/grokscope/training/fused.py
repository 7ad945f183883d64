"""The `fused` engines: whole steps in compiled code, on the CPU."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from grokscope.kernels.adamw import AdamW
from grokscope.kernels.mlp import FusedMLP
from grokscope.kernels.program.interpreter import Batches
from grokscope.kernels.softmax import losses
from grokscope.kernels.transformer import PairTransformer, SequenceTransformer
from grokscope.runs import Checkpoint, Weights
from grokscope.spec import CompositionSpec, SortingSpec, Spec
from grokscope.tasks.composition import Composition, Examples
from grokscope.tasks.sorting import CHECKED_LISTS, Lists, Sorting
from grokscope.training.rates import Rate

Say: TypeAlias = Callable[[str], None]

_COMPILING = "Compiling the kernel for this processor. It is cached for later runs."
_TOKENS = 2**20  # to lay out for one call, at most


class MLPEngine:
    def __init__(
        self, spec: CompositionSpec, task: Composition, start: Checkpoint, threads: int, say: Say
    ) -> None:
        self._mlp = FusedMLP(start.state, spec.activation, _adamw(spec), threads)
        self._step, self._rate = start.step, Rate(spec, start.state)
        self._train = self._mlp.pairs(*task.train)
        self._test = self._mlp.pairs(*test) if (test := task.test) else None
        self._mlp.compile(self._train, partial(say, _COMPILING))

    def advance(self, steps: int) -> None:
        self._mlp.train(self._train, self._step, self._rate.ahead(self._step, steps))
        self._step += steps

    def evaluate(self, *, test: bool) -> tuple[float, float]:
        pairs = self._test if test else self._train
        return self._mlp.evaluate(pairs) if pairs else (math.nan, math.nan)

    def state(self) -> Weights:
        return self._mlp.read()


class TransformerEngine:
    def __init__(
        self, spec: CompositionSpec, task: Composition, start: Checkpoint, threads: int, say: Say
    ) -> None:
        arguments = start.state, spec.activation, _adamw(spec), threads
        self._model = (
            PairTransformer(*arguments)
            if spec.layers == 1
            else SequenceTransformer(*arguments, width=3, count=1, batch_size=len(task.train.a))
        )
        self._step, self._rate, self._equals = start.step, Rate(spec, start.state), task.group.order
        self._train = self._lay_out(task.train)
        self._test = self._lay_out(test) if (test := task.test) else None
        self._model.compile(self._train[0], partial(say, _COMPILING))

    def advance(self, steps: int) -> None:
        self._model.train(self._train[0], self._step, self._rate.ahead(self._step, steps))
        self._step += steps

    def evaluate(self, *, test: bool) -> tuple[float, float]:
        if not (pairs := self._test if test else self._train):
            return math.nan, math.nan
        self._model.forward(pairs[0])
        results = self._model.results(*pairs)
        return float(_losses(results).mean()), float((results[..., 0] > 0).mean())

    def state(self) -> Weights:
        return self._model.read()

    def _lay_out(self, pairs: Examples) -> tuple[Batches, int]:
        a, b, labels = pairs
        if isinstance(self._model, PairTransformer):
            return self._model.batches(a, b, labels), len(a)
        tokens = np.stack([a, b, np.full_like(a, self._equals)], 1)
        return self._model.batches(tokens[None], labels[None, :, None]), len(a)


class SorterEngine:
    """Shorter lists are padded at the end, where causal attention cannot see it."""

    def __init__(
        self, spec: SortingSpec, task: Sorting, start: Checkpoint, threads: int, say: Say
    ) -> None:
        self._spec, self._task, self._step = spec, task, start.step
        self._rate = Rate(spec, start.state)
        self._width, self._count = 2 * spec.length + 1, 2 * spec.length - task.lengths[0]
        self._model = SequenceTransformer(
            {name: start.state[name] for name in start.weights},
            *(spec.activation, _adamw(spec), threads),
            width=self._width,
            count=self._count,
            batch_size=spec.batch_size,
        )
        self._train = self._lay_out(task.sample("train", spec.batch_size))
        self._validation = self._lay_out(task.sample("validation", CHECKED_LISTS))
        self._model.compile(self._train[0], partial(say, _COMPILING))

    def advance(self, steps: int) -> None:
        spec, end = self._spec, self._step + steps
        most = max(1, _TOKENS // (spec.batch_size * self._width))
        while self._step < end:
            rates = self._rate.ahead(self._step, min(most, end - self._step))
            numbers = range(self._step, self._step + len(rates))
            batches, counts = self._lay_out(
                [self._task.batch(step, spec.batch_size, spec.hard_share) for step in numbers]
            )
            self._model.train(batches, self._step, rates)
            self._step += len(rates)
            if self._rate.follows_loss:
                results = self._model.results(batches, spec.batch_size)
                for loss in _losses(results).mean((1, 2), where=counts):
                    self._rate.observe(loss)

    def evaluate(self, *, test: bool) -> tuple[float, float]:
        """As `FreshLists.evaluate`."""
        batches, counts = self._validation if test else self._train
        self._model.forward(batches)
        results = self._model.results(batches, counts.shape[1])
        right = results[..., 0] > 0
        by_token, by_list = right.mean((1, 2), where=counts), right.all(2, where=counts)
        accuracy = by_list if self._spec.layers else by_token
        return float(_losses(results).mean((1, 2), where=counts).mean()), float(accuracy.mean())

    def state(self) -> Weights:
        return self._model.read() | self._rate.state()

    def _lay_out(self, batches: Sequence[Lists]) -> tuple[Batches, np.ndarray]:
        """With a mask of the positions that count."""
        start, mid = self._spec.values, self._spec.values + 1
        tokens = np.full((len(batches), len(batches[0]), self._width + 1), start, np.int16)
        labels = np.full_like(tokens, -1)
        for given, wanted, lists in zip(tokens, labels, batches, strict=True):
            n = lists.shape[1]
            given[:, 1 : n + 1], given[:, n + 1] = lists, mid
            given[:, n + 2 : 2 * n + 2] = wanted[:, n + 1 : 2 * n + 1] = np.sort(lists)
        labels = labels[..., -self._count - 1 : -1]
        return self._model.batches(tokens[..., :-1], labels), labels >= 0


def _adamw(spec: Spec) -> AdamW:
    return AdamW(spec.weight_decay, spec.beta1, spec.beta2, spec.eps)


def _losses(results: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):  # the caller looks for NaN
        return losses(results[..., 0], results[..., 1])
