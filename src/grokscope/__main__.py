"""The `grokscope` program: the command line as a process of its own."""

import atexit
import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # see mallopt(3)


def run() -> None:
    if platform.libc_ver()[0] == "glibc":
        # Tensors of a few megabytes are then reused, and not fetched from the system every time.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 128 * 2**20)
    # Unloading PyTorch takes a quarter of a second and saves nothing, so a command that succeeded
    # ends the process once the other exit handlers have run. The first one registered runs last.
    atexit.register(end := lambda: os._exit(0))
    try:
        from grokscope.cli import main

        main()
    except BaseException:
        atexit.unregister(end)
        raise


if __name__ == "__main__":
    run()
