"""Time the whole of `grokscope train`, from launch to report, over tasks and seeds.

python benchmarks/quick.py [--seeds 5] [TASK ...]

A task may have flags, as in "sort --length=50".
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from grokscope.results import percent


def train(task, *flags):
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "grokscope", "train", task, "--json", f"--out={out}"]
        began = time.perf_counter()
        done = subprocess.run([*command, *flags], capture_output=True, check=True)
        seconds = time.perf_counter() - began
        size = sum(path.stat().st_size for path in Path(out).rglob("*"))
    return json.loads(done.stdout), seconds, size


def span(values, style):
    low, high = style(min(values)), style(max(values))
    return low if low == high else f"{low} to {high}"


def accuracy(result):
    return result["accuracy"].get("test", result["accuracy"].get("list"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", default=["S5", "A5", "C113", "D59", "sort"])
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()

    for task in "C5", "sort":  # compiles the kernels, if need be
        train(task, "--steps=1")
    print("| Task | Explained | Test accuracy | Steps | Seconds | MB |\n" + "|---" * 6 + "|")
    for task in arguments.tasks:
        runs = [train(*task.split(), f"--seed={seed + 1}") for seed in range(arguments.seeds)]
        results, seconds, sizes = zip(*runs, strict=True)
        cells = [
            f"`{task}`",
            f"{sum(result['explained'] for result in results)} of {len(results)}",
            span([*map(accuracy, results)], percent),
            span([result["step"] for result in results], "{:,}".format),
            span(seconds, "{:.0f}".format),
            span([size / 1e6 for size in sizes], "{:.0f}".format),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
