"""How sweeps scale, and how long the sorting paper's figure 2 takes.

python benchmarks/sweeps.py [workers] [tiny] [grid]
"""

import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

import grokscope as gs
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.sweeps.grid import expand
from grokscope.sweeps.work import SweepOptions, work
from grokscope.tasks.registry import parse_task


def timed(task, **settings):
    """The sweep's table, its seconds in all, and the times at which its runs ended."""
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        runs = gs.sweep(task, out=out, quiet=True, **settings).runs
        seconds = time.perf_counter() - began
        ends = sorted(path.stat().st_mtime for path in Path(out).glob("runs/*/analysis.json"))
    assert set(runs.status) == {"done"}
    return runs, seconds, ends


def workers():
    def throughput(count):
        """Once each worker has loaded its kernel, and so after its first run."""
        ends = timed("A5", workers=count, seeds=range(5 * count), preset="paper", steps=1500)[2]
        return 4 * count / (np.mean(ends[-count:]) - np.mean(ends[:count]))

    ratios = [throughput(2) / throughput(1) for _ in range(3)]
    print(f"2 workers have {np.median(ratios):.2f} times the throughput: {np.round(ratios, 2)}.")


def tiny(count=1000):
    settings, sizes = {"steps": 1, "d_model": 4, "d_mlp": 4}, []
    with tempfile.TemporaryDirectory() as out, SweepFolder(Path(out)).running() as token:
        order, cells = (
            SweepOptions(Path(out), token, False, False),
            expand([parse_task("C3")], settings | {"seeds": range(31)}),
        )
        work(order, cells[:1], lambda _: None, lambda: True)
        began = time.perf_counter()
        for cell in cells[1:]:
            work(order, [cell], lambda _: None, lambda: True)
        alone = (time.perf_counter() - began) / 30

    def watch():
        while not done.wait(1):
            family = [psutil.Process(), *psutil.Process().children()]
            if len(family) == 3:
                sizes.append([one.memory_info().rss / 1e6 for one in family])

    done = threading.Event()
    threading.Thread(target=watch, daemon=True).start()
    each = 2 * timed("C3", seeds=range(count), workers=2, **settings)[1] / count
    done.set()
    print(f"{count:,} tiny runs take {each:.3f} s of a worker each, {alone:.3f} s in a loop.")
    early, late = (np.round(sizes[int(len(sizes) * at)]) for at in (0.2, 0.95))
    print(f"MB in parent and workers: {early} at 20% of the time, {late} at 95%.")


def grid():
    lengths, values = [2, 7, 13, 19, 25, 31, 36, 42, 48, 54], range(18, 91, 8)
    runs, seconds, _ = timed("sort", preset="paper", layers=0, length=lengths, values=values)
    gaps = (runs.teacher_forced - runs["length"] / runs["values"]).abs()
    print(
        f"The {len(runs)} zero-layer cells take {seconds:.0f} s, at {runs.steps.min():,} to "
        f"{runs.steps.max():,} steps each. They are within {gaps.max():.2%} of length / values."
    )


if __name__ == "__main__":
    for part in workers, tiny, grid:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
