"""Threads that share compiled work, with results that do not depend on their timing.

Jobs are numbered, and a thread claims the next one once the jobs that it needs are finished.
Buffers belong to jobs, not to threads, so it never matters which thread runs a job. A waiting
thread holds no job: when another program takes its core, the others carry on without it.

Numba's own `parallel=True` would reset PyTorch's thread count, and kill forked children.
"""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from grokscope.kernels.compiler import inline, kernel
from grokscope.kernels.host import IS_X86
from grokscope.kernels.vectors import Call, instruction

Counters: TypeAlias = NDArray[np.int64]

ROUNDS = 4
"""The number of parts for each thread, where work is divided by `part_range`."""

_CLAIMED, _FINISHED = 0, 1
_SPINS = 2000  # tens of microseconds: most waits end sooner than a system call would
_SLEEP_MICROSECONDS = 50
_FLUSH_DENORMALS = 0x8040  # the FTZ and DAZ bits of x86's MXCSR register
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Team:
    """The calling thread and its helpers, which sleep between calls and end with the team."""

    def __init__(self, threads: int) -> None:
        self._helpers, self._pool = threads - 1, ThreadPoolExecutor(threads, "grokscope")

    def run(self, entry: Callable[..., None], *arguments: Any, first_job: int = 0) -> None:
        """Call `entry(counters, *arguments)` on every thread. Earlier jobs count as finished.

        It returns when `claim_job` says that all jobs are finished. A helper may still be on its
        way in or out, but it has nothing left to do.
        """
        counters = new_counters() + first_job
        others = [self._pool.submit(entry, counters, *arguments) for _ in range(self._helpers)]
        try:
            entry(counters, *arguments)
        except BaseException:  # such as Ctrl-C, after which the caller may read the weights
            wait(others)
            raise


def new_counters() -> Counters:
    return np.zeros(2, np.int64)


@kernel
def claim_job(counters: Counters, needs: Counters, steps: int) -> int:
    """Wait until the next job can start, and return its number, or -1 once all are finished.

    A job needs all earlier steps, and the first `needs[job]` jobs of its own.
    """
    spins, total = 0, len(needs) * steps
    while True:
        number: int = _read(counters, _CLAIMED)
        job = number % len(needs)
        if _read(counters, _FINISHED) == total:
            return -1
        if number < total and _read(counters, _FINISHED) >= number - job + needs[job]:
            if _compare_and_swap(counters, _CLAIMED, number, number + 1):
                return number
        elif spins < _SPINS:
            spins += 1
            _pause()
        else:
            _sleep()


@inline
def finish_job(counters: Counters) -> None:
    _increment(counters, _FINISHED)


@inline
def part_range(count: int, part: int, parts: int) -> tuple[int, int]:
    """Divide `count` items into parts, and return the start and stop of one part.

    Parts come in rounds of one for each thread, and each round's are half the size of the last's.
    Fast cores take more of the small ones, so that unequal cores still finish together.
    """
    threads = parts // ROUNDS
    turn, place = divmod(part, threads)
    size = 2 ** (ROUNDS - 1) >> turn
    start = threads * (2**ROUNDS - 2 * size) + place * size
    total = threads * (2**ROUNDS - 1)
    return count * start // total, count * (start + size) // total


@inline
def flush_denormals() -> int:
    """Treat denormal floats as zero on this thread. Returns what `set_float_mode` needs to undo it.

    Weight decay drives unused weights through the denormals, where x86 arithmetic can be many
    times slower. Arm computes with them at full speed, so there this does nothing.
    """
    mode: int = _float_mode()
    set_float_mode(mode | _FLUSH_DENORMALS)
    return mode


@instruction(types.int64)
def _float_mode(call: Call) -> ir.Value:
    slot = cgutils.alloca_once_value(call.builder, _I32(0))
    if IS_X86:
        call.external("llvm.x86.sse.stmxcsr", ir.VoidType(), slot)
    return call.builder.zext(call.builder.load(slot), _I64)


@instruction(types.none)
def set_float_mode(call: Call) -> None:
    if IS_X86:
        slot = cgutils.alloca_once_value(call.builder, call.cast(0, types.int32))
        call.external("llvm.x86.sse.ldmxcsr", ir.VoidType(), slot)


@instruction(types.int64)
def _read(call: Call) -> ir.Value:
    return call.builder.load_atomic(call.address(_I64), "acquire", 8, typ=_I64)


@instruction(types.boolean)
def _compare_and_swap(call: Call) -> ir.Value:
    outcome = call.builder.cmpxchg(call.address(_I64), *call.values[2:], "acq_rel", "acquire")
    return call.builder.extract_value(outcome, 1)


@instruction(types.none)
def _increment(call: Call) -> None:
    call.builder.atomic_rmw("add", call.address(_I64), _I64(1), "acq_rel")


@instruction(types.none)
def _pause(call: Call) -> None:
    if IS_X86:
        call.external("llvm.x86.sse2.pause", ir.VoidType())


@instruction(types.none)
def _sleep(call: Call) -> None:
    """Leave the core to other work for a moment. Windows cannot sleep so briefly, so it yields."""
    if sys.platform == "win32":
        call.external("SwitchToThread", _I32)
    else:
        call.external("usleep", _I32, _I32(_SLEEP_MICROSECONDS))
