"""The command line: parse, call, print."""

import atexit
import gc
import json
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import CycloptsError
from pydantic import ValidationError

from grokscope.cli import task as task  # importing it adds its command
from grokscope.cli.commands import app
from grokscope.cli.output import console
from grokscope.cli.waiting import showing_waits
from grokscope.errors import DivergenceError, GrokscopeError
from grokscope.spec import describe_errors


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Exit with 2 after a user's mistake, 1 on divergence and 130 on Ctrl-C."""
    if "torch" not in sys.modules:
        # By default PyTorch's threads spin for milliseconds, which is ruinous beside other work.
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
        os.environ.setdefault("KMP_BLOCKTIME", "0")
        # The libraries' half a million objects are no garbage, and searching them takes a second.
        gc.set_threshold(750_000)
        atexit.register(gc.freeze)
    try:
        try:
            _run(sys.argv[1:] if arguments is None else arguments)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`. Python would flush again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _run(arguments: Sequence[str]) -> None:
    def fail(status: int, message: str) -> NoReturn:
        console(stderr=True).print(message if status == 130 else f"Error: {message}")
        if "--json" in arguments:
            print(json.dumps({"error": message}))
        sys.exit(status)

    try:
        with showing_waits():
            app(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        if isinstance(error.__cause__, ValidationError) and error.argument:
            fail(2, describe_errors(error.__cause__, error.argument.name))
        fail(2, f"{error} See --help.")
    except GrokscopeError as error:
        fail(1 if isinstance(error, DivergenceError) else 2, str(error))
    except OSError as error:
        if error.filename is None:
            raise
        fail(2, f"Cannot use {error.filename}: {error.strerror}.")
    except KeyboardInterrupt:
        fail(130, "Interrupted. Repeat the command to carry on from the last checkpoint.")
