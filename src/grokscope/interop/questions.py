"""Asking the user, where a model can be read in several ways."""

import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from grokscope.errors import GrokscopeError
from grokscope.spec import Options


class Question(GrokscopeError):
    """Only the user can say what is right, so no other kind of task should be tried instead."""


class Option(NamedTuple):
    hints: Options
    """The hints that choose it."""
    result: str
    """What the model then does."""


def choose_among(details: Sequence[Sequence[Option]]) -> str:
    """Return the request to choose one option for each of some details."""
    blocks = [
        "\n".join(f"    {flags(one.hints)}: {one.result}" for one in each) for each in details
    ]
    keywords = ", ".join(f"{name}={value!r}" for name, value in details[0][0].hints.items())
    return (
        "Several readings fit, and their results differ. The one that scores best need not be the "
        f"true one. Give the flag that matches its code{', from each list' * (len(blocks) > 1)}:\n"
        + "\n\n".join(blocks)
        + f"\nIn Python, a flag is a keyword, as in {keywords}."
    )


def flags(hints: Options) -> str:
    return " ".join(_flag(name.replace("_", "-"), value) for name, value in hints.items())


def _flag(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name} {shlex.quote(str(value))}"
