"""What the models that run as programs share: their state, and training and evaluating."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from grokscope.kernels.adamw import AdamW
from grokscope.kernels.compiler import prepare
from grokscope.kernels.layout import as_batches, inverse_order, sort_order
from grokscope.kernels.loss import Loss, Scores, loss_number, to_scores
from grokscope.kernels.program import interpreter
from grokscope.kernels.program.interpreter import Batches, Program
from grokscope.kernels.program.linker import LinkedTape
from grokscope.kernels.program.matrix import Buffer, Matrix
from grokscope.kernels.program.tape import Tape
from grokscope.kernels.threads import Team, new_counters
from grokscope.kernels.vectors import Floats

_TILE_EXAMPLES = 192  # larger tiles leave the L2 cache, and smaller ones read the weights too often


class ProgramModel(ABC):
    """A model and its optimiser. A state maps names to stacks of weights and two moments."""

    def __init__(
        self,
        state: Mapping[str, Floats],
        adamw: AdamW,
        threads: int,
        loss: Loss,
        sets: bool = False,
    ) -> None:
        self._adamw, self._threads, self._team = AdamW(*map(float, adamw)), threads, Team(threads)
        self._jobs_done = 0  # of the next step
        self._loss, self._has_sets = loss_number(loss), sets
        self._shapes = {name: stack.shape[1:] for name, stack in state.items()}
        tape = Tape()
        self._inputs, logits = self._record(tape)
        self._result_rows, self._classes = logits.rows, logits.columns
        targets = self._inputs.part(columns=slice(-1 - self._label_columns(logits.columns), None))
        results = tape.add_loss(logits, targets, self._loss, sets)
        self._linked = LinkedTape(tape, self._inputs, results, threads)
        self._state = {name: self._views(name) for name in state}
        for name, stack in state.items():
            for view, values in zip(self._state[name], stack, strict=True):
                view[:] = values

    @abstractmethod
    def _record(self, tape: Tape) -> tuple[Matrix, Matrix]:
        """Record the forward pass. Return a tile's inputs (label and weight last) and logits."""

    @abstractmethod
    def _views(self, name: str) -> list[Floats]:
        """Return views of a weight and its moments in the program's memory, in PyTorch's shape."""

    def read(self) -> dict[str, Floats]:
        """Return a copy of the state."""
        return {name: np.stack(views) for name, views in self._state.items()}

    def load(self, weights: Mapping[str, Floats]) -> None:
        """Replace the weights, and leave the moments. No step may have begun."""
        for name, views in self._state.items():
            views[0][:] = weights[name]

    def first_moments(self) -> dict[str, Floats]:
        """Return views of Adam's first moments. With beta1 = 0 they are the gradients."""
        return {name: views[1] for name, views in self._state.items()}

    def compile(self, batches: Batches, on_compile: Callable[[], None]) -> None:
        """Load the machine code now. `on_compile` is called first if it has to be compiled."""
        arguments = self._arguments(self._linked.training, batches, np.zeros(1), 0)
        prepare(interpreter.run, (new_counters(), *arguments), on_compile)

    def train(self, batches: Batches, steps_before: int, rates: ArrayLike) -> None:
        """Take a step at each of the learning rates. Step i takes batch i, cyclically."""
        if np.size(rates):
            first, self._jobs_done = self._jobs_done, 0
            arguments = self._arguments(self._linked.training, batches, rates, steps_before)
            self._team.run(interpreter.run, *arguments, first_job=first)

    def begin_step(self, batch: Batches) -> None:
        """Run the tiles forward and backward. The next step must be on this batch."""
        if not self._jobs_done:
            whole, count = self._linked.training, len(self._linked.evaluating.jobs)
            program = whole._replace(jobs=whole.jobs[:count], needs=whole.needs[:count])
            self._team.run(interpreter.run, *self._arguments(program, batch, [0], 0))
            self._jobs_done = count

    def forward(self, batches: Batches) -> None:
        """Run every batch forward, and store its results. Training stores them too."""
        rates = np.zeros(len(batches.inputs))
        arguments = self._arguments(self._linked.evaluating, batches, rates, 0)
        self._team.run(interpreter.run, *arguments)

    def evaluate(self, batches: Batches) -> tuple[float, float]:
        """Run every batch forward, and return the mean loss and the accuracy over its labels."""
        self.forward(batches)
        return self.mean_scores(batches)

    def mean_scores(self, batches: Batches) -> tuple[float, float]:
        """Return the mean loss and the accuracy in the latest forward pass."""
        has_label = batches.inputs[..., -1] > 0
        margins, sums = batches.results[has_label].T
        return to_scores(margins, sums, self._loss, self._has_sets).means()

    def scores(self, batches: Batches) -> Scores:
        """Return each label's scores in its latest forward pass, of `evaluate` or `train`."""
        margins, sums = batches.results.reshape(-1, 2).T[:, batches.places]
        return to_scores(margins, sums, self._loss, self._has_sets)

    def _label_columns(self, classes: int) -> int:
        return math.ceil(classes / 8) if self._has_sets else 1

    def _arguments(
        self, program: Program, batches: Batches, rates: ArrayLike, steps_before: int
    ) -> tuple[Any, ...]:
        rates = np.ascontiguousarray(rates, np.float64)
        return program, batches.inputs, batches.results, self._adamw, rates, steps_before

    def _batches(self, inputs: np.ndarray, places: np.ndarray) -> Batches:
        results = np.zeros((*inputs.shape[:2], self._result_rows, 2), np.float32)
        return Batches(np.ascontiguousarray(inputs, np.float32), results, places)

    def _table_inputs(self, batch_size: int, columns: int) -> Matrix:
        """Return a tile with a row for each example: these columns, then its label and weight."""
        # Each thread gets the same number of tiles, and the last tile is nearly full.
        tiles = self._threads * math.ceil(batch_size / self._threads / _TILE_EXAMPLES)
        return Buffer(math.ceil(batch_size / tiles), columns + 2, "tile", has_gradient=False).whole

    def _table_batches(self, columns: Sequence[np.ndarray], sizes: Mapping[int, int]) -> Batches:
        """Lay out inputs and labels. `sizes` maps each input's column in a tile to its size."""
        *inputs, labels = as_batches(columns, [*sizes.values(), self._classes])
        (batches, count), tile = labels.shape, self._result_rows
        # A tile is then about a square of the table, so it needs few rows of the weights' tables.
        density = min(1, count / math.prod(sizes.values()))
        side = math.ceil((tile / density) ** (1 / len(inputs)))
        order = sort_order(inputs[0] // side, *inputs[::-1])
        padding = -count % tile
        rows = np.zeros((batches, count + padding, self._inputs.columns), np.float32)
        for column, x in zip(sizes, inputs, strict=True):
            rows[:, :count, column] = x.take(order)
        rows[:, :count, -2] = labels.take(order)
        rows[:, :count, -1] = 1 / count
        places = inverse_order(order) + padding * np.arange(batches)[:, None]
        return self._batches(
            rows.reshape(batches, -1, tile, rows.shape[-1]), places.reshape(columns[-1].shape)
        )
