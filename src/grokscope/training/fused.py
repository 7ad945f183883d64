"""The `fused` engines: whole steps in compiled code, on the CPU."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from grokscope.kernels.adamw import AdamW
from grokscope.kernels.layout import Pairs
from grokscope.kernels.mlp import FusedMLP
from grokscope.kernels.program.interpreter import Batches
from grokscope.kernels.softmax import losses
from grokscope.kernels.transformer import PairTransformer, SequenceTransformer
from grokscope.runs import Checkpoint, Weights
from grokscope.spec import RunSpec
from grokscope.training.data import DrawnBatches, Examples, FixedExamples, Sequences
from grokscope.training.rates import Rate

Say: TypeAlias = Callable[[str], None]

_COMPILING = "Compiling the kernel for this processor. It is cached for later runs."
_TOKENS = 2**20  # to lay out for one call, at most


class MLPEngine:
    def __init__(
        self, spec: RunSpec, data: FixedExamples, start: Checkpoint, threads: int, say: Say
    ) -> None:
        self._mlp = FusedMLP(start.state, spec.activation, _adamw(spec), threads)
        self._step, self._rate = start.step, Rate(spec, start.state)
        self._train = self._lay_out(data.train)
        self._test = self._lay_out(test) if (test := data.test) else None
        self._mlp.compile(self._train, partial(say, _COMPILING))

    def advance(self, steps: int) -> None:
        self._mlp.train(self._train, self._step, self._rate.ahead(self._step, steps))
        self._step += steps

    def evaluate(self, *, test: bool) -> tuple[float, float]:
        pairs = self._test if test else self._train
        return self._mlp.evaluate(pairs) if pairs else (math.nan, math.nan)

    def state(self) -> Weights:
        return self._mlp.read()

    def _lay_out(self, examples: Examples) -> Pairs:
        a, b = examples.inputs
        return self._mlp.pairs(a, b, examples.labels)


class TransformerEngine:
    def __init__(
        self, spec: RunSpec, data: FixedExamples, start: Checkpoint, threads: int, say: Say
    ) -> None:
        arguments = start.state, spec.activation, _adamw(spec), threads
        self._model = (
            PairTransformer(*arguments)
            if spec.layers == 1
            else SequenceTransformer(
                *arguments, width=3, count=1, batch_size=len(data.train.labels)
            )
        )
        self._step, self._rate, self._equals = (
            start.step,
            Rate(spec, start.state),
            max(data.table.shape),
        )
        self._train = self._lay_out(data.train)
        self._test = self._lay_out(test) if (test := data.test) else None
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
        (a, b), labels = pairs
        if isinstance(self._model, PairTransformer):
            return self._model.batches(a, b, labels), len(a)
        tokens = np.stack([a, b, np.full_like(a, self._equals)], 1)
        return self._model.batches(tokens[None], labels[None, :, None]), len(a)


class SequenceEngine:
    """A transformer on drawn batches. Shorter sequences are padded at the end, where causal
    attention cannot see the padding.
    """

    def __init__(
        self, spec: RunSpec, data: DrawnBatches, start: Checkpoint, threads: int, say: Say
    ) -> None:
        self._data, self._step = data, start.step
        self._rate = Rate(spec, start.state)
        self._count = data.width - data.first_label
        self._model = SequenceTransformer(
            {name: start.state[name] for name in start.weights},
            *(spec.activation, _adamw(spec), threads),
            width=data.width,
            count=self._count,
            batch_size=data.batch_size,
        )
        self._train = self._lay_out(data.sample(False))
        self._validation = self._lay_out(data.sample(True))
        self._model.compile(self._train[0], partial(say, _COMPILING))

    def advance(self, steps: int) -> None:
        data, end = self._data, self._step + steps
        most = max(1, _TOKENS // (data.batch_size * data.width))
        while self._step < end:
            rates = self._rate.ahead(self._step, min(most, end - self._step))
            numbers = range(self._step, self._step + len(rates))
            batches, counts = self._lay_out([data.draw(step) for step in numbers])
            self._model.train(batches, self._step, rates)
            self._step += len(rates)
            if self._rate.follows_loss:
                results = self._model.results(batches, data.batch_size)
                for loss in _losses(results).mean((1, 2), where=counts):
                    self._rate.observe(loss)

    def evaluate(self, *, test: bool) -> tuple[float, float]:
        batches, counts = self._validation if test else self._train
        self._model.forward(batches)
        results = self._model.results(batches, counts.shape[1])
        right = results[..., 0] > 0
        by_token, by_sequence = right.mean((1, 2), where=counts), right.all(2, where=counts)
        accuracy = by_sequence if self._data.scores_whole else by_token
        return float(_losses(results).mean((1, 2), where=counts).mean()), float(accuracy.mean())

    def state(self) -> Weights:
        return self._model.read() | self._rate.state()

    def _lay_out(self, batches: Sequence[Sequences]) -> tuple[Batches, np.ndarray]:
        """Return the kernel's input, and a mask of the positions that have a label."""
        tokens = np.zeros((len(batches), len(batches[0].tokens), self._data.width), np.int16)
        labels = np.full_like(tokens, -1)
        for i, batch in enumerate(batches):
            end, count = batch.tokens.shape[1], batch.labels.shape[1]
            tokens[i, :, :end], labels[i, :, end - count : end] = batch
        labels = labels[..., -self._count :]
        return self._model.batches(tokens, labels), labels >= 0


def _adamw(spec: RunSpec) -> AdamW:
    return AdamW(spec.weight_decay, spec.beta1, spec.beta2, spec.eps)


def _losses(results: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):  # the caller looks for NaN
        return losses(results[..., 0], results[..., 1])
