"""What a run costs besides its steps, and how it copes with a busy machine.

python benchmarks/overheads.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from step import prepared, seconds_a_step

import grokscope as gs
from grokscope.experiment import run
from grokscope.training.engine import make_engine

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


def share_outside_steps(task, first, last, **settings):
    """Measuring, saving and showing progress, between two steps of a paper-preset run."""
    seconds, train = {"steps": 0}, run.train

    def timed_train(loops, advance, show):
        def timed_advance(*arguments):
            began = time.perf_counter()
            advance(*arguments)
            seconds["steps"] += time.perf_counter() - began

        began = time.perf_counter()
        train(loops, timed_advance, show)
        seconds["all"] = time.perf_counter() - began

    with tempfile.TemporaryDirectory() as out:
        gs.train(task, preset="paper", steps=first, out=Path(out), quiet=True, **settings)
        run.train = timed_train
        gs.train(task, preset="paper", steps=last, out=Path(out), **settings)
        run.train = train
    return 1 - seconds["steps"] / seconds["all"]


def slowdown(task, busy):
    engine = make_engine(*prepared(task, {"preset": "paper"}))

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
    shares = share_outside_steps("S5", 3200, 7200), share_outside_steps("sort", 0, 2000)
    row("Measuring, saving and the progress bar", shares, ".1%")
    for busy in 1, 2:
        row(
            f"Slowdown beside {busy} busy process{'es' * (busy > 1)}",
            [slowdown(t, busy) for t in ("S5", "sort")],
            ".1f",
        )


if __name__ == "__main__":
    main()
