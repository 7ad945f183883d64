"""Train and analyse some runs of a sweep, on a worker."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from grokscope.errors import BusyError, GrokscopeError
from grokscope.experiment.plan import LABELS, TUNED, Plan
from grokscope.experiment.run import run_experiments
from grokscope.runs import Metrics, locks
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.spec import RunSpec
from grokscope.sweeps.grid import Cell
from grokscope.training.hardware import gpu_count

_REPORT_SECONDS = 1.0
_LOCK_WAIT_SECONDS = 120  # for a run that a worker on its way out still holds


class SweepOptions(NamedTuple):
    """What all the runs of one command share."""

    path: Path
    token: str
    deep: bool
    keep_snapshots: bool

    def plan(self, cell: Cell) -> Plan:
        """The entry has the last word on defaults, and its labels stand for the cell's code."""
        path, stored = SweepFolder(self.path).run(cell.entry.name).path, cell.entry.settings
        kept = {name: stored[name] for name in (*TUNED, "steps", *LABELS) if name in stored}
        settings = {"threads": 1, **cell.settings}
        plan = Plan.make(cell.task, settings, path, deep=self.deep, kept=kept)
        return plan._replace(is_recognised=True)


class Stopped(BaseException):
    """The sweep was interrupted or the worker is closing. The runs are saved as far as they got."""


class _WorkerProgress:
    def __init__(self, report: Callable[[int], None], is_wanted: Callable[[], bool]) -> None:
        self._report, self._is_wanted, self._due = report, is_wanted, 0.0

    def say(self, message: str) -> None:
        pass

    def show(self, step: int, spec: RunSpec, latest: Metrics) -> None:
        if time.monotonic() > self._due:
            self.check()
            self._report(step)
            self._due = time.monotonic() + _REPORT_SECONDS

    def check(self) -> None:
        if not self._is_wanted():
            raise Stopped


def work(
    options: SweepOptions,
    cells: Sequence[Cell],
    report: Callable[[int], None],
    is_wanted: Callable[[], bool],
) -> list[str | None]:
    """Finish these runs, as one batched model if there are several. Return each one's error."""
    progress, deadline = _WorkerProgress(report, is_wanted), time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        progress.check()
        try:
            with _on_own_gpu(options.path, [options.plan(cell) for cell in cells]) as plans:
                outcomes = run_experiments(plans, progress)
            break
        except BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_REPORT_SECONDS)
    for cell, outcome in zip(cells, outcomes, strict=True):
        if not isinstance(outcome, GrokscopeError) and cell.entry.keep_snapshots is False:
            with outcome.folder.locked():
                outcome.folder.keep_only(outcome.checkpoint.step)
    return [str(one) if isinstance(one, GrokscopeError) else None for one in outcomes]


@contextmanager
def _on_own_gpu(sweep: Path, plans: list[Plan]) -> Iterator[list[Plan]]:
    """Spread the workers of a machine evenly over its GPUs, unless the settings name one."""
    if plans[0].hardware.device != "cuda" or gpu_count() < 2:
        yield plans
        return
    with locks.claim_number(sweep) as number:
        hardware = plans[0].hardware._replace(device=f"cuda:{number % gpu_count()}")
        yield [plan._replace(hardware=hardware) for plan in plans]
