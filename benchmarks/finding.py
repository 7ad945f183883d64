"""The time that a default run takes to find and check its program, beside the rest of it.

    python benchmarks/finding.py [TASK ...]

Each run is a new process, timed from its launch to its report. The program does not depend on the
pruned paths, whose time is given apart.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time

import grokscope as gs

BUILT_IN = ["copy", "reverse", "induction", "majority", "max", "count", "dyck", "parity"]
BUILT_IN += ["addition", "sparse parity", "sort", "C113", "S5"]


def second_largest(rng, length):
    xs = rng.choice(20, length, replace=False).tolist()
    return xs, [sorted(xs)[-2]]


def is_sorted(rng, length):
    xs = rng.integers(10, size=length).tolist()
    xs = sorted(xs) if rng.random() < 0.5 else xs
    return xs, ["yes" if xs == sorted(xs) else "no"]


def histogram(rng, length):
    xs = rng.integers(6, size=length).tolist()
    return xs, [xs[: i + 1].count(x) for i, x in enumerate(xs)]


OWN = {
    "second_largest": lambda: gs.sequences(second_largest, min_length=2, length=10),
    "is_sorted": lambda: gs.sequences(is_sorted, min_length=3, length=8),
    "histogram": lambda: gs.sequences(histogram, min_length=2, length=10, each_position=True),
}


def run_here(task):
    """Print the seconds of pruning and of finding, and whether there is a program."""
    from grokscope.analyses.paths.analyser import PrunedPaths
    from grokscope.analyses.programs.analyser import Programs
    from grokscope.analyses.programs.machines.analyser import StateMachines
    from grokscope.analyses.programs.tables.route import Routes

    spent = {}

    def timed(analyser):
        def measure(*arguments, untimed=analyser.measure):
            began, result = time.perf_counter(), untimed(*arguments)
            spent[analyser] = time.perf_counter() - began
            return result

        return measure

    for analyser in PrunedPaths, Routes, StateMachines, Programs:
        analyser.measure = timed(analyser)
    with tempfile.TemporaryDirectory() as out:
        run = gs.train(OWN[task]() if task in OWN else task, out=out, quiet=True)
        pruning = spent.pop(PrunedPaths, 0)
        print(json.dumps([pruning, sum(spent.values()), run.analysis.program is not None]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", default=[*BUILT_IN, *OWN])
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        run_here(*arguments.tasks)
        return
    print("| Task | Has a program | Finding, s | Pruning, s | The rest, s |\n" + "|---" * 5 + "|")
    for task in arguments.tasks:
        began = time.perf_counter()
        printed = subprocess.check_output([sys.executable, __file__, "--here", task])
        pruning, finding, has_program = json.loads(printed)
        rest = time.perf_counter() - began - pruning - finding
        print(
            f"| {task} | {has_program} | {finding:.1f} | {pruning:.1f} | {rest:.1f} |", flush=True
        )


if __name__ == "__main__":
    main()
