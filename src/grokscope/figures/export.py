"""Charts as picture files."""

import base64
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from grokscope.errors import GrokscopeError
from grokscope.figures.plot import Spec

_FORMATS = ("pdf", "svg", "png", "json", "csv")
_CONVERTER = Path(__file__).with_name("converter.py")


def check_formats(given: str | Sequence[str]) -> list[str]:
    """Return the formats that a text such as `pdf,csv` or `.PNG` names."""
    text = given if isinstance(given, str) else ",".join(given)
    formats = [word.strip(". ").lower() for word in text.split(",")] if given else []
    if unknown := [one for one in formats if one not in _FORMATS]:
        raise GrokscopeError(
            f"A figure is saved as {', '.join(_FORMATS)}, and not as {unknown[0]!r}."
        )
    return formats


def draw(pictures: Sequence[tuple[Spec, str]]) -> list[bytes]:
    """Return each chart in its format.

    The converter's JavaScript engine ends its process without a word when it cannot reserve
    memory, so it gets a process of its own.
    """
    if not pictures:
        return []
    command = [sys.executable, "-P", str(_CONVERTER)]
    done = subprocess.run(command, input=json.dumps(pictures).encode(), capture_output=True)
    if done.returncode:
        lines = [line.strip("# ") for line in done.stderr.decode(errors="replace").splitlines()]
        said = next((line for line in lines if "Error" in line or "Fatal" in line), "no message")
        raise GrokscopeError(
            f"The pictures were not saved: the JavaScript engine that draws them stopped with "
            f"status {done.returncode} ({said[:200]}). It does so under a limit on address space, "
            "such as `ulimit -v`. Nothing else is affected. Save them from the menus of "
            "report.html, or on a machine without the limit."
        )
    return [base64.b64decode(line) for line in done.stdout.splitlines()]
