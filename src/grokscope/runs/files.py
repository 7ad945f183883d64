"""Files that are either whole or absent, and that say so when they are damaged."""

import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import filelock
import numpy as np
import pandas as pd
import safetensors
import safetensors.numpy

from grokscope.errors import BusyError, GrokscopeError
from grokscope.groups.tables.export import defuse

PathLike: TypeAlias = str | os.PathLike[str]

PARTIAL = ".partial"
"""The suffix of a file that is still being written."""

_LOCK = ".lock"
_REMEDY = "Restore it from a copy, or train again in another folder with --out."


def as_path(path: PathLike) -> Path:
    return Path(path).expanduser()


def safe_name(name: str) -> str:
    """Replace the characters that a shell or a file system might not accept."""
    return re.sub(r"[^\w.^-]+", "_", name).strip("_.")


def spreadsheet(table: pd.DataFrame) -> str:
    """As CSV in which no text is a formula. An index is kept if it has a name."""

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


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    # safetensors would silently scramble an array that is not contiguous.
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    write(path, safetensors.numpy.save(arrays, {"crc32": _arrays_checksum(arrays)}))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with reading(path), safetensors.safe_open(path, "numpy") as file:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (no dict)
        if (file.metadata() or {}).get("crc32") != _arrays_checksum(arrays):
            raise ValueError("its checksum does not match")
    return arrays


def find_manifest(path: Path, format: str, version: int) -> dict[str, Any] | None:
    """None if its folder is new or empty. Refuses a folder that holds anything else."""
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
        raise GrokscopeError(f"{path} is missing. {_REMEDY}") from None
    except OSError as error:
        raise GrokscopeError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, TypeError, KeyError, safetensors.SafetensorError) as error:
        raise damaged(path, str(error).splitlines()[0]) from None


def damaged(path: Path, cause: str) -> GrokscopeError:
    return GrokscopeError(f"{path} is damaged ({cause}). {_REMEDY}")


def checksum(content: bytes | str) -> str:
    return f"{zlib.crc32(content.encode() if isinstance(content, str) else content):08x}"


def _arrays_checksum(arrays: Mapping[str, np.ndarray]) -> str:
    crc = 0
    for name in sorted(arrays):
        header = f"{name} {arrays[name].dtype} {arrays[name].shape}"
        crc = zlib.crc32(arrays[name].data, zlib.crc32(header.encode(), crc))
    return f"{crc:08x}"
