"""Atomic writes, and plain errors for files that cannot be written or read."""

import json
import os
import secrets
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from grokscope.errors import GrokscopeError
from grokscope.runs import locks
from grokscope.runs.names import safe_name as safe_name
from grokscope.tables.files.export import defuse

PathLike: TypeAlias = str | os.PathLike[str]

PARTIAL = ".partial"
"""The suffix of a file that is still being written."""

# Our locks, and what macOS and Windows leave in a folder that is opened.
_NOT_CONTENT = (locks.LOCK, locks.LEASE, ".DS_Store", "._", "Thumbs.db", "desktop.ini")
_RETRY_SECONDS = (0.01, 0.1, 0.5, 1.5)
_REMEDY = "Restore it from a copy, or train again in another folder with --out."


class DamageError(GrokscopeError):
    """A stored file is missing or has changed."""


def as_path(given: PathLike) -> Path:
    """Expand `~`, and refuse a path that the system cannot even look at. It need not exist."""
    path = os.path.expanduser(given)  # noqa: PTH111 (Path raises for an unknown user)
    try:
        os.stat(os.path.join(path, os.curdir))  # noqa: PTH116, PTH118 (Path would drop the dot)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        raise GrokscopeError(f"Cannot use {path}: {error.strerror}. Name another path.") from None
    return Path(path)


def spreadsheet(table: pd.DataFrame) -> str:
    """Return the table as CSV in which no text is a formula. A named index is kept."""

    def safe(cell: Any) -> Any:
        return defuse(cell) if isinstance(cell, str) else cell

    table = table.reset_index(drop=table.index.name is None).rename(columns=safe)
    return table.astype(object).map(safe).to_csv(index=False, lineterminator="\n")


def write(path: Path, content: bytes | str) -> None:
    """Replace a file atomically, also if the power fails."""
    with writing(path):
        partial = path.parent / f".{path.name}.{secrets.token_hex(3)}{PARTIAL}"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            _when_closed(lambda: partial.replace(path))
        finally:
            partial.unlink(missing_ok=True)


def remove(path: Path) -> None:
    with writing(path):
        _when_closed(lambda: path.unlink(missing_ok=True))


def _when_closed(change: Callable[[], object]) -> None:
    """Windows refuses to replace or delete a file while a reader or a virus scanner has it open."""
    for seconds in _RETRY_SECONDS if sys.platform == "win32" else ():
        with suppress(PermissionError):
            change()
            return
        time.sleep(seconds)
    change()


def find_manifest(path: Path, format: str, version: int) -> dict[str, Any] | None:
    """Return its fields, or None if its folder is new or empty. Refuse any other folder."""
    folder, kind = path.parent, path.stem
    with reading(folder):
        if not folder.exists():
            return None
        if not folder.is_dir():
            raise GrokscopeError(f"{folder} is a file, not a {kind} folder. Name a folder.")
        # A process that died before it had written anything leaves no more than these.
        found = (one for one in folder.iterdir() if not one.match(f".{path.name}.*{PARTIAL}"))
        names = sorted(one.name for one in found if not one.name.startswith(_NOT_CONTENT))
    if not names:
        return None
    if path.name in names:
        with reading(path):
            fields = json.loads(path.read_bytes())
            if isinstance(fields, dict) and fields.get("format") == format:
                if fields["format_version"] > version:
                    raise GrokscopeError(
                        f"{folder} has format version {fields['format_version']}, and this "
                        f"grokscope reads up to {version}. Upgrade grokscope."
                    )
                return fields
    raise GrokscopeError(
        f"{folder} is not a grokscope {kind}: it holds other things, such as {names[0]!r}. "
        f"Name a {kind} folder, or a new or empty one to train in."
    )


@contextmanager
def locked(folder: Path) -> Iterator[Callable[[], None]]:
    """Be the only writer, as in `locks.hold`, and clear away what a dead one left unfinished."""
    with ExitStack() as stack:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            check = stack.enter_context(locks.hold(folder))
        for partial in *folder.glob(f".*{PARTIAL}"), *folder.glob(f"*/.*{PARTIAL}"):
            remove(partial)
        yield check


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        if isinstance(error, FileExistsError | NotADirectoryError):
            cause = "a file is in the place of a folder"
        elif isinstance(error, PermissionError) and sys.platform == "win32":
            cause = "it is read-only, or open in another program"
        raise GrokscopeError(
            f"Cannot write {path}: {cause}. What was saved before is intact. "
            "Put that right and repeat the command, or choose another folder with --out."
        ) from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise DamageError(f"{path} is missing. {_REMEDY}") from None
    except OSError as error:
        raise GrokscopeError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise DamageError(f"{path} is damaged ({cause}). {_REMEDY}") from None


def checksum(content: bytes | str) -> str:
    return f"{zlib.crc32(content.encode() if isinstance(content, str) else content):08x}"
