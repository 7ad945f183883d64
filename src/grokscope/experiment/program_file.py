"""`program.py`, which lies beside a model's page. It is written, and never run."""

import logging
from pathlib import Path
from typing import Any

from grokscope.analyses.programs.source import marked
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
                "Warning: %s is yours or was edited, so the program was not saved there.", path
            )
    elif source:
        files.write(path, source)
    else:
        with files.writing(path):
            path.unlink(missing_ok=True)


def _is_ours(path: Path) -> bool:
    try:
        text = path.read_text("utf-8") if path.is_file() else ""
    except (OSError, UnicodeDecodeError):
        return False
    return text == marked(text.partition("\n")[2])
