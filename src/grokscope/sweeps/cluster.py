"""Dask: a cluster of our own on this machine, or the user's."""

import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, NamedTuple

import distributed

from grokscope.errors import GrokscopeError
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.sweeps.grid import Cell
from grokscope.sweeps.work import Stopped, SweepOptions, work

_VERSION = version("grokscope")
_CONNECT_SECONDS = 10
_SAVE_SECONDS = 5  # for interrupted runs to notice, and write a checkpoint
_ATTEMPTS = 3  # that end a worker without training any further
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_NO_PROFILER = {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False"}


class _Submission(NamedTuple):
    cells: Sequence[Cell]
    events: int
    """How many events the sweep's workers had sent by then."""


class Cluster:
    """Runs batches of cells, each known by the name of its first."""

    def __init__(
        self, client: Any, options: SweepOptions, restart_dead: Callable[[], None] = lambda: None
    ) -> None:
        self._client, self._options, self._restart_dead = client, options, restart_dead
        self._running: dict[Any, _Submission] = {}
        self._attempts, self._events, self._submitted = Counter[str](), 0, 0
        self._saved: dict[str, int] = {}
        self._finished = threading.Event()
        self.steps: dict[str, int] = {}
        """The latest step that each running batch has reported."""
        client.subscribe_topic(options.token, lambda event: self._note(*event[1]))

    @property
    def slots(self) -> int:
        return sum(self._client.nthreads().values())

    @property
    def pending(self) -> int:
        return len(self._running)

    def check_workers(self) -> None:
        """Refuse a cluster with a worker that cannot take part. Later ones check themselves."""
        answers = self._client.run(_find_problem, self._options, _VERSION, on_error="return")
        for worker, answer in answers.items():
            if isinstance(answer, str):
                raise GrokscopeError(f"The worker at {worker} {answer}")
            if answer and not isinstance(answer, OSError):  # OSError: it has just left
                raise GrokscopeError(
                    f"The worker at {worker} needs grokscope {_VERSION}, and answered: {answer!r}."
                )

    def submit(self, cells: Sequence[Cell]) -> None:
        self._submitted += 1
        key = f"grokscope-{cells[0].entry.name}-{self._options.token}-{self._submitted}"
        self._saved.setdefault(cells[0].entry.name, self._saved_steps(cells))
        submission = _Submission(cells, self._events)
        try:
            future = self._client.submit(partial(_task, self._options, _VERSION, cells), key=key)
        except TypeError as error:
            raise GrokscopeError(
                f"Cannot send your own functions to the workers ({error.__cause__ or error}). They "
                "must not refer to things that cannot be pickled, such as open files or locks."
            ) from None
        future.add_done_callback(lambda _: self._finished.set())
        self._running[future] = submission

    def collect(self, seconds: float) -> Iterator[tuple[Cell, str | None]]:
        """Yield the cells that end in that time, each with its error or None."""
        self._restart_dead()
        self._finished.wait(seconds)
        self._finished.clear()
        if self._client.status != "running":
            raise GrokscopeError("The scheduler has gone. Repeat the command to carry on.")
        for future in [one for one in self._running if one.done()]:
            submission = self._running.pop(future)
            if (errors := self._errors(future, submission)) is None:
                self.submit(submission.cells)
            else:
                self.steps.pop(submission.cells[0].entry.name, None)
                yield from zip(submission.cells, errors, strict=True)

    def close(self) -> None:
        """Call this once the sweep's token is gone."""
        with suppress(Exception):  # the scheduler may be gone too
            self._client.unsubscribe_topic(self._options.token)
        deadline = time.monotonic() + _SAVE_SECONDS
        while not all(one.done() for one in self._running) and time.monotonic() < deadline:
            time.sleep(0.05)
        self._running.clear()

    def _note(self, name: str, step: int | None) -> None:
        """Record that a batch has started, or has reached a step."""
        self._events += 1
        if step is None:
            self._attempts[name] += 1
        else:
            self.steps[name] = step

    def _errors(self, future: Any, submission: _Submission) -> Sequence[str | None] | None:
        """Return each run's error, or None if the batch should go on with another worker."""
        try:
            errors: list[str | None] | None = future.result()
            return errors
        except distributed.KilledWorker:
            if self._deserves_retry(submission):
                return None
            message = (
                "Its worker died several times before it could save. It may be short of memory, "
                "or its wall time may be too short."
            )
        except GrokscopeError as error:
            message = str(error)
        except Exception as error:  # whatever a run raises must stop no other
            message = f"{type(error).__name__}: {error}"
        return [message] * len(submission.cells)

    def _deserves_retry(self, submission: _Submission) -> bool:
        """Dask blames a task for every worker that dies under it, even while it only waits."""
        name, saved = submission.cells[0].entry.name, self._saved_steps(submission.cells)
        if saved > self._saved[name]:  # a lost worker may save after its task was given up
            self._saved[name], self._attempts[name] = saved, 0
        elif self._events == submission.events:  # the task may end workers before it can report
            self._attempts[name] += 1
        return self._attempts[name] < _ATTEMPTS

    def _saved_steps(self, cells: Sequence[Cell]) -> int:
        folder = SweepFolder(self._options.path)
        return sum(folder.run(cell.entry.name).latest_step for cell in cells)


def _task(options: SweepOptions, wanted: str, cells: Sequence[Cell]) -> list[str | None] | None:
    """Return each run's error, or None if the work was stopped before its end."""
    worker = distributed.get_worker()
    if problem := _find_problem(options, wanted):
        raise GrokscopeError(f"The worker at {worker.address} {problem}")

    def report(step: int | None) -> None:
        worker.log_event(options.token, (cells[0].entry.name, step))

    def is_wanted() -> bool:
        is_closing = worker.status.name.startswith("clos")
        return not is_closing and SweepFolder(options.path).holds(options.token)

    report(None)
    with suppress(Stopped):
        return work(options, cells, report, is_wanted)
    return None


def _find_problem(options: SweepOptions, wanted: str) -> str | None:
    """Say why this worker cannot take part in the sweep, if it cannot."""
    if wanted != _VERSION:
        return f"needs grokscope {wanted}, and has {_VERSION}."
    if SweepFolder(options.path).holds(options.token) and os.access(options.path, os.W_OK):
        return None
    return (
        f"cannot see or write {options.path}. Choose a folder with --out that all workers share, "
        "under the same path."
    )


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """Yield a client for an address. The user's own client stays open."""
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
    """Start workers here. Yield their client, and a function that replaces the dead ones."""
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
        self._processes = [one for one in self._processes if one.poll() is None]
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
            process.wait()

    def _start(self) -> "subprocess.Popen[bytes]":
        # It must import this very package. The current folder comes last, so that it can offer
        # the user's own models but hide no library.
        places = [Path(one).absolute() for one in sys.path]
        path = os.pathsep.join(map(str, sorted(places, key=lambda one: one == Path.cwd())))
        arguments = "-P", "-m", "grokscope.sweeps.worker", self._address, str(os.getpid())
        return subprocess.Popen(
            [sys.executable, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            env=os.environ | _ONE_THREAD | _NO_PROFILER | {"PYTHONPATH": path},
            # Ctrl-C is for the parent, which lets the runs save first. Windows needs the flag.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the scheduler in this process, which would log every connection."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
