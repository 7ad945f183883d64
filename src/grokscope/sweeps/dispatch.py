"""Hand a sweep's runs to workers, and follow their progress."""

import statistics
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any, Protocol

from grokscope.errors import GrokscopeError
from grokscope.experiment.resume import find_finished
from grokscope.experiment.stored import StoredRun
from grokscope.report.progress import SweepProgress
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.sweeps import entries, placement
from grokscope.sweeps.cluster import Cluster, connect, local
from grokscope.sweeps.grid import Cell
from grokscope.sweeps.run_summaries import cohort_key
from grokscope.sweeps.work import SweepOptions

_POLL_SECONDS = 0.25


class Watcher(Protocol):
    def say(self, message: str) -> None: ...

    def show(self, snapshot: SweepProgress) -> None: ...


def is_finished(options: SweepOptions, cell: Cell) -> bool:
    """Whether nothing is left to do. A run that cannot be read is left for its worker to report."""
    with suppress(GrokscopeError):
        return bool(find_finished(options.plan(cell)))
    return False


def check_workers(workers: int | None, scheduler: Any) -> None:
    if workers is not None and (scheduler is not None or workers not in range(1, 1025)):
        raise GrokscopeError("Give either workers, from 1 to 1,024, or a scheduler.")


def dispatch(
    options: SweepOptions,
    cells: Sequence[Cell],
    workers: int | None,
    scheduler: Any,
    watcher: Watcher,
) -> None:
    """Finish the cells' runs, and note those that fail. The caller holds the folder's lock."""
    folder = SweepFolder(options.path)
    cells = entries.record(folder, cells, keep_snapshots=options.keep_snapshots)
    for cell in cells:
        folder.set_failure(cell.entry.name, None)
    unfinished = {cell.entry.name for cell in cells if not is_finished(options, cell)}
    if not unfinished:
        return
    if scheduler is None:
        cells = placement.choose_engines(options, cells, workers, watcher.say)
    left = [cell for cell in cells if cell.entry.name in unfinished]
    for cell in left:
        with suppress(GrokscopeError):  # its worker will say what is wrong
            if run := StoredRun.find(folder.run(cell.entry.name)):
                run.log_problems()
    queue = deque(placement.batches(options, left, is_local=scheduler is None))
    with ExitStack() as stack:
        if scheduler is None:
            count = placement.count_workers(options, queue, workers)
            client, restart_dead = stack.enter_context(local(count))
        else:
            client, restart_dead = stack.enter_context(connect(scheduler)), lambda: None
        stack.callback(lambda: cluster.close())
        token = stack.enter_context(folder.running())
        cluster = Cluster(client, options._replace(token=token), restart_dead)
        cluster.check_workers()
        slots = cluster.slots
        where = f"{slots} worker{'s' * (slots > 1)}" if slots else "a cluster with no workers yet"
        watcher.say(f"Training {len(left):,} of {len(cells):,} runs on {where}, in {folder.path}.")
        progress = _Progress(folder, len(cells), left)
        while queue or cluster.pending:
            # A short queue on the scheduler keeps memory flat, and workers that join late busy.
            for _ in range(min(len(queue), 2 * max(cluster.slots, 1) - cluster.pending)):
                cluster.submit(batch := queue.popleft())
                progress.start(batch)
            for cell, error in cluster.collect(_POLL_SECONDS):
                folder.set_failure(cell.entry.name, error)
                progress.end(cell, failed=error is not None)
                if error:
                    watcher.say(f"{cell.entry.name} failed. {error}")
            watcher.show(
                progress.snapshot(dict(cluster.steps), min(cluster.pending, cluster.slots))
            )


class _Progress:
    """The share of the work that is done. A run that may stop early counts as a typical one."""

    def __init__(self, folder: SweepFolder, total: int, left: Sequence[Cell]) -> None:
        self._folder, self._total, self._left = folder, total, len(left)
        self._ended = self._failed = 0
        self._batches: dict[str, Sequence[Cell]] = {}
        self._resumed = {c.entry.name: folder.run(c.entry.name).latest_step for c in left}
        self._lengths: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=20))

    def start(self, batch: Sequence[Cell]) -> None:
        self._batches[batch[0].entry.name] = batch

    def end(self, cell: Cell, *, failed: bool) -> None:
        self._ended, self._failed = self._ended + 1, self._failed + failed
        self._batches.pop(cell.entry.name, None)
        if not failed:
            step = self._folder.run(cell.entry.name).latest_step
            self._lengths[cohort_key(cell.entry.settings)].append(step)

    def snapshot(self, steps: dict[str, int], running: int) -> SweepProgress:
        work: float = self._ended
        for name, batch in self._batches.items():
            settings = batch[0].entry.settings
            expected = statistics.median(self._lengths[cohort_key(settings)] or [settings["steps"]])
            made = max(steps.get(name, 0) - self._resumed[name], 0)
            work += len(batch) * min(made / max(expected - self._resumed[name], 1), 0.95)
        done = self._total - self._left + self._ended - self._failed
        begun = (batch[0].entry.settings for batch in self._batches.values())
        is_bound = not self._ended and any(settings["stops_early"] for settings in begun)
        return SweepProgress(self._total, done, self._failed, running, is_bound, work / self._left)
