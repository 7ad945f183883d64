"""Atomic writes, and plain errors for files that cannot be written or read."""

import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import filelock
import pandas as pd

from grokscope.errors import BusyError, GrokscopeError
from grokscope.groups.tables.export import defuse

PathLike: TypeAlias = str | os.PathLike[str]

PARTIAL = ".partial"
"""The suffix of a file that is still being written."""

_LOCK = ".lock"
_REMEDY = "Restore it from a copy, or train again in another folder with --out."


class DamageError(GrokscopeError):
    """A stored file is missing or has changed."""


def as_path(path: PathLike) -> Path:
    return Path(path).expanduser()


def safe_name(name: str) -> str:
    """Replace the characters that a shell or a file system might not accept."""
    return re.sub(r"[^\w.^-]+", "_", name).strip("_.")


def spreadsheet(table: pd.DataFrame) -> str:
    """Return the table as CSV in which no text is a formula. A named index is kept."""

    def safe(cell: Any) -> Any:
        return defuse(cell) if isinstance(cell, str) else cell

    table = table.reset_index(drop=table.index.name is None).rename(columns=safe)
    return table.astype(object).map(safe).to_csv(index=False, lineterminator="\n")


def write(path: Path, content: bytes | str) -> None:
    """Replace a file atomically, also if the power fails."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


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
        names = sorted(one.name for one in found if one.name != _LOCK)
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
def locked(folder: Path) -> Iterator[None]:
    """Be the only writer. The operating system frees the lock if the process dies."""
    lock = filelock.FileLock(folder / _LOCK, blocking=False)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise BusyError(
                f"Another process is writing {folder}. Wait for it, or choose another folder with "
                "--out."
            ) from None
    try:
        for partial in *folder.glob(f".*{PARTIAL}"), *folder.glob(f"*/.*{PARTIAL}"):
            partial.unlink()
        yield
    finally:
        lock.release()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GrokscopeError(
            f"Cannot write {path}: {error.strerror or error}. What was saved before is intact. "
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
