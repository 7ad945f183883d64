"""The Python interface of the fused transformers: their state, examples and training calls."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from grokscope.kernels.adamw import AdamW
from grokscope.kernels.compiler import prepare
from grokscope.kernels.program import interpreter
from grokscope.kernels.program.interpreter import Batches, Program
from grokscope.kernels.program.linker import LinkedTape
from grokscope.kernels.program.matrix import Buffer, Matrix
from grokscope.kernels.program.tape import Tape
from grokscope.kernels.threads import new_counters, run_on_threads
from grokscope.kernels.transformer_pass import ForwardPass
from grokscope.kernels.vectors import LINE, Floats

_TILE_TOKENS = 192  # the tokens in a tile, so that its activations about fit in the L2 cache
_TILE_PAIRS = 128
_PATCH = 12  # pairs go in squares of this side, so that a tile needs few rows of the tables


class FusedTransformer(ABC):
    """A transformer and its optimiser. A state maps names to stacks of weights and two moments."""

    def __init__(
        self, state: Mapping[str, Floats], activation: str, adamw: AdamW, threads: int
    ) -> None:
        self._adamw, self._threads = AdamW(*map(float, adamw)), threads
        self._shapes = {name: stack.shape[1:] for name, stack in state.items()}
        self._heads, _, self._d_head = self._shapes.get("blocks.0.attn.W_Q", (1, 0, 0))
        tape = Tape()
        shapes = {_merged_name(name): self._matrix_shape(name) for name in state}
        self._weights = {name: tape.parameter(*shape) for name, shape in shapes.items()}
        inputs, logits = self._record(
            ForwardPass(tape, self._weights, self._heads, self._d_head, activation)
        )
        self._result_rows = logits.rows
        results = tape.add_loss(logits, inputs.last(logits.rows).part(columns=slice(-2, None)))
        self._linked = LinkedTape(tape, inputs, results, threads)
        for name, stack in state.items():
            for view, values in zip(self._views(name), stack, strict=True):
                view[:] = values

    @abstractmethod
    def _record(self, model: ForwardPass) -> tuple[Matrix, Matrix]:
        """Record the forward pass. Return a tile's inputs (label and weight last) and logits."""

    def read(self) -> dict[str, Floats]:
        """Return a copy of the state."""
        return {name: np.stack(self._views(name)) for name in self._shapes}

    def compile(self, batches: Batches, on_compile: Callable[[], None]) -> None:
        arguments = self._arguments(self._linked.training, batches, np.zeros(1), 0)
        prepare(interpreter.run, (new_counters(), *arguments), on_compile)

    def train(self, batches: Batches, steps_before: int, rates: ArrayLike) -> None:
        """Take a step at each of the learning rates."""
        arguments = self._arguments(self._linked.training, batches, rates, steps_before)
        run_on_threads(interpreter.run, self._threads, *arguments)

    def forward(self, batches: Batches) -> None:
        """Run every batch forward, and store its results. Training stores them too."""
        rates = np.zeros(len(batches.inputs))
        arguments = self._arguments(self._linked.evaluating, batches, rates, 0)
        run_on_threads(interpreter.run, self._threads, *arguments)

    def _arguments(
        self, program: Program, batches: Batches, rates: ArrayLike, steps_before: int
    ) -> tuple[Any, ...]:
        return program, batches, self._adamw, np.ascontiguousarray(rates, np.float64), steps_before

    def _batches(self, inputs: np.ndarray) -> Batches:
        results = np.zeros((*inputs.shape[:2], self._result_rows, 2), np.float32)
        return Batches(np.ascontiguousarray(inputs, np.float32), results)

    def _matrix_shape(self, name: str) -> tuple[int, int]:
        """Return a weight's shape in the program, where zeros pad each head to a cache line."""
        shape, width = self._shapes[name], self._heads * (self._d_head + -self._d_head % LINE)
        if _merged_name(name) != name:
            return shape[1] if len(shape) == 3 else 1, 3 * width
        if name.endswith("W_O"):
            return width, shape[-1]
        return (shape[0], 1) if name.endswith(".w") else (math.prod(shape[:-1]), shape[-1])

    def _views(self, name: str) -> list[Floats]:
        """Return views of a weight and its moments in the program's memory, in PyTorch's shape."""
        shape, views = self._shapes[name], self._linked.state(self._weights[_merged_name(name)])
        if _merged_name(name) != name:
            by_head = (x.reshape(len(x), 3, self._heads, -1)[..., : self._d_head] for x in views)
            own = (x[:, "QKV".index(name[-1])].swapaxes(0, 1) for x in by_head)
            return [x if len(shape) == 3 else x[:, 0] for x in own]
        if name.endswith("W_O"):
            return [x.reshape(self._heads, -1, shape[-1])[:, : self._d_head] for x in views]
        return [x.reshape(shape) for x in views]


