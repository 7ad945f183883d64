"""The training loop: advance, measure, save, and know when to stop."""

import math
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from typing import NamedTuple, TypeAlias

import numpy as np

from grokscope.errors import DivergenceError
from grokscope.runs import Checkpoint, Metrics, RunFolder, Weights
from grokscope.runs.records import HISTORY_COLUMNS
from grokscope.training.engine import Advance, Engine
from grokscope.training.schedule import is_measured, next_measurement, snapshot_steps

StopRule: TypeAlias = Callable[[Checkpoint], bool]
"""Whether to stop at a checkpoint. It must depend on nothing else."""

SAVE_SECONDS = 5.0
FOLDER_BYTES = 42_000_000  # for checkpoints and snapshots, which keeps a folder under 50 MB
_SLICE_SECONDS = 0.25  # Python sees Ctrl-C, and moves the progress bar, only between engine calls


class Goal(NamedTuple):
    steps: int
    stop: StopRule
    sparse: bool
    """Whether to measure less often, as `next_measurement` describes."""
    subsets: Collection[str] = ()
    """Further sets of examples whose accuracy is recorded."""
    callback: Callable[[dict[str, float]], object] | None = None
    """Gets each new row of the history."""


def train(loops: Sequence["Loop"], advance: Advance, show: Callable[[int, Metrics], None]) -> None:
    """Train the runs side by side. Whatever happens, save the last good state of each."""
    with ExitStack() as cleanup:
        for loop in loops:
            cleanup.callback(loop.save)
            loop.measure()
        most = 1
        while live := [i for i, loop in enumerate(loops) if not loop.has_ended]:
            step = min(loops[i].step for i in live)  # after a crash, some have to catch up
            members = [i for i in live if loops[i].step == step]
            show(step, loops[members[0]].latest)
            steps, began = min(most, loops[members[0]].target - step), time.perf_counter()
            advance(members, steps)
            most = max(1, int(_SLICE_SECONDS * steps / (time.perf_counter() - began)))
            for member in members:
                loops[member].record_steps(steps)


class Loop:
    """Measures one run, keeps its history and snapshots, and saves them."""

    latest: Metrics

    def __init__(self, engine: Engine, folder: RunFolder, start: Checkpoint, goal: Goal) -> None:
        self._engine, self._folder, self._goal = engine, folder, goal
        self.step, self.has_ended = start.step, False
        self.divergence: DivergenceError | None = None
        self._good = start  # the latest state that was seen to be finite
        self._history = [row for row in start.history if is_measured(row.step, goal.sparse)]
        self._unsaved: dict[int, Weights] = {}
        self._save_at = time.monotonic() + SAVE_SECONDS
        # Two checkpoints take the room of six snapshots.
        self._room = FOLDER_BYTES // sum(w.nbytes for w in start.weights.values()) - 6

    @property
    def target(self) -> int:
        """The next step that has to be measured."""
        return min(next_measurement(self.step, self._goal.sparse), self._goal.steps)

    def record_steps(self, steps: int) -> None:
        """Count steps that the engine has taken, and measure or save if that is due."""
        target, began = self.target, time.monotonic()
        self.step += steps
        if self.step == target or began >= self._save_at:
            self.measure()
        if began >= self._save_at:
            self.save()
            # On a large group, saving more often would take a noticeable share of the time.
            now = time.monotonic()
            self._save_at = now + max(SAVE_SECONDS, min(30 * (now - began), 10 * SAVE_SECONDS))

    def measure(self) -> None:
        train_loss, train_accuracy = self._engine.evaluate("train")
        state = self._engine.state()
        if not (math.isfinite(train_loss) and all(map(_is_sound, state.values()))):
            self.has_ended = True
            self.divergence = DivergenceError(
                f"Training diverged: by step {self.step:,} the loss or the weights were NaN or "
                f"infinite. The last good checkpoint, from step {self._good.step:,}, is kept in "
                f"{self._folder.path}. Lower lr or weight_decay, and train in another folder."
            )
            return
        test_loss, test_accuracy = self._engine.evaluate("test")
        extra = {f"{name}_accuracy": self._engine.evaluate(name)[1] for name in self._goal.subsets}
        self.latest = Metrics(
            self.step, train_loss, test_loss, train_accuracy, test_accuracy, extra
        )
        is_due = is_measured(self.step, self._goal.sparse)
        is_new = not self._history or self._history[-1].step < self.step
        if is_recorded := is_new and (is_due or self.step == self._goal.steps):
            self._history.append(self.latest)
        checkpoint = Checkpoint(self.step, state, tuple(self._history), self._engine.extra())
        if is_due and self.step in snapshot_steps(self.step, self._room):
            self._unsaved[self.step] = checkpoint.weights
        self._good = checkpoint  # last, so that Ctrl-C cannot come between it and its records
        if is_recorded and self._goal.callback:
            self._goal.callback(dict(zip(HISTORY_COLUMNS, self.latest[:-1], strict=True)) | extra)
        self.has_ended = self.step >= self._goal.steps or self._goal.stop(checkpoint)

    def save(self) -> None:
        keep = snapshot_steps(self._good.step, self._room)
        snapshots = {step: weights for step, weights in self._unsaved.items() if step in keep}
        self._folder.commit(self._good, snapshots, keep)
        self._unsaved.clear()


def _is_sound(array: np.ndarray) -> bool:
    """Whether all is finite. A user's module may hold an infinity, as in an attention mask."""
    return bool(np.isfinite(array).all() or (len(array) == 1 and not np.isnan(array).any()))
