"""A local worker: `python -m grokscope.sweeps.worker ADDRESS`.

Dask's own would import the user's script again, which needs a `__main__` guard, and could outlive a
killed sweep. This one ends when its standard input closes, as it does however the parent dies.
"""

import asyncio
import os
import sys
import threading

from distributed import Worker


def _die_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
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
    threading.Thread(target=_die_with_parent, daemon=True).start()
    asyncio.run(_serve(sys.argv[1]))
