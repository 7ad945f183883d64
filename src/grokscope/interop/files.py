"""Checkpoint files. Their content decides their format, not their name."""

import io
import zipfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors.torch
from torch import Tensor

from grokscope.errors import GrokscopeError
from grokscope.interop.pickles import (
    ForeignObject,
    PickledArray,
    SkippedArray,
    SkippedObject,
    load_legacy,
    load_plain,
    load_torch,
)

_LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")  # torch.save before version 1.6

_RESAVE = """If you trust the file, save its weights again where its classes can be imported:
    x = torch.load("OLD", map_location="cpu", weights_only=False)  # or pickle.load
    torch.save(x.state_dict(), "weights.pt")  # or x["model"], if x is a dictionary"""


def read_file(path: Path) -> Any:
    """Return the content of a file, as tensors and arrays in plain containers."""
    try:
        with path.open("rb") as file:
            content = _with_plain_arrays(_read(file, path))
        has_arrays = any(isinstance(one, Tensor | np.ndarray) for one in _leaves(content))
        if (skipped := skipped_classes(content)) and not has_arrays:
            raise ForeignObject(skipped[0])
        return content
    except GrokscopeError:
        raise
    except ForeignObject as error:
        raise GrokscopeError(
            f"{path} holds {error}, which is not a tensor or a plain container. Loading that could "
            f"run code, so it is refused. {_RESAVE}"
        ) from None
    except Exception as error:  # each format's reader raises its own kinds
        if isinstance(error, OSError) and error.filename:
            raise GrokscopeError(f"Cannot read {path}: {error.strerror}.") from None
        cause = (str(error).splitlines() or [type(error).__name__])[0].partition(". ")[0][:120]
        raise GrokscopeError(
            f"{path} is truncated or damaged ({cause}). Copy or save it again."
        ) from None


def skipped_classes(content: Any) -> list[str]:
    """Name the classes of the objects in a file's content that were not built."""
    return sorted({one.class_name for one in _leaves(content) if isinstance(one, SkippedObject)})


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list):
        for one in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(one)
    else:
        yield value


def _read(file: IO[bytes], path: Path) -> Any:
    start = file.read(64)
    file.seek(0)
    if not start:
        raise GrokscopeError(f"{path} is empty. Copy or save it again.")
    if start.startswith(b"version https://git-lfs"):
        raise GrokscopeError(
            f"{path} is a Git LFS pointer, not the file itself. Fetch that with `git lfs pull`."
        )
    if start[8:9] == b"{" and not any(start[4:8]):
        return safetensors.torch.load(file.read())
    if start.startswith(b"PK"):
        is_numpy = all(name.endswith(".npy") for name in zipfile.ZipFile(file).namelist())
        file.seek(0)
        return _read_npz(file) if is_numpy else load_torch(file)
    if start.startswith(b"\x93NUMPY"):
        return _read_npy(file)
    if start.startswith(b"\x80"):
        return load_legacy(file) if _LEGACY_MAGIC in start else load_plain(file)
    is_page = start.lstrip().lower().startswith((b"<!doctype", b"<html"))
    raise GrokscopeError(
        f"{path} is {'a web page, ' * is_page}not a checkpoint. grokscope reads safetensors, .npz, "
        ".npy, PyTorch's .pt and .pth, and pickles of a state dict."
    )


def _read_npz(file: IO[bytes]) -> dict[str, Any]:
    archive = np.load(file, allow_pickle=False)
    return {name: _array_or_skipped(partial(archive.get, name)) for name in archive}


def _read_npy(file: IO[bytes]) -> Any:
    """Read one array, or a model as Equinox saves it: one array after another, without names."""
    size, arrays = file.seek(0, io.SEEK_END), list[Any]()
    file.seek(0)
    while file.tell() < size:
        arrays.append(_array_or_skipped(partial(np.load, file, allow_pickle=False)))
        if isinstance(arrays[-1], SkippedArray):  # its length is unknown
            raise ForeignObject(SkippedArray.class_name)
    return arrays[0] if len(arrays) == 1 else {f"array_{i}": one for i, one in enumerate(arrays)}


def _array_or_skipped(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except ValueError as error:
        if "allow_pickle" in str(error):
            return SkippedArray()
        raise


def _with_plain_arrays(value: Any) -> Any:
    if isinstance(value, PickledArray):
        return value.value
    if isinstance(value, Mapping):
        return {key: _with_plain_arrays(one) for key, one in value.items()}
    return [_with_plain_arrays(one) for one in value] if isinstance(value, list | tuple) else value
