"""The Python interface of the fused MLP: it allocates the buffers and calls `mlp_step`."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from grokscope.kernels import mlp_step, softmax
from grokscope.kernels.adamw import AdamW
from grokscope.kernels.backward import STRIP_ROWS
from grokscope.kernels.compiler import prepare
from grokscope.kernels.layout import Pairs, aligned, from_panels, lay_out, padded, to_panels
from grokscope.kernels.mlp_step import Scratch, Shared, Weights
from grokscope.kernels.threads import ROUNDS, new_counters, run_on_threads
from grokscope.kernels.vectors import BLOCK, Floats


class FusedMLP:
    """A group MLP with its optimiser's state.

    A state maps W_left, W_right, W_in, W_U and perhaps b_in to stacks of the weights and Adam's two
    moments.
    """

    def __init__(
        self, state: Mapping[str, Floats], activation: str, adamw: AdamW, threads: int
    ) -> None:
        (n, d), h = state["W_left"].shape[1:], state["W_U"].shape[1]
        panels = math.ceil(n / BLOCK)
        self._order, self._d_mlp, self._threads = n, h, threads
        parts = ROUNDS * threads
        self._adamw = AdamW(*map(float, adamw))
        self._weights = Weights(
            embed=padded(4, 2 * d, n),
            w_in=padded(4, 2 * d, h),
            bias=padded(4, 1, h),
            unembed=aligned(3, panels, h, BLOCK),
            has_bias="b_in" in state,
            square={"relu": False, "square": True}[activation],
        )
        self._write(state)
        blank_logits = padded(1, panels * BLOCK)
        blank_logits[:, n:] = softmax.MASKED
        self._shared = Shared(
            tables=padded(2 * n, h),
            unembed_grads=aligned(parts, panels, h, BLOCK),
            table_grads=padded(2 * n, h),
            table_grads_t=padded(2, h, n),
            blank_logits=blank_logits,
        )
        self._scratch = Scratch(
            hidden=padded(parts, BLOCK, h),
            logits=padded(parts, BLOCK, n),
            strips=aligned(parts, STRIP_ROWS, BLOCK),
            sums=aligned(parts, h, BLOCK),
            masks=np.zeros((parts, math.ceil(h / BLOCK) * BLOCK), np.uint64),
        )

    def _write(self, state: Mapping[str, Floats]) -> None:
        embed, w_in, bias, unembed, *_ = self._weights
        bias[:3, 0] = state.get("b_in", 0)
        embed[:3] = np.concatenate([state["W_left"], state["W_right"]], axis=2).swapaxes(1, 2)
        w_in[:3] = state["W_in"]
        unembed[:] = to_panels(state["W_U"])

    def read(self) -> dict[str, Floats]:
        """Return a copy of the state."""
        embed, w_in, bias, unembed, has_bias, _ = self._weights
        left, right = np.split(embed[:3].swapaxes(1, 2), 2, axis=2)
        return {
            "W_left": left.copy(),
            "W_right": right.copy(),
            "W_in": w_in[:3].copy(),
            "W_U": from_panels(unembed, self._order).copy(),
        } | ({"b_in": bias[:3, 0].copy()} if has_bias else {})

    def pairs(self, a: np.ndarray, b: np.ndarray, labels: np.ndarray) -> Pairs:
        """Lay out examples for `train` and `evaluate`."""
        return lay_out(a, b, labels, self._order, self._d_mlp)

    def compile(self, pairs: Pairs, on_compile: Callable[[], None]) -> None:
        """Load the machine code now. `on_compile` is called first if it has to be compiled."""
        prepare(mlp_step.run, (new_counters(), *self._arguments(pairs, 0, [])), on_compile)

    def train(self, pairs: Pairs, steps_before: int, rates: Sequence[float]) -> None:
        """Take a full-batch step at each of the learning rates."""
        run_on_threads(mlp_step.run, self._threads, *self._arguments(pairs, steps_before, rates))

    def evaluate(self, pairs: Pairs) -> tuple[float, float]:
        """Return the mean loss and the accuracy. A tie for the largest logit counts as wrong."""
        self.train(pairs, 0, [])
        with np.errstate(invalid="ignore"):  # the caller looks for NaN
            loss = softmax.losses(pairs.margins, pairs.wrong_sums).mean()
        return float(loss), float((pairs.margins > 0).mean())

    def _arguments(
        self, pairs: Pairs, steps_before: int, rates: Sequence[float]
    ) -> tuple[Any, ...]:
        parts, phases = ROUNDS * self._threads, 2 * len(pairs.cuts) + (3 if rates else 1)
        needs = np.repeat(parts * np.arange(phases), parts)
        buffers = self._weights, self._shared, self._scratch
        return *buffers, pairs, self._adamw, needs, np.array(rates, np.float64), steps_before
