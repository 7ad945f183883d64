"""What a worker does."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from grokscope.errors import BusyError, GrokscopeError
from grokscope.experiment.plan import Plan
from grokscope.experiment.run import run_experiments
from grokscope.runs import Metrics
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.spec import RunSpec
from grokscope.sweeps.grid import Cell

_REPORT_SECONDS = 1.0
_LOCK_WAIT_SECONDS = 60  # seconds to wait for a run that an earlier command's worker still holds


class SweepOptions(NamedTuple):
    """What all the runs of one command share."""

    path: Path
    token: str
    deep: bool
    keep_snapshots: bool

    def plan(self, cell: Cell) -> Plan:
        folder = SweepFolder(self.path).run(cell.entry.name)
        return Plan.make(cell.task, {"threads": 1, **cell.settings}, folder.path, deep=self.deep)


class _Cancelled(BaseException):
    """The sweep was interrupted, or another command has taken it over."""


class _WorkerProgress:
    def __init__(self, options: SweepOptions, report: Callable[[int], None]) -> None:
        self._options, self._report, self._due = options, report, time.monotonic() + _REPORT_SECONDS

    def say(self, message: str) -> None:
        pass

    def show(self, step: int, spec: RunSpec, latest: Metrics) -> None:
        if time.monotonic() > self._due:
            self.check()
            self._report(step)
            self._due = time.monotonic() + _REPORT_SECONDS

    def check(self) -> None:
        if not SweepFolder(self._options.path).holds(self._options.token):
            raise _Cancelled


def work(
    options: SweepOptions, cells: Sequence[Cell], report: Callable[[int], None]
) -> list[str | None]:
    """Finish these runs, as one batched model if there are several. Returns each one's error."""
    progress, deadline = _WorkerProgress(options, report), time.monotonic() + _LOCK_WAIT_SECONDS
    with suppress(_Cancelled):
        while True:
            progress.check()
            try:
                plans = [options.plan(cell) for cell in cells]
                done = run_experiments(
                    plans, progress, report=False, keep_snapshots=options.keep_snapshots
                )
                return [str(one) if isinstance(one, GrokscopeError) else None for one in done]
            except BusyError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_REPORT_SECONDS)
    return ["The worker no longer sees the sweep's folder."] * len(cells)
