"""The `grokscope` program: the command line as a process of its own."""

import atexit
import os


def run() -> None:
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
