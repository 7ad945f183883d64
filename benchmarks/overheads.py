"""What a run costs besides its steps, and how it copes with a busy machine.

python benchmarks/overheads.py
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from step import prepared, seconds_a_step

import grokscope as gs
from grokscope.experiment import run
from grokscope.kernels.mlp import FusedMLP
from grokscope.kernels.program.model import ProgramModel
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


def share_outside_steps(task, settings):
    """Measuring, saving and showing progress, as a share of the time that training takes."""
    seconds, train = {"steps": 0}, run.train

    def timed(part_of_a_step):
        def call(*arguments):
            began = time.perf_counter()
            part_of_a_step(*arguments)
            seconds["steps"] += time.perf_counter() - began

        return call

    def timed_train(loops, advance, show):
        began = time.perf_counter()
        train(loops, timed(advance), show)
        seconds["all"] = time.perf_counter() - began
        raise Trained

    with (
        tempfile.TemporaryDirectory() as out,
        patch.object(run, "train", timed_train),
        patch.object(FusedMLP, "begin_step", timed(FusedMLP.begin_step)),
        patch.object(ProgramModel, "begin_step", timed(ProgramModel.begin_step)),
        suppress(Trained),
    ):
        gs.train(task, out=Path(out), **settings)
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
    for busy in 1, 2:
        row(
            f"Slowdown beside {busy} busy process{'es' * (busy > 1)}",
            [slowdown(t, busy) for t in ("S5", "sort")],
            ".1f",
        )
    print("\n| Model | Measuring, saving and the progress bar |\n|---|---|")
    for name, arguments in MEASURED.items():
        row(name, [share_outside_steps(*arguments)], ".1%")


if __name__ == "__main__":
    main()