class SequenceTransformer(FusedTransformer):
    """Any transformer, on `width` tokens, with a label at each of the last `count` positions."""

    def __init__(self, *arguments: Any, width: int, count: int, batch_size: int) -> None:
        self._width, self._count = width, count
        self._examples = max(1, min(_TILE_TOKENS // width, batch_size // 4))
        super().__init__(*arguments)

    def _record(self, model: ForwardPass) -> tuple[Matrix, Matrix]:
        inputs = Buffer(self._width * self._examples, 3, "tile", has_gradient=False).whole
        tokens = inputs.part(columns=slice(1))
        return inputs, model.sequence_logits(tokens, self._examples, self._count)

    def batches(self, tokens: np.ndarray, labels: np.ndarray) -> Batches:
        """Lay out arrays of shape [batch, example, position]. The loss ignores labels of -1."""
        _check_range(tokens, self._shapes["embed.W_E"][0])
        _check_range(np.abs(labels) * (labels != -1), self._shapes["unembed.W_U"][1])
        batches, examples, width = tokens.shape
        inputs = np.zeros((batches, examples + -examples % self._examples, width, 3), np.float32)
        inputs[:, :examples, :, 0], targets = tokens, inputs[:, :examples, -self._count :, 1:]
        targets[..., 0] = labels.clip(0)
        targets[..., 1] = (labels >= 0) / (labels >= 0).sum((1, 2), keepdims=True)
        tiles = inputs.reshape(batches, -1, self._examples, width, 3).swapaxes(2, 3)
        return self._batches(tiles.reshape(batches, -1, width * self._examples, 3))

    def results(self, batches: Batches, examples: int) -> Floats:
        """Return the margins and wrong_sums (see `softmax`), as [batch, example, position, 2]."""
        tiles = batches.results.reshape(len(batches.results), -1, self._count, self._examples, 2)
        return tiles.swapaxes(2, 3).reshape(len(tiles), -1, self._count, 2)[:, :examples]


class PairTransformer(FusedTransformer):
    """A transformer of one layer on `a b =`, which is faster than `SequenceTransformer`."""

    def _record(self, model: ForwardPass) -> tuple[Matrix, Matrix]:
        self._order = self._shapes["unembed.W_U"][1]
        inputs = Buffer(_TILE_PAIRS, 2 * self._heads + 2, "tile", has_gradient=False).whole
        return inputs, model.pair_logits(inputs.part(columns=slice(-2)), self._order)

    def batches(self, a: np.ndarray, b: np.ndarray, labels: np.ndarray) -> Batches:
        _check_range(np.stack([a, b, labels]), self._order)
        rows = np.tile(np.stack([a, b], 1), self._heads) + self._order * np.arange(2 * self._heads)
        inputs = np.column_stack([rows, labels, np.full(len(a), 1 / len(a))])
        inputs = inputs[np.lexsort((b, a, b // _PATCH, a // _PATCH))]
        inputs = np.pad(inputs, [(0, -len(a) % _TILE_PAIRS), (0, 0)])
        return self._batches(inputs.reshape(1, -1, _TILE_PAIRS, inputs.shape[1]))

    def results(self, batches: Batches, examples: int) -> Floats:
        """Return the results as `SequenceTransformer` does, but with the examples reordered."""
        return batches.results.reshape(1, -1, 1, 2)[:, :examples]


def _merged_name(name: str) -> str:
    return re.sub("_[QKV]$", "_QKV", name)


def _check_range(indices: np.ndarray, limit: int) -> None:
    if not (indices.size and 0 <= indices.min() <= indices.max() < limit):  # kernels check nothing
        raise ValueError(f"Expected at least one example, of tokens in 0..{limit - 1}.")
