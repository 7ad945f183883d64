"""Named arrays in a safetensors file, with a checksum and a label."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from grokscope.runs import files

_KEY = "grokscope"  # one key holds everything, as safetensors writes several in a random order


class ArrayFile(NamedTuple):
    arrays: dict[str, np.ndarray]
    label: dict[str, Any]
    """What the writer said about them. Empty in format 1."""


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], **label: Any) -> None:
    # safetensors would silently scramble an array that is not contiguous.
    stored = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    if names := [name for name, array in stored.items() if np.iscomplexobj(array)]:
        label["complex"] = names
        stored |= {name: np.stack([stored[name].real, stored[name].imag], -1) for name in names}
    metadata = {_KEY: json.dumps(label | {"crc32": _checksum(stored, label)})}
    files.write(path, safetensors.numpy.save(stored, metadata))


def read_arrays(path: Path) -> ArrayFile:
    with files.reading(path):
        path.open("rb").close()  # safetensors reports any file that it cannot open as missing
        try:
            with safetensors.safe_open(path, "numpy") as file:
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                metadata = file.metadata() or {}
        except safetensors.SafetensorError as error:
            raise ValueError(error) from None
        label = dict(json.loads(metadata[_KEY]) if _KEY in metadata else metadata)
        if label.pop("crc32", None) != _checksum(arrays, label):
            raise ValueError("its checksum does not match")
    for name in label.pop("complex", []):
        arrays[name] = arrays[name].view(np.result_type(arrays[name], np.complex64))[..., 0]
    return ArrayFile(arrays, label)


def arrays_checksum(arrays: Mapping[str, np.ndarray]) -> str:
    return _checksum(arrays, {})


def _checksum(arrays: Mapping[str, np.ndarray], label: Mapping[str, Any]) -> str:
    crc = zlib.crc32(json.dumps(label).encode()) if label else 0
    for name in sorted(arrays):
        header = f"{name} {arrays[name].dtype} {arrays[name].shape}"
        crc = zlib.crc32(arrays[name].ravel().data, zlib.crc32(header.encode(), crc))
    return f"{crc:08x}"
