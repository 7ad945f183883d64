"""One writer for each folder, also where `flock` is missing or reaches only one machine.

The writer holds a lease: a file that it creates exclusively and touches every second. It also holds
the system's lock where there is one, which tells a second writer on that machine at once.
"""

import itertools
import logging
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from grokscope.errors import BusyError

LOCK, LEASE = ".lock", ".lease"
LEASE_SECONDS = 30.0
"""How long a lease must go untouched to be taken over. All writers have to agree on it."""

_TOUCHES = 30  # in that time
_LOG = logging.getLogger(__name__)


@contextmanager
def hold(folder: Path) -> Iterator[Callable[[], None]]:
    """Be the folder's only writer. Yields a function that raises if that is no longer so."""
    busy = BusyError(
        f"Another process is writing {folder}. Wait for it, or choose another folder with --out."
    )
    lease = filelock.SoftFileLease(
        folder / LEASE, lease_duration=LEASE_SECONDS, heartbeat_interval=LEASE_SECONDS / _TOUCHES
    )

    def check() -> None:
        """A process that was suspended for long may have lost its lease."""
        if lease.compromise or ((owner := lease.owner) and owner.token != lease.token):
            raise busy

    with (folder / LOCK).open("ab") as file:
        if _is_locked_by_another(file.fileno()) or not _acquire(lease, folder):
            raise busy
        try:
            yield check
        finally:
            lease.release()
            with suppress(OSError):  # Windows may take a while to unlock a closed file
                filelock.unlock_descriptor(file.fileno())


def _is_locked_by_another(descriptor: int) -> bool:
    with suppress(OSError):  # the file system has no locks
        return not filelock.lock_descriptor(descriptor, blocking=False)
    return False


def _acquire(lease: filelock.SoftFileLease, folder: Path) -> bool:
    """Take the lease if it is free or has expired. Give up once its holder is seen to touch it."""
    began, first = time.monotonic(), _last_touch(folder)
    for attempt in itertools.count():
        with suppress(filelock.Timeout):
            lease.acquire(timeout=2 * LEASE_SECONDS / _TOUCHES)
            return True
        touch = _last_touch(folder)
        if (first and touch != first) or time.monotonic() > began + 2 * LEASE_SECONDS:
            break
        first = touch
        if attempt == 1:
            _LOG.warning(
                "Waiting up to %.0f seconds to be sure that the last writer of %s has stopped.",
                LEASE_SECONDS,
                folder,
            )
    return False


def _last_touch(folder: Path) -> int | None:
    with suppress(OSError):
        return (folder / LEASE).stat().st_mtime_ns
    return None


@contextmanager
def claim_number(folder: Path) -> Iterator[int]:
    """Hold the lowest number that no other process of this machine holds in this folder."""
    with ExitStack() as stack:
        for number in itertools.count():
            lock = filelock.SoftFileLock(folder / f".claim-{socket.gethostname()}-{number}")
            with suppress(filelock.Timeout):
                stack.enter_context(lock.acquire(timeout=0.2))
                break
        yield number
