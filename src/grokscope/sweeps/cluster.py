"""Dask: a cluster of our own on this machine, or the user's."""

import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

import distributed

from grokscope.errors import GrokscopeError
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.sweeps.grid import Cell
from grokscope.sweeps.work import SweepOptions, work

_CONNECT_SECONDS = 10
_SAVE_SECONDS = 5  # for interrupted runs to notice, and write a checkpoint
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_NO_PROFILER = {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False"}


class Cluster:
    """Runs batches of cells, each known by the name of its first."""

    def __init__(
        self, client: Any, options: SweepOptions, restart_dead: Callable[[], None] = lambda: None
    ) -> None:
        self._client, self._options, self._restart_dead = client, options, restart_dead
        self._running: dict[Any, Sequence[Cell]] = {}
        self._finished = threading.Event()
        self.steps: dict[str, int] = {}
        """The latest that each running batch has reported."""
        client.subscribe_topic(options.token, lambda event: self.steps.update([event[1]]))

    @property
    def slots(self) -> int:
        return sum(self._client.nthreads().values())

    @property
    def pending(self) -> int:
        return len(self._running)

    def check_workers(self) -> None:
        """That each has this version of grokscope, and sees this very folder."""
        answers = self._client.run(_inspect, self._options, on_error="return")
        for worker, answer in answers.items():
            if answer != (version("grokscope"), True):
                raise GrokscopeError(f"The worker at {worker} {self._describe_problem(answer)}")

    def submit(self, cells: Sequence[Cell]) -> None:
        key = f"grokscope-{cells[0].entry.name}-{self._options.token}"
        future = self._client.submit(partial(_task, self._options, cells), key=key)
        future.add_done_callback(lambda _: self._finished.set())
        self._running[future] = cells

    def collect(self, seconds: float) -> Iterator[tuple[Cell, str | None]]:
        """The cells that end in that time, each with its error. Dask reruns a dead worker's."""
        self._restart_dead()
        self._finished.wait(seconds)
        self._finished.clear()
        if self._client.status != "running":
            raise GrokscopeError("The scheduler has gone. Repeat the command to carry on.")
        for future in [one for one in self._running if one.done()]:
            cells = self._running.pop(future)
            try:
                errors = future.result()
            except distributed.KilledWorker:
                errors = ["Its worker died several times. It may be short of memory."] * len(cells)
            except Exception as error:  # whatever a run raises must stop no other
                kind = "" if isinstance(error, GrokscopeError) else f"{type(error).__name__}: "
                errors = [f"{kind}{error}"] * len(cells)
            self.steps.pop(cells[0].entry.name, None)
            yield from zip(cells, errors, strict=True)

    def close(self) -> None:
        """Call this once the sweep's token is gone."""
        with suppress(Exception):  # the scheduler may be gone too
            self._client.unsubscribe_topic(self._options.token)
        deadline = time.monotonic() + _SAVE_SECONDS
        while not all(one.done() for one in self._running) and time.monotonic() < deadline:
            time.sleep(0.05)
        self._running.clear()

    def _describe_problem(self, answer: Any) -> str:
        if isinstance(answer, BaseException) or answer[0] != version("grokscope"):
            return f"needs grokscope {version('grokscope')}, and answered: {answer!r}."
        return (
            f"cannot see or write {self._options.path}. Choose a folder with --out that all "
            "workers share, under the same path."
        )


def _task(options: SweepOptions, cells: Sequence[Cell]) -> list[str | None]:
    log = partial(distributed.get_worker().log_event, options.token)
    return work(options, cells, lambda step: log((cells[0].entry.name, step)))


def _inspect(options: SweepOptions) -> tuple[str, bool]:
    is_shared = SweepFolder(options.path).holds(options.token) and os.access(options.path, os.W_OK)
    return version("grokscope"), is_shared


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """A client for an address. The user's own client stays open."""
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise GrokscopeError(
            f"Cannot reach a Dask scheduler at {scheduler} ({error}). Give an address such as "
            "tcp://127.0.0.1:8786, or none to run on this machine."
        ) from None
    try:
        yield client
    finally:
        client.close()


@contextmanager
def local(workers: int) -> Iterator[tuple[Any, Callable[[], None]]]:
    """A client, and a function to call now and then, which replaces dead workers."""
    with ExitStack() as stack:
        stack.enter_context(_quiet())
        cluster = distributed.LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            protocol="tcp",
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "worker_ttl": "1 day"},
            silence_logs=False,
        )
        stack.enter_context(cluster)
        client = stack.enter_context(connect(cluster.scheduler_address))
        processes = _WorkerProcesses(
            cluster.scheduler_address, stack.enter_context(tempfile.TemporaryFile())
        )
        stack.callback(processes.kill_all)
        processes.restart_dead(workers)
        while len(client.nthreads()) < workers:
            processes.check_start()
            time.sleep(0.05)
        yield client, partial(processes.restart_dead, workers)


class _WorkerProcesses:
    def __init__(self, address: str, log: IO[bytes]) -> None:
        self._address, self._log = address, log
        self._processes: list[subprocess.Popen[bytes]] = []

    def restart_dead(self, count: int) -> None:
        for dead in [one for one in self._processes if one.poll() is not None]:
            dead.communicate()
            self._processes.remove(dead)
        while len(self._processes) < count:
            self._processes.append(self._start())

    def check_start(self) -> None:
        if any(one.poll() is not None for one in self._processes):
            self._log.seek(0)
            last = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
            raise GrokscopeError(f"A worker could not start. {' '.join(last)}")

    def kill_all(self) -> None:
        for process in self._processes:
            process.kill()
            process.communicate()

    def _start(self) -> "subprocess.Popen[bytes]":
        # It must import this very package, and nothing from the current folder.
        path = os.pathsep.join(one for one in sys.path if one and Path(one) != Path.cwd())
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "grokscope.sweeps.worker", self._address],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            env=os.environ | _ONE_THREAD | _NO_PROFILER | {"PYTHONPATH": path},
            start_new_session=True,  # Ctrl-C is for the parent, which lets the runs save first
        )


@contextmanager
def _quiet() -> Iterator[None]:
    """Our scheduler lives in this process, and would log every connection."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
