"""Timing contenders in turns, so that a machine whose speed drifts slows them alike.

A contender is a function that starts afresh, and returns one function that takes steps and one that
gives the training loss. Limit the cores with `taskset`. On one core, the clock is the process's
own, so other work on the machine matters less.
"""

import platform
import time
from pathlib import Path

import numpy as np

from grokscope.experiment.plan import Plan, initial_checkpoint
from grokscope.kernels.host import WIDTH
from grokscope.tasks.registry import parse_task
from grokscope.training.engine import make_engine
from grokscope.training.machine import usable_cores

clock = time.process_time if usable_cores() == 1 else time.perf_counter


def prepared(task, settings):
    """The arguments of `make_engine`."""
    _, setup, hardware, *_ = Plan.make(parse_task(task), settings, Path("unused"), deep=False)
    return setup.spec, setup.data, initial_checkpoint(setup), hardware


def ours(*arguments, **options):
    def make():
        engine = make_engine(*arguments, **options)
        return engine.advance, lambda: engine.evaluate("train")[0]

    return make


def seconds_a_step(make, steps):
    advance, _ = make()
    time.sleep(0.05)  # lets the last contender's threads stop spinning
    advance(1)
    began = clock()
    advance(steps)
    return (clock() - began) / steps


def take_turns(makers, rounds, seconds=0.25):
    """Return each contender's seconds a step in each round."""
    steps = {
        name: max(1, round(seconds / seconds_a_step(make, 2))) for name, make in makers.items()
    }
    rounds = rounds if min(steps.values()) > 1 else max(rounds // 3, 1)
    times = [[seconds_a_step(makers[name], steps[name]) for name in makers] for _ in range(rounds)]
    return dict(zip(makers, np.transpose(times), strict=True))


def check_agreement(makers):
    losses = {}
    for name, make in makers.items():
        advance, loss = make()
        advance(3)
        losses[name] = loss()
    if np.ptp(list(losses.values())) > 1e-3:
        raise SystemExit(f"The contenders do not compute the same thing: {losses}")


def machine():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return f"{next(names, platform.machine())}: {usable_cores()} threads, vector width {WIDTH}"
