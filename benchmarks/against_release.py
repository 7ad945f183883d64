"""Time the analysis, and all of `train S5` but its steps, beside an earlier commit.

    python benchmarks/against_release.py [--commit cc1abc6] [--rounds 3] [FOLDER ...]

A folder is one of the group paper's authors' runs, such as S6_MLP_seed1. The cyclic and dihedral
MLPs are built by hand. The two versions take turns, each time in a process of its own.
"""

import argparse
import compileall
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import grokscope as gs

ROOT = Path(__file__).parents[1]
BUILT = ["C113", "C358", "D59", "D187", "C997", "C1200"]

ANALYSE = """
import json, resource, sys, time
import grokscope as gs
analyze, began = gs.analyze, time.perf_counter()  # after importing PyTorch
assert analyze(sys.argv[1], **json.loads(sys.argv[2])).explained
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1e3)
print(json.dumps([time.perf_counter() - began, peak / 1e9]))
"""
TRAIN = """
import importlib, json, runpy, sys, time
in_steps = [0]

def timed(method, counts):
    def call(*arguments):
        began = time.perf_counter()
        method(*arguments)
        in_steps[0] += (time.perf_counter() - began) * counts(arguments[-1])
    return call

class Timer:  # wraps the kernel when the command imports it, and no sooner
    def find_spec(self, name, *_):
        if name == "grokscope.training.fused":
            kernel = importlib.import_module("grokscope.kernels.mlp").FusedMLP
            kernel.train = timed(kernel.train, lambda rates: len(rates) > 0)  # none, to evaluate
            if hasattr(kernel, "begin_step"):
                kernel.begin_step = timed(kernel.begin_step, lambda _: True)

sys.meta_path.insert(0, Timer())
sys.argv[1:] = "train", "S5", "--out", sys.argv[1]
runpy.run_module("grokscope", run_name="__main__")
assert in_steps[0]
print(json.dumps(in_steps), flush=True)
"""


def python(source, code, *arguments):
    """Return the seconds that the process took, and the numbers that it printed."""
    began, environment = time.perf_counter(), os.environ | {"PYTHONPATH": str(source)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - began, *json.loads(done.stdout.splitlines()[-1])


def train(source, busy=0):
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(busy)]
    try:
        with tempfile.TemporaryDirectory() as out:
            whole, in_steps = python(source, TRAIN, out)
    finally:
        for process in others:
            process.kill()
            process.wait()
    return whole, whole - in_steps


def save_built(name, file):
    """Save a ReLU MLP of 128 neurons that multiplies through a few irreps, with a little noise."""
    group, rng = gs.group(name), np.random.default_rng(0)
    planar = [irrep for irrep in group.irreps if irrep.dim == 2]
    angles = np.arange(4) * np.pi / 2
    units = np.stack([np.cos(angles), np.sin(angles)], 1)
    neurons = []
    for i in rng.choice(len(planar), 8 if name[0] == "C" else 4, replace=False):
        rho = planar[i].matrices
        for middle in units[:1] if name[0] == "C" else units[:2]:
            neurons += [
                (rho @ middle @ u, rho @ v @ middle, 3 * rho @ v @ u) for u in units for v in units
            ]
    left, right, out = np.transpose(neurons, (1, 2, 0))
    weights = {"W_left": left, "W_right": right, "W_in": np.vstack([np.eye(128)] * 2), "W_U": out.T}
    noisy = {key: w + 0.01 * rng.normal(size=w.shape) for key, w in weights.items()}
    torch.save({key: torch.tensor(w).float() for key, w in noisy.items()}, file)
    return file, json.dumps({"group": name, "as_is": True, "activation": "relu"})


def in_turns(measure, sources, rounds):
    """Return each number's median before and now, and the median of now over before."""
    values = np.array([[measure(source) for source in sources] for _ in range(rounds)])
    return np.vstack([np.median(values, 0), np.median(values[:, 1] / values[:, 0], 0)]).T


def row(title, *measures):
    cells = [f"{before:.3g} | {now:.3g} | {ratio:.2f}" for before, now, ratio in measures]
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--commit", default="cc1abc6")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["train", "analysis"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", arguments.commit, "src"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        sources = Path(folder, "src"), shutil.copytree(ROOT / "src", Path(folder, "now"))
        compileall.compile_dir(folder, quiet=1)  # as installing does
        in_turns(train, sources, 1)  # compiles the kernels
        if arguments.only != "analysis":
            time_training(sources, arguments.rounds)
        if arguments.only != "train":
            models = {path.name: (path, "{}") for path in arguments.folders}
            models |= {name: save_built(name, Path(folder, f"{name}.pt")) for name in BUILT}
            time_analyses(sources, arguments.rounds, models)


def time_training(sources, rounds):
    def measure(source):
        whole, outside = train(source)
        return whole, outside, train(source, busy=2)[0] / whole

    print("| `train S5` | Before | Now | Ratio |\n" + "|---" * 4 + "|")
    titles = "Seconds in all", "Seconds outside the steps", "Slowdown beside two busy processes"
    for title, measured in zip(titles, in_turns(measure, sources, rounds), strict=True):
        row(title, measured)


def time_analyses(sources, rounds, models):
    print(
        "| MLP | Seconds before | Now | Ratio | Peak GB before | Now | Ratio |\n" + "|---" * 7 + "|"
    )
    for name, model in models.items():
        row(name, *in_turns(lambda s, m=model: python(s, ANALYSE, *m)[1:], sources, rounds))


if __name__ == "__main__":
    main()
