"""`program.py`, which lies beside a model's page. It is written, and never run."""

import logging
from pathlib import Path
from typing import Any

from grokscope.analyses.programs.source import MARK
from grokscope.runs import files

_LOG = logging.getLogger(__name__)


def program_source(analysis: Any) -> str | None:
    program = getattr(analysis, "program", None)
    return str(program.source) if program else None


def write_program(folder: Path, analysis: Any) -> None:
    """Save the program, or remove an earlier one. A file of the user's is left as it is."""
    path, source = folder / "program.py", program_source(analysis)
    if path.is_symlink() or (path.exists() and not _is_ours(path)):
        if source:
            _LOG.warning(
                "Warning: %s is not grokscope's, so the program was not saved there.", path
            )
    elif source:
        files.write(path, source)
    else:
        with files.writing(path):
            path.unlink(missing_ok=True)


def _is_ours(path: Path) -> bool:
    try:
        return path.is_file() and path.read_bytes().startswith(MARK.encode())
    except OSError:
        return False
