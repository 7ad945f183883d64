"""Time the whole of `grokscope train`, from launch to report, over groups and seeds.

python benchmarks/quick.py [--seeds 5] [--model mlp] [GROUP ...]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def train(group, *flags):
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "grokscope", "train", group, "--json", f"--out={out}"]
        began = time.perf_counter()
        done = subprocess.run([*command, *flags], capture_output=True, check=True)
        seconds = time.perf_counter() - began
        size = sum(path.stat().st_size for path in Path(out).rglob("*"))
    return json.loads(done.stdout), seconds, size


def span(values, style):
    low, high = format(min(values), style), format(max(values), style)
    return low if low == high else f"{low} to {high}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("groups", nargs="*", default=["S5", "A5", "C113", "D59"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--model", default="mlp")
    arguments = parser.parse_args()

    train("C5", "--steps=1")  # compiles the kernel, if need be
    print("| Group | Explained | Test accuracy | Steps | Seconds | MB |\n" + "|---" * 6 + "|")
    for group in arguments.groups:
        model = f"--model={arguments.model}"
        runs = [train(group, model, f"--seed={seed + 1}") for seed in range(arguments.seeds)]
        results, seconds, sizes = zip(*runs, strict=True)
        cells = [
            group,
            f"{sum(result['explained'] for result in results)} of {len(results)}",
            span([result["accuracy"]["test"] for result in results], ".2%"),
            span([result["step"] for result in results], ","),
            span(seconds, ".0f"),
            span([size / 1e6 for size in sizes], ".0f"),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
