"""What the fused transformers share: their state, and the calls that train and evaluate."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from grokscope.kernels.adamw import AdamW
from grokscope.kernels.compiler import prepare
from grokscope.kernels.loss import Loss, Scores, is_squared_error, to_scores
from grokscope.kernels.program import interpreter
from grokscope.kernels.program.interpreter import Batches, Program
from grokscope.kernels.program.linker import LinkedTape
from grokscope.kernels.program.matrix import Matrix
from grokscope.kernels.program.tape import Tape
from grokscope.kernels.threads import new_counters, run_on_threads
from grokscope.kernels.transformer_pass import ForwardPass
from grokscope.kernels.vectors import LINE, Floats


class FusedTransformer(ABC):
    """A transformer and its optimiser. A state maps names to stacks of weights and two moments."""

    def __init__(
        self,
        state: Mapping[str, Floats],
        activation: str,
        adamw: AdamW,
        threads: int,
        *,
        loss: Loss = "cross_entropy",
    ) -> None:
        self._squared_error = is_squared_error(loss)
        self._adamw, self._threads = AdamW(*map(float, adamw)), threads
        self._shapes = {name: stack.shape[1:] for name, stack in state.items()}
        self._heads, _, self._d_head = self._shapes.get("blocks.0.attn.W_Q", (1, 0, 0))
        self._vocabulary = self._shapes["embed.W_E"][0]
        self._classes = self._shapes["unembed.W_U"][1]
        tape = Tape()
        shapes = {_merged_name(name): self._matrix_shape(name) for name in state}
        self._weights = {name: tape.parameter(*shape) for name, shape in shapes.items()}
        inputs, logits = self._record(
            ForwardPass(tape, self._weights, self._heads, self._d_head, activation)
        )
        self._result_rows = logits.rows
        targets = inputs.last(logits.rows).part(columns=slice(-2, None))
        results = tape.add_loss(logits, targets, self._squared_error)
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
        """Load the machine code now. `on_compile` is called first if it has to be compiled."""
        arguments = self._arguments(self._linked.training, batches, np.zeros(1), 0)
        prepare(interpreter.run, (new_counters(), *arguments), on_compile)

    def train(self, batches: Batches, steps_before: int, rates: ArrayLike) -> None:
        """Take a step at each of the learning rates. Step i takes batch i, cyclically."""
        arguments = self._arguments(self._linked.training, batches, rates, steps_before)
        run_on_threads(interpreter.run, self._threads, *arguments)

    def forward(self, batches: Batches) -> None:
        """Run every batch forward, and store its results. Training stores them too."""
        rates = np.zeros(len(batches.inputs))
        arguments = self._arguments(self._linked.evaluating, batches, rates, 0)
        run_on_threads(interpreter.run, self._threads, *arguments)

    def evaluate(self, batches: Batches) -> tuple[float, float]:
        """Run every batch forward, and return the mean loss and the accuracy over its labels."""
        self.forward(batches)
        has_label = batches.inputs[:, :, -self._result_rows :, -1] > 0
        margins, sums = batches.results[has_label].T
        return to_scores(margins, sums, self._squared_error).means()

    def scores(self, batches: Batches) -> Scores:
        """Return each label's scores in its latest forward pass, of `evaluate` or `train`."""
        margins, sums = batches.results.reshape(-1, 2).T[:, batches.places]
        return to_scores(margins, sums, self._squared_error)

    def _arguments(
        self, program: Program, batches: Batches, rates: ArrayLike, steps_before: int
    ) -> tuple[Any, ...]:
        rates = np.ascontiguousarray(rates, np.float64)
        return program, batches.inputs, batches.results, self._adamw, rates, steps_before

    def _batches(self, inputs: np.ndarray, places: np.ndarray) -> Batches:
        results = np.zeros((*inputs.shape[:2], self._result_rows, 2), np.float32)
        return Batches(np.ascontiguousarray(inputs, np.float32), results, places)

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


def _merged_name(name: str) -> str:
    return re.sub("_[QKV]$", "_QKV", name)
