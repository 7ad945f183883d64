"""The Python interface of the fused MLP.

    mlp = table_mlp(state, "relu", adamw, threads, batch_size=len(a), loss="cross_entropy")
    train = mlp.examples(a, b, labels)          # one array for each input, then the labels
    mlp.train(train, 0, [1e-3] * 100)           # 100 full-batch steps
    chosen = rng.integers(len(a), size=(100, 512))
    mlp.train(mlp.examples(a[chosen], b[chosen], labels[chosen]), 100, [1e-3] * 100)  # minibatches
    loss, accuracy = mlp.evaluate(train)
    mlp.begin_step(train)                       # the next step, up to its update
    loss, accuracy = mlp.mean_scores(train)     # as from `evaluate`, at no further cost
    losses, correct = mlp.scores(train)         # by example, in the order of `labels`
    state = mlp.read()

For another optimiser, build it with `adamw.OBSERVE`, and in each step:

    mlp.load(weights)
    mlp.train(train, 0, [0])
    gradients = mlp.first_moments()

Results depend on `threads` and `batch_size`, but not on timing or on how the steps are grouped
into calls. The transformers of `transformer.table_transformer` have the same methods.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from grokscope.kernels import mlp_step, softmax
from grokscope.kernels.adamw import AdamW
from grokscope.kernels.backward import STRIP_ROWS
from grokscope.kernels.compiler import prepare
from grokscope.kernels.layout import (
    aligned,
    as_batches,
    from_panels,
    inverse_order,
    padded,
    write_panels,
)
from grokscope.kernels.loss import Loss, Scores, loss_number, to_scores
from grokscope.kernels.mlp_examples import Examples, lay_out
from grokscope.kernels.mlp_program import SmallBatchMLP
from grokscope.kernels.mlp_step import Scratch, Shared, Weights
from grokscope.kernels.threads import ROUNDS, Team, new_counters
from grokscope.kernels.vectors import BLOCK, Floats

EMBEDDINGS = "W_left", "W_right", "W_third", "W_fourth"

_EXAMPLES_A_SYMBOL = 20  # in a batch, below which `SmallBatchMLP` is much the faster model
_FEW_SYMBOLS = 64  # up to which both models are fast


class MLPBatches(NamedTuple):
    examples: Examples
    places: np.ndarray  # in the labels' shape: where in `examples` each one is


class FusedMLP:
    """An MLP with one hidden layer and 1 to 4 inputs, and its optimiser's state.

    A state maps each name to a stack of the weights and Adam's two moments. It has one of
    `EMBEDDINGS` [symbols, d_model] for each input, W_in [inputs * d_model, d_mlp],
    W_U [d_mlp, classes] and perhaps b_in [d_mlp].
    """

    def __init__(
        self,
        state: Mapping[str, Floats],
        activation: str,
        adamw: AdamW,
        threads: int,
        *,
        loss: Loss = "cross_entropy",
    ) -> None:
        self._names = EMBEDDINGS[: sum(name in state for name in EMBEDDINGS)]
        self._symbols = [state[name].shape[1] for name in self._names]
        _, self._d_mlp, self._classes = state["W_U"].shape
        self._adamw, self._threads, self._team = AdamW(*map(float, adamw)), threads, Team(threads)
        self._jobs_done = 0  # of the next step
        h, width, longest = self._d_mlp, state["W_in"].shape[1], max(self._symbols)
        panels, parts = math.ceil(self._classes / BLOCK), ROUNDS * threads
        self._weights = Weights(
            embed=padded(4, width, longest),
            w_in=padded(4, width, h),
            bias=padded(4, 1, h),
            unembed=aligned(3, panels, h, BLOCK),
            starts=np.cumsum([0, *self._symbols]),
            has_bias="b_in" in state,
            square={"relu": False, "square": True}[activation],
            loss=loss_number(loss),
        )
        self._state = self._views()
        for name, view in self._state.items():
            view[:] = state[name]
        write_panels(self._weights.unembed, state["W_U"])
        blank_logits = padded(1, panels * BLOCK)
        blank_logits[:, self._classes :] = softmax.MASKED
        self._shared = Shared(
            tables=padded(sum(self._symbols) + 1, h),  # a single row would be another type to Numba
            unembed_grads=aligned(parts, panels, h, BLOCK),
            table_grads=padded(sum(self._symbols) + 1, h),
            table_grads_t=padded(len(self._names) + 1, h, longest),
            blank_logits=blank_logits,
        )
        self._scratch = Scratch(
            hidden=padded(parts, BLOCK, h),
            logits=padded(parts, BLOCK, self._classes),
            strips=aligned(parts, STRIP_ROWS, BLOCK),
            sums=aligned(parts, h, BLOCK),
            masks=np.zeros((parts, math.ceil(h / BLOCK) * BLOCK), np.uint64),
        )

    def read(self) -> dict[str, Floats]:
        """Return a copy of the state."""
        state = self._state | {"W_U": from_panels(self._weights.unembed, self._classes)}
        names = [*self._names, "W_in", "W_U", "b_in"]
        return {name: state[name].copy() for name in names if name in state}

    def load(self, weights: Mapping[str, Floats]) -> None:
        """Replace the weights, and leave the moments. No step may have begun."""
        for name, view in self._state.items():
            view[0] = weights[name]
        write_panels(self._weights.unembed[0], weights["W_U"])

    def first_moments(self) -> dict[str, Floats]:
        """Return Adam's first moments, perhaps as views. With beta1 = 0 they are the gradients."""
        moments = {name: view[1] for name, view in self._state.items()}
        return moments | {"W_U": from_panels(self._weights.unembed[1], self._classes)}

    def examples(self, *columns: np.ndarray) -> MLPBatches:
        """Lay out examples, given an integer array for each input and one of labels.

        Arrays of shape [example] make one batch, and arrays of shape [batch, example] several.
        """
        sizes = [*self._symbols, self._classes]
        examples, order = lay_out(as_batches(columns, sizes), sizes, self._d_mlp)
        return MLPBatches(examples, inverse_order(order).reshape(columns[-1].shape))

    def compile(self, batches: MLPBatches, on_compile: Callable[[], None]) -> None:
        """Load the machine code now. `on_compile` is called first if it has to be compiled."""
        prepare(mlp_step.run, (new_counters(), *self._arguments(batches, 0, [])), on_compile)

    def train(self, batches: MLPBatches, steps_before: int, rates: ArrayLike) -> None:
        """Take a step at each of the learning rates. Step i takes batch i, cyclically."""
        if np.size(rates):
            first, self._jobs_done = self._jobs_done, 0
            arguments = self._arguments(batches, steps_before, rates)
            self._team.run(mlp_step.run, *arguments, first_job=first)

    def begin_step(self, batch: MLPBatches) -> None:
        """Compute the gradient and the scores. The next step must be on this batch."""
        if not self._jobs_done:
            *buffers, needs, rates, _ = self._arguments(batch, 0, [0])
            needs = needs[: -2 * ROUNDS * self._threads]  # all phases but the two that update
            self._team.run(mlp_step.run, *buffers, needs, rates, 0)
            self._jobs_done = len(needs)

    def evaluate(self, batches: MLPBatches) -> tuple[float, float]:
        """Run every batch forward, and return the mean loss and the accuracy."""
        self._team.run(mlp_step.run, *self._arguments(batches, 0, []))
        return self.mean_scores(batches)

    def mean_scores(self, batches: MLPBatches) -> tuple[float, float]:
        """Return the mean loss and the accuracy in the latest forward pass."""
        examples = batches.examples
        return to_scores(examples.margins, examples.sums, self._weights.loss).means()

    def scores(self, batches: MLPBatches) -> Scores:
        """Return each example's scores in its latest forward pass, of `evaluate` or `train`."""
        examples, places = batches
        margins, sums = examples.margins[places], examples.sums[places]
        return to_scores(margins, sums, self._weights.loss)

    def _views(self) -> dict[str, Floats]:
        """Return views of the state, except for W_U, which is stored in panels."""
        weights = self._weights
        embeddings = np.split(weights.embed[:3].swapaxes(1, 2), len(self._names), axis=2)
        views = {
            name: embedding[:, :symbols]
            for name, embedding, symbols in zip(self._names, embeddings, self._symbols, strict=True)
        }
        views["W_in"] = weights.w_in[:3]
        if weights.has_bias:
            views["b_in"] = weights.bias[:3, 0]
        return views

    def _arguments(
        self, batches: MLPBatches, steps_before: int, rates: ArrayLike
    ) -> tuple[Any, ...]:
        rates, parts = np.array(rates, np.float64), ROUNDS * self._threads
        _, patches, inputs, _ = batches.examples.cuts.shape
        phases = patches * inputs + 3 if len(rates) else patches + 1
        needs = np.repeat(parts * np.arange(phases), parts)
        buffers = self._weights, self._shared, self._scratch
        return *buffers, batches.examples, self._adamw, needs, rates, steps_before


def table_mlp(
    state: Mapping[str, Floats],
    activation: str,
    adamw: AdamW,
    threads: int,
    *,
    batch_size: int,
    loss: Loss = "cross_entropy",
) -> FusedMLP | SmallBatchMLP:
    """Return the faster model for steps of `batch_size` examples. Other sizes work too.

    `FusedMLP` saves work by summing the gradients of examples that share a symbol, so it needs
    many of them. It knows only the ReLU and the square.
    """
    names = [name for name in EMBEDDINGS if name in state]
    symbols = max(state[name].shape[1] for name in names)
    is_dense = symbols <= _FEW_SYMBOLS or batch_size >= _EXAMPLES_A_SYMBOL * symbols
    if is_dense and activation in ("relu", "square"):
        return FusedMLP(state, activation, adamw, threads, loss=loss)
    return SmallBatchMLP(
        state, activation, adamw, threads, embeddings=names, batch_size=batch_size, loss=loss
    )
