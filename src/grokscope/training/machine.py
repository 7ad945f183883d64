"""The cores and the memory that this process may use, which on a shared server is not all."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUP, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores(cgroup: Path = _CGROUP) -> int:
    """Count the cores that this process may run on, within its container's quota."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    elif hasattr(psutil.Process, "cpu_affinity"):  # Windows
        cores = len(psutil.Process().cpu_affinity())
    else:  # macOS
        cores = os.cpu_count() or 1
    for names in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):  # ValueError: the quota is "max"
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


def usable_memory(cgroup: Path = _CGROUP, membership: Path = _MEMBERSHIP) -> int:
    """Return the machine's bytes of memory, or the limit of a container or batch job."""
    limits, places = [psutil.virtual_memory().total], [Path()]
    with suppress(OSError):
        lines = membership.read_text().splitlines()
        places += [Path(line.split(":", 2)[-1].lstrip("/")) for line in lines]
    for place in {part for one in places for part in (one, *one.parents)}:
        for file in (
            cgroup / place / "memory.max",
            cgroup / "memory" / place / "memory.limit_in_bytes",
        ):
            with suppress(OSError, ValueError):  # ValueError: the limit is "max"
                limits.append(int(file.read_text()))
    return int(min(limits))
