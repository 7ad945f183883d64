"""Carrying out a sweep."""

import itertools
import statistics
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Protocol

from grokscope.errors import GrokscopeError
from grokscope.experiment.resume import find_finished
from grokscope.report.progress import SweepProgress
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.sweeps.cluster import Cluster, connect, local
from grokscope.sweeps.grid import Cell
from grokscope.sweeps.run_summaries import cohort_key
from grokscope.sweeps.work import SweepOptions
from grokscope.training.hardware import choose_hardware, memory_needed
from grokscope.training.machine import usable_cores, usable_memory

_POLL_SECONDS = 0.25
_SEEDS_ON_A_GPU = 16
_PROCESS_BYTES = 500_000_000  # with PyTorch, Numba and Dask loaded


class Watcher(Protocol):
    def say(self, message: str) -> None: ...

    def show(self, snapshot: SweepProgress) -> None: ...


def is_finished(options: SweepOptions, cell: Cell) -> bool:
    """If that cannot be told here, the run's worker will find out."""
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
    folder.add_entries(cell.entry for cell in cells)
    for cell in cells:
        folder.set_failure(cell.entry.name, None)
    left = [cell for cell in cells if not is_finished(options, cell)]
    if not left:
        return
    queue = deque(_batches(left, is_local=scheduler is None))
    with ExitStack() as stack:
        if scheduler is None:
            count = _local_workers(options, left, workers, len(queue))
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


def _batches(cells: Sequence[Cell], *, is_local: bool) -> Iterator[list[Cell]]:
    """On a GPU, the seeds of one setting are trained as one model."""
    for _, alike in itertools.groupby(cells, lambda cell: cohort_key(cell.entry.settings)):
        group = list(alike)
        size = _SEEDS_ON_A_GPU if _on_gpu(group[0], is_local=is_local) else 1
        yield from (group[i : i + size] for i in range(0, len(group), size))


def _on_gpu(cell: Cell, *, is_local: bool) -> bool:
    """What devices a cluster has is not known here, unless the settings name one."""
    device = (
        choose_hardware(cell.settings).device if is_local else cell.settings.get("device", "cpu")
    )
    return not device.startswith(("cpu", "auto"))


def _local_workers(
    options: SweepOptions, cells: Sequence[Cell], asked: int | None, batches: int
) -> int:
    """By default, as many as there are cores and memory for."""
    kinds, present = {cohort_key(cell.entry.settings): cell for cell in cells}, usable_memory()
    needs = [0]
    for cell in kinds.values():
        with suppress(GrokscopeError):  # its worker will say what is wrong
            _, setup, hardware, _ = options.plan(cell)
            needs.append(memory_needed(setup.spec, setup.data, hardware.threads))
    each = _PROCESS_BYTES + max(need for need in needs if need <= present)  # larger ones just fail
    room = max((present - _PROCESS_BYTES) // each, 1)
    if asked and min(asked, batches) > room:
        raise GrokscopeError(
            f"Each worker needs about {each / 1e9:.1f} GB of memory, and {present / 1e9:,.1f} GB "
            f"can be used here. Ask for at most {room} with --workers."
        )
    cores = usable_cores() // cells[0].settings.get("threads", 1)
    default = 1 if _on_gpu(cells[0], is_local=True) else max(cores, 1)
    return min(asked or default, batches, room)


class _Progress:
    """Each run counts the same. One that can stop early is expected to be like those before it."""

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
