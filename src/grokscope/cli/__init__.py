"""The command line: parse, call, print."""

import json
import sys
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import CycloptsError
from pydantic import ValidationError

from grokscope.cli import task as task  # importing it adds its command
from grokscope.cli.commands import app
from grokscope.cli.output import console
from grokscope.errors import DivergenceError, GrokscopeError
from grokscope.spec import describe_errors


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 2 after a user's mistake, 1 after divergence and 130 after Ctrl-C."""
    arguments = sys.argv[1:] if arguments is None else arguments

    def fail(status: int, message: str) -> NoReturn:
        console(stderr=True).print(message if status == 130 else f"Error: {message}")
        if "--json" in arguments:
            print(json.dumps({"error": message}))
        sys.exit(status)

    try:
        app(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        if isinstance(error.__cause__, ValidationError) and error.argument:
            fail(2, describe_errors(error.__cause__, error.argument.name))
        fail(2, f"{error} See --help.")
    except GrokscopeError as error:
        fail(1 if isinstance(error, DivergenceError) else 2, str(error))
    except KeyboardInterrupt:
        fail(130, "Interrupted. Repeat the command to carry on from the last checkpoint.")
