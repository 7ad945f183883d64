"""Recognising the user's own code by what it does: stored training is done again and compared.

A replay that begins bit for bit as the run did rounds alike, so any later departure is an edit.
Where it rounds otherwise, as on another CPU, the two drift apart. Then only the first steps are
judged, against how far a change in the last bits of the initial weights moves them.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.experiment.plan import initial_checkpoint
from grokscope.experiment.stored import StoredRun
from grokscope.runs import Checkpoint, Weights
from grokscope.spec import OwnParts
from grokscope.training import recognise
from grokscope.training.data import FixedExamples
from grokscope.training.engine import make_engine
from grokscope.training.hardware import Hardware, gpu_count, torch_threads
from grokscope.training.machine import usable_cores

_Seen: TypeAlias = dict[str, np.ndarray]
"""The loss and the weights at one step, by the words that name them in a message."""

_FIRST = 25  # steps
_MOST, _WORK = 1000, 10**10  # limits on steps from the seed, and on steps x examples x weights
_NUDGE, _MARGIN = 3e-7, 10  # a few roundings; how far beyond their effect a difference must go
_LOSS = "the training loss"
_SLACK, _LOSS_SLACK, _RANDOM = 1e-6, 1e-5, 1e-2  # relative differences


def find_edit(run: StoredRun, parts: OwnParts) -> str | None:
    """Say how this code differs from that which trained the run. None if it does the same."""
    if not (parts.model or parts.optimizer or parts.loss):
        return None
    parts, setup = parts._replace(callback=None), run.setup
    try:
        return (
            recognise.other_function(setup.spec, parts, setup.data, run.checkpoint, run.is_on_cpu)
            or recognise.other_arguments(setup.spec, parts, setup.data, run.checkpoint)
            or _Replay(run, parts).first_departure()
        )
    except GrokscopeError as error:
        return f"the code does not fit it ({str(error).partition('. ')[0].rstrip('.')})"


class _Replay:
    def __init__(self, run: StoredRun, parts: OwnParts) -> None:
        self._run, self._setup = run, copy(run.setup)
        self._setup.parts = parts
        self._losses = {row.step: row.train_loss for row in run.checkpoint.history}
        self._steps = sorted({0, *self._losses, run.checkpoint.step})
        first, *later = run.environments
        self._threads = min(first.threads, usable_cores())
        self._device = "cuda" if first.device.startswith("cuda") and gpu_count() else "cpu"
        self._is_elsewhere = not first.device.startswith(self._device)
        self._last = later[0].from_step if later else run.checkpoint.step  # of the same rounding

    def first_departure(self) -> str | None:
        with torch_threads(self._threads):
            start = self._start()
            steps = [step for step in self._steps if step <= max(_FIRST, self._reach(start))]
            replay, first = self._train(start, steps), [step for step in steps if step <= _FIRST]
            seen = dict(zip(first, replay, strict=False))
            if any(any(_gaps(self._stored(step), now).values()) for step, now in seen.items()):
                return self._beyond_rounding(seen)
            return self._departure(zip(steps[len(first) :], replay, strict=True)) or (
                self._departure(self._last_stretch(steps[-1]))
            )

    def _start(self) -> Checkpoint:
        start = initial_checkpoint(self._setup)
        # Only a model of the user's own draws its initial weights in their code.
        stored = None if self._setup.parts.model else self._run.find_snapshot(0)
        return replace(start, state={n: w[None] for n, w in stored.items()}) if stored else start

    def _reach(self, start: Checkpoint) -> int:
        data, weights = self._setup.data, sum(w.size for w in start.weights.values())
        if isinstance(data, FixedExamples):
            examples = data.batch_size or len(data.train.labels)
        else:
            examples = data.batch_size * data.width
        return min(_MOST, _WORK // (examples * weights), self._last)

    def _last_stretch(self, covered: int) -> Iterable[tuple[int, _Seen]]:
        """Go from the checkpoint before the last to the last, which are seconds apart."""
        end = self._run.checkpoint.step
        if covered < end <= self._last:
            with suppress(GrokscopeError):
                if start := self._run.folder.checkpoint_before(end):
                    steps = [step for step in self._steps if step > max(start.step, covered)]
                    return zip(steps, self._train(start, steps), strict=True)
        return ()

    def _departure(self, replay: Iterable[tuple[int, _Seen]]) -> str | None:
        found = (self._difference(step, now, {}) for step, now in replay)
        return next(filter(None, found), None)

    def _beyond_rounding(self, seen: dict[int, _Seen]) -> str | None:
        start, noise = self._start(), dict[str, float]()
        nudged = replace(start, state=_nudged(start.state))
        # Another kind of device draws other random numbers, which then count as noise too.
        again = self._train(nudged, [*seen], reseed=self._is_elsewhere)
        for (step, now), other in zip(seen.items(), again, strict=True):
            noise = {name: max(gap, noise.get(name, 0)) for name, gap in _gaps(now, other).items()}
            if step == 0 and max(noise.values()) > _RANDOM:
                return (
                    "the code does not start alike twice from one seed (draw its random numbers "
                    "from PyTorch's generator, and keep no state in a loss)"
                )
            if difference := self._difference(step, now, noise):
                return difference
        return None

    def _difference(self, step: int, now: _Seen, noise: dict[str, float]) -> str | None:
        stored = self._stored(step)
        for name, gap in _gaps(stored, now).items():
            slack = _LOSS_SLACK if noise and name == _LOSS else _SLACK
            if not gap <= slack + _MARGIN * noise.get(name, 0):
                if name == _LOSS:
                    return f"at step {step:,} {name} is {stored[name]:.7g}, not {now[name]:.7g}"
                return f"at step {step:,} {name} differ by {gap:.1g} of their size"
        return None

    def _train(
        self, start: Checkpoint, steps: Iterable[int], *, reseed: bool = False
    ) -> Iterator[_Seen]:
        setup, at = self._setup, start.step
        spec = setup.spec.model_copy(update={"seed": setup.spec.seed ^ reseed})
        hardware = Hardware(spec.engine, self._device, self._threads)
        engine = make_engine(spec, setup.data, start, hardware, parts=setup.parts)
        for step in steps:
            engine.advance(step - at)
            at = step
            yield _seen(engine.evaluate("train")[0], Checkpoint(step, engine.state()).weights)

    def _stored(self, step: int) -> _Seen:
        last = self._run.checkpoint
        weights = last.weights if step == last.step else self._run.find_snapshot(step)
        return _seen(self._losses.get(step), weights or {})


def _seen(loss: float | None, weights: Weights) -> _Seen:
    named: _Seen = {f"the weights {name}": w for name, w in weights.items() if w.size}
    return ({} if loss is None else {_LOSS: np.array(loss)}) | named


def _gaps(one: _Seen, other: _Seen) -> dict[str, float]:
    return {name: _gap(value, other[name]) for name, value in one.items() if name in other}


def _gap(one: np.ndarray, other: np.ndarray) -> float:
    """Return a typical difference over a typical size, which is 0 only for equal arrays.

    Rounding can flip one ReLU for one example, and that moves a few weights far.
    """
    if np.array_equal(one, other):
        return 0.0
    if not (is_finite := np.isfinite(one)).any() or not np.isfinite(other[is_finite]).all():
        return math.inf
    one, other = (1.0 * array[is_finite] for array in (one, other))
    size = max(np.abs(one).mean(), np.abs(other).mean(), 1e-30)
    return max(float(np.quantile(np.abs(one - other), 0.75) / size), 1e-30)


def _nudged(state: Weights) -> Weights:
    rng = np.random.default_rng(0)
    return {
        name: (w * (1 + _NUDGE * rng.normal(size=w.shape))).astype(w.dtype)
        if np.issubdtype(w.dtype, np.inexact)
        else w
        for name, w in state.items()
    }
