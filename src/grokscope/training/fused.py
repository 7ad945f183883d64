"""The `fused` engines: whole steps in compiled code, on the CPU."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np

from grokscope.kernels.adamw import AdamW
from grokscope.kernels.loss import Loss
from grokscope.kernels.mlp import table_mlp
from grokscope.kernels.program.interpreter import Batches
from grokscope.kernels.transformer import SequenceTransformer, table_transformer
from grokscope.models.build import prompt_for, variant_for
from grokscope.models.folded import INPUT_NAMES
from grokscope.models.transformer import sinusoids
from grokscope.runs import Checkpoint, Weights
from grokscope.spec import RunSpec
from grokscope.training.data import DrawnBatches, FixedExamples, Sequences, mean_scores
from grokscope.training.rates import LearningRate

Say: TypeAlias = Callable[[str], None]

_COMPILING = "Compiling the kernel for this processor. It is cached for later runs."
_TOKENS = 2**20  # to lay out for one call, at most


class TableEngine:
    """An MLP or a transformer on fixed examples."""

    def __init__(
        self, spec: RunSpec, data: FixedExamples, start: Checkpoint, threads: int, say: Say
    ) -> None:
        self._model: Any = _table_model(spec, data, start.state, threads)
        self._data, self._step, self._rate = data, start.step, LearningRate(spec, start.state)
        parts = {name: data.part(name) for name in ("train", "test", *data.subsets)}
        self._parts = {
            name: self._model.examples(*one.inputs, one.labels)
            for name, one in parts.items()
            if one
        }
        self._model.compile(self._parts["train"], partial(say, _COMPILING))

    def advance(self, steps: int) -> None:
        data, end = self._data, self._step + steps
        most = max(1, _TOKENS // (data.batch_size or 1) // 8) if data.has_minibatches else steps
        while self._step < end:
            numbers, batches = range(self._step, min(self._step + most, end)), self._parts["train"]
            if data.has_minibatches:
                chosen, (inputs, labels) = data.minibatches(numbers), data.train
                batches = self._model.examples(*(column[chosen] for column in (*inputs, labels)))
            self._model.train(batches, self._step, self._rate.ahead(self._step, len(numbers)))
            self._step = numbers.stop

    def evaluate(self, part: str) -> tuple[float, float]:
        if part not in self._parts:
            return math.nan, math.nan
        if part == "train" and not self._data.has_minibatches:  # the next step needs the same pass
            self._model.begin_step(self._parts[part])
            loss, accuracy = self._model.mean_scores(self._parts[part])
        else:
            loss, accuracy = self._model.evaluate(self._parts[part])
        return loss, accuracy

    def state(self) -> Weights:
        return dict(self._model.read())

    def extra(self) -> dict[str, np.ndarray]:
        return {}


def _table_model(spec: RunSpec, data: FixedExamples, state: Weights, threads: int) -> Any:
    shared, loss = (state, spec.activation, _adamw(spec), threads), cast(Loss, spec.loss)
    count = len(data.train.labels)
    batch_size = min(data.batch_size or count, count)
    if spec.model == "mlp":
        return table_mlp(*shared, batch_size=batch_size, loss=loss)
    prompt = prompt_for(spec, data.table.shape, data.classes)
    sizes = dict(zip(INPUT_NAMES, prompt.sizes, strict=False))
    sequence = [range(sizes[token]) if isinstance(token, str) else token for token in prompt.tokens]
    variant = variant_for(spec)
    positions = sinusoids(len(sequence), spec.d_model).float().numpy()
    return table_transformer(
        *shared,
        sequence=sequence,
        batch_size=batch_size,
        loss=loss,
        norm_after=not variant.norm_first,
        fixed_positions=positions if variant.sinusoidal else None,
    )


class SequenceEngine:
    """A transformer on drawn batches.

    Shorter sequences are padded at the end, where causal attention cannot see the padding.
    """

    def __init__(
        self, spec: RunSpec, data: DrawnBatches, start: Checkpoint, threads: int, say: Say
    ) -> None:
        self._data, self._step = data, start.step
        self._rate = LearningRate(spec, start.state)
        self._count = data.width - data.first_label
        self._model = SequenceTransformer(
            {name: start.state[name] for name in start.weights},
            *(spec.activation, _adamw(spec), threads),
            width=data.width,
            count=self._count,
            batch_size=data.batch_size,
            loss=cast(Loss, spec.loss),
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
                for loss in self._model.scores(batches).losses.mean((1, 2), where=counts):
                    self._rate.observe(loss)

    def evaluate(self, part: str) -> tuple[float, float]:
        batches, counts = self._validation if part == "test" else self._train
        self._model.forward(batches)
        losses, right = self._model.scores(batches)
        scores = ((x, loss[x], ok[x]) for x, loss, ok in zip(counts, losses, right, strict=True))
        return mean_scores(scores, self._data.scores_whole)

    def state(self) -> Weights:
        return self._model.read() | self._rate.state()

    def extra(self) -> dict[str, np.ndarray]:
        return {}

    def _lay_out(self, batches: Sequence[Sequences]) -> tuple[Batches, np.ndarray]:
        """Return the kernel's input, and a mask of the positions that have a label."""
        size = max(len(batch.tokens) for batch in batches)
        tokens = np.zeros((len(batches), size, self._data.width), np.int16)
        labels = np.full_like(tokens, -1)
        for i, batch in enumerate(batches):
            (size, end), count = batch.tokens.shape, batch.labels.shape[1]
            tokens[i, :size, :end], labels[i, :size, end - count : end] = batch
        labels = labels[..., -self._count :].clip(-1)
        return self._model.batches(tokens, labels), labels >= 0


def _adamw(spec: RunSpec) -> AdamW:
    return AdamW(spec.weight_decay, spec.beta1, spec.beta2, spec.eps)
