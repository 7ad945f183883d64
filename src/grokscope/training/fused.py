"""The `fused` engines: whole steps in compiled code on the CPU, or only their gradients."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np

from grokscope.kernels.adamw import OBSERVE, AdamW
from grokscope.kernels.loss import Loss
from grokscope.kernels.mlp import table_mlp
from grokscope.kernels.sequences import SequenceTransformer
from grokscope.kernels.transformer import table_transformer
from grokscope.models.build import prompt_for, variant_for
from grokscope.models.folded import INPUT_NAMES
from grokscope.models.layers import rotary_angles
from grokscope.models.transformer import sinusoids
from grokscope.runs import Checkpoint, Weights
from grokscope.spec import RunSpec
from grokscope.training.data import (
    DrawnBatches,
    FixedExamples,
    Sequences,
    mean_scores,
    padded_stack,
)
from grokscope.training.rates import LearningRate

Say: TypeAlias = Callable[[str], None]

_COMPILING = "Compiling the kernel for this processor. It is cached for later runs."
_TOKENS = 2**17  # to lay out for one call, at most


class _Fused(ABC):
    """An `Engine` with our own AdamW, or the `Gradients` for any other optimiser."""

    _model: Any
    _rate: LearningRate
    _takes_steps = True

    @abstractmethod
    def _batches(self, steps: range) -> Any:
        """Lay out these steps' examples for the kernel."""

    def state(self) -> Weights:
        return dict(self._model.read()) | self._rate.state()

    def extra(self) -> dict[str, np.ndarray]:
        return {}

    def load(self, weights: Weights) -> None:
        self._takes_steps = False
        self._model.load(weights)

    def gradients(self, step: int) -> tuple[Weights, Callable[[], float]]:
        self._model.train(batch := self._batches(range(step, step + 1)), step, [0])
        return self._model.first_moments(), lambda: self._model.mean_scores(batch)[0]


class TableEngine(_Fused):
    """An MLP or a transformer on fixed examples."""

    def __init__(
        self, spec: RunSpec, data: FixedExamples, start: Checkpoint, threads: int, say: Say
    ) -> None:
        self._model = _table_model(spec, data, start, threads)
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
        most = max(1, _TOKENS // (data.batch_size or 1)) if data.has_minibatches else steps
        while self._step < end:
            numbers = range(self._step, min(self._step + most, end))
            rates = self._rate.ahead(self._step, len(numbers))
            self._model.train(self._batches(numbers), self._step, rates)
            self._step = numbers.stop

    def evaluate(self, part: str) -> tuple[float, float]:
        if part not in self._parts:
            return math.nan, math.nan
        if part == "train" and self._takes_steps and not self._data.has_minibatches:
            self._model.begin_step(self._parts[part])  # the next step needs the same pass
            loss, accuracy = self._model.mean_scores(self._parts[part])
        else:
            loss, accuracy = self._model.evaluate(self._parts[part])
        return loss, accuracy

    def _batches(self, steps: range) -> Any:
        if not self._data.has_minibatches:
            return self._parts["train"]
        chosen, (inputs, labels) = self._data.minibatches(steps), self._data.train
        return self._model.examples(*(column[chosen] for column in (*inputs, labels)))


def _table_model(spec: RunSpec, data: FixedExamples, start: Checkpoint, threads: int) -> Any:
    shared, loss = _shared_arguments(spec, start, threads), cast(Loss, spec.loss)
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


class SequenceEngine(_Fused):
    """A transformer on drawn batches."""

    def __init__(
        self, spec: RunSpec, data: DrawnBatches, start: Checkpoint, threads: int, say: Say
    ) -> None:
        self._data, self._step = data, start.step
        self._rate, self._is_shifted = LearningRate(spec, start.state), spec.positions == "shifted"
        samples = {"train": data.sample(False), "test": data.sample(True)}
        self._has_sets = samples["train"][0].labels.ndim == 3
        pairs = (spec.d_head or 0) // 2 if spec.positions == "rotary" else 0
        self._model = SequenceTransformer(
            *_shared_arguments(spec, start, threads),
            width=data.width,
            batch_size=data.batch_size,
            loss=cast(Loss, spec.loss),
            angles=rotary_angles(data.width, pairs).numpy() if pairs else None,
            sets=self._has_sets,
        )
        self._samples = {
            part: [(batch.asked, self._lay_out([batch])) for batch in batches]
            for part, batches in samples.items()
        }
        self._model.compile(self._samples["train"][0][1], partial(say, _COMPILING))

    def advance(self, steps: int) -> None:
        data, end = self._data, self._step + steps
        numbers = data.batch_size * data.width * (1 + self._has_sets * data.classes // 10)
        while self._step < end:
            rates = self._rate.ahead(self._step, min(1 + _TOKENS // numbers, end - self._step))
            batches = self._batches(range(self._step, self._step + len(rates)))
            self._model.train(batches, self._step, rates)
            self._step += len(rates)
            for loss in self._model.batch_losses(batches) if self._rate.follows_loss else ():
                self._rate.observe(loss)

    def evaluate(self, part: str) -> tuple[float, float]:
        scores = []
        for asked, batch in self._samples[part]:
            self._model.forward(batch)
            losses, is_right = self._model.scores(batch)
            scores.append((asked, losses, is_right))
        return mean_scores(scores, self._data.scores_whole)

    def _batches(self, steps: range) -> Any:
        drawn = [self._data.draw(step) for step in steps]
        if not self._is_shifted:
            return self._lay_out(drawn)
        return self._lay_out(drawn, padded_stack([*map(self._data.random_starts, drawn, steps)]))

    def _lay_out(self, batches: Sequence[Sequences], starts: np.ndarray | None = None) -> Any:
        tokens = padded_stack([batch.tokens for batch in batches])
        if self._has_sets:
            labels = np.zeros((*tokens.shape, self._data.classes), bool)
        else:
            labels = np.full(tokens.shape, -1)
        for own, batch in zip(labels, batches, strict=True):
            (size, end), count = batch.tokens.shape, batch.labels.shape[1]
            own[:size, end - count : end] = batch.labels
        return self._model.batches(tokens, labels, starts)


def _shared_arguments(
    spec: RunSpec, start: Checkpoint, threads: int
) -> tuple[Weights, str, AdamW, int]:
    """A checkpoint without Adam's moments belongs to a run whose optimiser is PyTorch's."""
    state = {name: start.state[name] for name in start.weights}
    adamw = AdamW(spec.weight_decay, spec.beta1, spec.beta2, spec.eps)
    if any(len(stack) == 1 for stack in state.values()):
        state, adamw = dict(Checkpoint.initial(start.weights).state), OBSERVE
    return state, spec.activation, adamw, threads
