"""Files that are either whole or absent, and that say so when they are damaged."""

import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from grokscope.errors import GrokscopeError

PARTIAL = ".partial"
"""The suffix of a file that is still being written."""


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
    write(path, safetensors.numpy.save(arrays, {"crc32": _checksum(arrays)}))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with reading(path), safetensors.safe_open(path, "numpy") as file:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (no dict)
        if (file.metadata() or {}).get("crc32") != _checksum(arrays):
            raise ValueError("its checksum does not match")
    return arrays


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
    remedy = "Restore it from a copy, or train again in another folder with --out."
    try:
        yield
    except FileNotFoundError:
        raise GrokscopeError(f"{path} is missing. {remedy}") from None
    except OSError as error:
        raise GrokscopeError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, TypeError, KeyError, safetensors.SafetensorError) as error:
        cause = str(error).splitlines()[0]
        raise GrokscopeError(f"{path} is damaged ({cause}). {remedy}") from None


def _checksum(arrays: Mapping[str, np.ndarray]) -> str:
    crc = 0
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].data, crc)
    return f"{crc:08x}"
