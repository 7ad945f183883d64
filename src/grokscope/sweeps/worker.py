"""A local worker: `python -m grokscope.sweeps.worker ADDRESS PARENT_PID`.

Dask's own would import the user's script again, which needs a `__main__` guard, and could outlive a
killed sweep. This one ends when its parent does.
"""

import asyncio
import os
import sys
import threading
import time
from contextlib import suppress

import psutil
from distributed import Worker


def _exit_with_parent(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    os._exit(0)  # a run folder is consistent wherever its writer stops


async def _serve(address: str) -> None:
    worker = Worker(
        address,
        nthreads=1,
        host="127.0.0.1",
        dashboard=False,
        dashboard_address="127.0.0.1:0",
        memory_limit=0,
        death_timeout=60,
        profile_cycle_interval="1h",
    )
    async with worker:
        await worker.finished()


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, args=[int(sys.argv[2])], daemon=True).start()
    asyncio.run(_serve(sys.argv[1]))
