"""Keeping PyTorch's waiting threads from spinning while other programs need the cores.

GNU OpenMP, which PyTorch uses on Linux, spins for milliseconds unless a variable was set before it
was loaded. But its manual also says that it spins only 100 times while it has more threads than
there are CPUs. So a team of idle threads shortens the spinning for as long as it exists. On quiet
cores that would slow small operations down, so the team exists only while the cores are busy.
"""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

_POLL_SECONDS, _TEAM_SECONDS = 0.2, 1.0
_BUSY = 0.3  # cores that other programs take from our threads


@contextmanager
def short_spins_when_busy() -> Iterator[None]:
    """Change only how threads wait, and only inside this context. Results stay the same."""
    is_chosen = os.environ.keys() & {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}
    is_gnu = sys.platform == "linux" and hasattr(ctypes.CDLL(None), "GOMP_parallel")
    if is_chosen or not is_gnu or torch.get_num_threads() == 1:
        yield
        return
    done, spare = threading.Event(), max(len(os.sched_getaffinity(0)) - torch.get_num_threads(), 0)
    watcher = threading.Thread(target=_watch, args=[done, spare], name="grokscope", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _watch(done: threading.Event, spare_cores: int) -> None:
    is_busy = False
    while not done.is_set():
        began, before = time.monotonic(), _others_seconds()
        if is_busy:
            leader = threading.Thread(target=_lead_idle_team, args=[done], name="grokscope")
            leader.start()
            leader.join()
        else:
            done.wait(_POLL_SECONDS)
        is_busy = _others_seconds() - before > (spare_cores + _BUSY) * (time.monotonic() - began)


def _lead_idle_team(done: threading.Event) -> None:
    """Run an empty parallel region. Its threads then sleep until this one ends."""
    openmp = ctypes.CDLL(None)
    openmp.GOMP_parallel(openmp.omp_get_thread_num, None, (os.cpu_count() or 1) + 1, 0)
    done.wait(_TEAM_SECONDS)


def _others_seconds() -> float:
    """Return the CPU time of other programs on the cores that this one may use."""
    cores, by_core = os.sched_getaffinity(0), enumerate(psutil.cpu_times(percpu=True))
    used: float = sum(t.user + t.nice + t.system for core, t in by_core if core in cores)
    return used - time.process_time()
