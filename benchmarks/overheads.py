"""What a run costs besides its steps, and how it copes with a busy machine.

python benchmarks/overheads.py
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from turns import prepared, seconds_a_step

import grokscope as gs
from grokscope.experiment import run
from grokscope.kernels.mlp import FusedMLP
from grokscope.kernels.program.model import ProgramModel
from grokscope.training.engine import make_engine
from grokscope.training.loop import Loop

STOP_AT_THE_FIRST_STEP = """
import os, sys
from grokscope.training import loop
loop.Loop.record_steps = lambda *_: os._exit(0)
from grokscope.cli import main
main(["train", sys.argv[1], "--preset=paper", "--out", sys.argv[2]])
"""


def launch(task, cache):
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        command = [sys.executable, "-c", STOP_AT_THE_FIRST_STEP, task, out]
        subprocess.run(
            command,
            env=os.environ | {"GROKSCOPE_CACHE_DIR": cache},
            capture_output=True,
            check=True,
        )
        return time.perf_counter() - began


MEASURED = {
    "S5 MLP": ("S5", {}),
    "S5 MLP, paper preset": ("S5", {"preset": "paper", "steps": 5000}),
    "S5 MLP, torch engine": ("S5", {"engine": "torch"}),
    "C113 transformer": ("C113", {"model": "transformer"}),
    "Power et al.'s transformer": ("a/b mod 97", {"preset": "power", "steps": 1500}),
    "Sorter": ("sort", {}),
    "GRU": ("running S3", {"model": "gru"}),
}


class Trained(Exception):
    """Ends a run before its analysis."""


def shares_of_training(task, settings):
    """Return the shares of measuring, of the stopping rule, and of saving and the progress bar.

    A full-batch step needs the pass that measures the training pairs, so that counts as the step.
    """
    seconds = Counter()

    def timed(name, function):
        def call(*arguments):
            began = time.perf_counter()
            result = function(*arguments)
            seconds[name] += time.perf_counter() - began
            return result

        return call

    def timed_train(loops, advance, show, train=run.train):
        timed("all", train)(loops, timed("steps", advance), show)
        raise Trained

    timers = {
        (FusedMLP, "begin_step"): "begun steps",
        (ProgramModel, "begin_step"): "begun steps",
        (Loop, "measure"): "measure",
        (run, "has_ended"): "stop",
    }
    with ExitStack() as stack:
        for (owner, method), name in timers.items():
            stack.enter_context(patch.object(owner, method, timed(name, getattr(owner, method))))
        stack.enter_context(patch.object(run, "train", timed_train))
        out = stack.enter_context(tempfile.TemporaryDirectory())
        with suppress(Trained):
            gs.train(task, out=Path(out), **settings)
    measuring = seconds["measure"] - seconds["begun steps"] - seconds["stop"]
    rest = seconds["all"] - seconds["steps"] - seconds["measure"]
    return np.array([measuring, seconds["stop"], rest]) / seconds["all"]


def slowdown(task, busy, kind="fused"):
    engine = make_engine(*prepared(task, {"preset": "paper", "engine": kind}))

    def pace():
        return seconds_a_step(lambda: (engine.advance, None), 200)

    ratios = []
    for _ in range(3):
        alone = pace()
        others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(busy)]
        try:
            ratios.append(pace() / alone)
        finally:
            for process in others:
                process.kill()
                process.wait()
    return np.median(ratios)


def main():
    print("| | S5 MLP | Sorter |\n|---|---|---|")

    def row(title, values, style):
        print(f"| {title} | {' | '.join(format(value, style) for value in values)} |", flush=True)

    with tempfile.TemporaryDirectory() as cache:
        row(
            "Launch to the first step, compiling, s",
            [launch(t, cache) for t in ("S5", "sort")],
            ".0f",
        )
        row(
            "The same, once compiled, s",
            [min(launch(t, cache) for _ in range(3)) for t in ("S5", "sort")],
            ".1f",
        )
    for kind, busy in ("fused", 1), ("fused", 2), ("torch", 2):
        title = f"Slowdown of the {kind} engine beside {busy} busy process{'es' * (busy > 1)}"
        row(title, [slowdown(t, busy, kind) for t in ("S5", "sort")], ".1f")
    print(
        "\n| Model | Measuring | Stopping rule | Saving and the progress bar |\n" + "|---" * 4 + "|"
    )
    for name, arguments in MEASURED.items():
        row(name, np.median([shares_of_training(*arguments) for _ in range(3)], 0), ".1%")


if __name__ == "__main__":
    main()
