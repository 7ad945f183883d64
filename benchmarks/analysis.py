"""Time the whole analysis of a model, and find its peak memory. Each gets a process of its own.

    python benchmarks/analysis.py FOLDER ...

A folder is one of the paper's authors' runs, such as S5_MLP_seed2 or S6_T_seed1.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import grokscope as gs


def measure(folder):
    analyze = gs.analyze  # imports PyTorch
    began = time.perf_counter()
    result = analyze(folder)
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1 if sys.platform == "darwin" else 1e-3
    )
    return f"{len(result.key_irreps)} | {len(result.ablations)} | {seconds:.1f} | {peak / 1e9:.2f}"


def main():
    if not (folders := sys.argv[1:]):
        raise SystemExit(__doc__)
    print("| Model | Key irreps | Ablations | Seconds | Peak GB |\n" + "|---" * 5 + "|")
    for folder in folders:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            row = process.submit(measure, folder).result()
        print(f"| {Path(folder).name} | {row} |", flush=True)


if __name__ == "__main__":
    main()
