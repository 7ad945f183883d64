"""The training loop: advance, measure, save, and know when to stop."""

import math
import time
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from grokscope.errors import DivergenceError
from grokscope.runs import Checkpoint, Metrics, RunFolder, Weights
from grokscope.training.engine import Engine
from grokscope.training.schedule import is_measured, next_measurement, snapshot_steps

StopRule: TypeAlias = Callable[[Checkpoint, Sequence[Metrics]], bool]
"""Whether to stop at a checkpoint. It must depend on nothing but that and the history up to it."""

SAVE_SECONDS = 5.0
_SLICE_SECONDS = 0.25  # Python sees Ctrl-C, and moves the progress bar, only between engine calls
_FOLDER_BYTES = 42_000_000  # for checkpoints and snapshots, which keeps a folder under 50 MB


class Loop:
    def __init__(
        self, engine: Engine, folder: RunFolder, start: Checkpoint, *, sparse: bool
    ) -> None:
        self._engine, self._folder, self._sparse = engine, folder, sparse
        self._step = start.step
        self._good = start  # the latest state that was seen to be finite
        self._history = [
            row for row in folder.read_history(start.step) if is_measured(row.step, sparse)
        ]
        self._unsaved: dict[int, Weights] = {}
        self._slice = 1
        # Two checkpoints take the room of six snapshots.
        self._room = _FOLDER_BYTES // sum(w.nbytes for w in start.weights.values()) - 6

    def run(self, steps: int, stop: StopRule, show: Callable[[int, Metrics], None]) -> None:
        """Train up to step `steps`, or until `stop`. Whatever happens, save the last good state."""
        try:
            latest = self._measure(steps)
            save_at = time.monotonic() + SAVE_SECONDS
            while self._step < steps and not stop(self._good, self._history):
                show(self._step, latest)
                target = min(next_measurement(self._step, self._sparse), steps)
                while self._advance_towards(target) and time.monotonic() < save_at:
                    show(self._step, latest)
                began = time.monotonic()
                latest = self._measure(steps)
                if began >= save_at:
                    self._save()
                    # On a large group, saving more often would take a noticeable share of the time.
                    now = time.monotonic()
                    save_at = now + max(SAVE_SECONDS, min(30 * (now - began), 10 * SAVE_SECONDS))
            show(self._step, latest)
        finally:
            self._save()

    def _advance_towards(self, target: int) -> bool:
        """Train for a fraction of a second, and say whether steps remain."""
        steps, began = min(self._slice, target - self._step), time.perf_counter()
        self._engine.advance(steps)
        self._step += steps
        self._slice = max(1, int(_SLICE_SECONDS * steps / (time.perf_counter() - began)))
        return self._step < target

    def _measure(self, last: int) -> Metrics:
        train_loss, train_accuracy = self._engine.evaluate(test=False)
        test_loss, test_accuracy = self._engine.evaluate(test=True)
        state = self._engine.state()
        if not (math.isfinite(train_loss) and all(np.isfinite(x).all() for x in state.values())):
            raise DivergenceError(
                f"Training diverged: by step {self._step:,} the loss or the weights were NaN or "
                f"infinite. The last good checkpoint, from step {self._good.step:,}, is kept in "
                f"{self._folder.path}. Lower lr or weight_decay, and train in another folder."
            )
        row = Metrics(self._step, train_loss, test_loss, train_accuracy, test_accuracy)
        checkpoint = Checkpoint(self._step, state)
        is_new = not self._history or self._history[-1].step < row.step
        if is_new and (is_measured(row.step, self._sparse) or row.step == last):
            self._history.append(row)
        if is_measured(row.step, self._sparse) and row.step in snapshot_steps(row.step, self._room):
            self._unsaved[row.step] = checkpoint.weights
        self._good = checkpoint  # last, so that Ctrl-C cannot come between it and its records
        return row

    def _save(self) -> None:
        keep = snapshot_steps(self._good.step, self._room)
        snapshots = {step: weights for step, weights in self._unsaved.items() if step in keep}
        self._folder.commit(self._good, self._history, snapshots, keep)
        self._unsaved.clear()
