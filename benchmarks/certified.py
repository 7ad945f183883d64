"""The certificate of each default run, and the time that the whole command takes.

    python benchmarks/certified.py [--seeds 1-5] [--threads 1,2] [--beside OTHER/src] [TASK ...]

With `--beside`, another checkout runs each command too, in turns.
"""

import argparse
import itertools
import os
import resource
from unittest import mock

from quick import train

from grokscope.ranges import listed

ENOUGH = 0.95


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(source, task, *flags):
    """Return the share that is proven, the steps, the seconds and the CPU seconds."""
    before = cpu_seconds()
    with mock.patch.dict(os.environ, {"PYTHONPATH": source} if source else {}):
        result, seconds, _ = train(task, *flags)
    proven = (result.get("certificate") or {}).get("lower_bound") or 0
    return proven, result["step"], seconds, cpu_seconds() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", default=["S5", "C113"])
    parser.add_argument("--seeds", default="1-5")
    parser.add_argument("--threads", default="1,2")
    parser.add_argument("--beside", help="the src folder of another checkout")
    arguments = parser.parse_args()

    rows = {source: [] for source in dict.fromkeys([None, arguments.beside])}
    for source in rows:  # compiles the kernels, if need be
        measure(source, arguments.tasks[0], "--steps=25")
    print(
        "| Task | Threads | Seed" + " | Proven | Steps | Seconds | CPU seconds" * len(rows) + " |"
    )
    print("|---" * (3 + 4 * len(rows)) + "|")
    for task, threads, seed in itertools.product(
        arguments.tasks, listed("threads", arguments.threads), listed("seeds", arguments.seeds)
    ):
        line = f"| `{task}` | {threads} | {seed} |"
        for source, found in rows.items():
            found.append(measure(source, task, f"--seed={seed}", f"--threads={threads}"))
            line += " {:.2%} | {:,} | {:.1f} | {:.1f} |".format(*found[-1])
        print(line, flush=True)
    for source, found in rows.items():
        proven, steps, seconds, cpu = zip(*found, strict=True)
        print(
            f"{source or 'This checkout'}: {sum(one >= ENOUGH for one in proven)} of {len(found)} "
            f"proven on {ENOUGH:.0%} or more, in {sum(steps):,} steps, {sum(seconds):.0f} seconds "
            f"and {sum(cpu):.0f} CPU seconds."
        )


if __name__ == "__main__":
    main()
