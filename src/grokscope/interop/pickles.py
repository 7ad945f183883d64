"""Pickles, of which only tensors, arrays and plain containers are built. The rest is skipped."""

import codecs
import collections
import io
import pickle
import re
import zipfile
from collections.abc import Callable
from functools import cache, partial
from typing import IO, Any, Self

import numpy as np
import torch


class ForeignObject(Exception):
    """The pickle asks for something that could run code. The message is its name."""


class SkippedObject:
    """Takes the place of an object of an unknown class, or of a call to an unknown function.

    Nothing is imported or run. It only keeps the object's attributes, which may be settings.
    """

    class_name = ""
    fields: dict[Any, Any]

    def __new__(cls, *_: object, **__: object) -> Self:
        skipped = super().__new__(cls)
        skipped.fields = {}
        return skipped

    def __call__(self, *_: object) -> Self:
        return self

    def __setstate__(self, state: Any) -> None:
        for part in state if isinstance(state, tuple) else [state]:  # with slots, there are two
            self.fields |= part if isinstance(part, dict) else {}

    def __setitem__(self, key: Any, value: Any) -> None:
        self.fields[key] = value

    def extend(self, _: object) -> None: ...


def load_torch(file: IO[bytes]) -> Any:
    """Read the zip file that `torch.save` writes: a pickle, and a file for each storage.

    PyTorch's own safe reader would refuse the whole file for one unknown object.
    """
    archive = zipfile.ZipFile(file)
    folder = archive.namelist()[0].partition("/")[0]
    if f"{folder}/constants.pkl" in archive.namelist():
        raise ForeignObject("a TorchScript program")

    if not any(member.CRC for member in archive.infolist()):  # saved without checksums
        for member in archive.infolist():
            del member.CRC

    @cache
    def storage(key: str, dtype: torch.dtype) -> torch.Tensor:
        content = bytearray(archive.read(f"{folder}/data/{key}"))
        return torch.frombuffer(content, dtype=dtype) if content else torch.empty(0, dtype=dtype)

    class WithStorages(_Unpickler):
        def persistent_load(self, pid: Any) -> torch.Tensor:
            _, dtype, key, *_ = pid
            return storage(key, dtype)

    return WithStorages(archive.open(f"{folder}/data.pkl")).load()


def load_plain(file: IO[bytes]) -> Any:
    """Read a file that `pickle.dump` wrote."""
    return _Unpickler(file).load()


def load_legacy(file: IO[bytes]) -> Any:
    """Read PyTorch's format before 1.6, which it still uses for a tensor inside a plain pickle.

    Its own safe reader has dropped it. There are three pickles of headers, one of the object, one
    of its storages' keys, and then each storage's length and bytes.
    """
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    storages: dict[str, torch.Tensor] = {}

    class WithStorages(_Unpickler):
        def persistent_load(self, pid: Any) -> torch.Tensor:
            _, dtype, key, _, count, view = pid
            if view is not None or not 0 <= count * dtype.itemsize <= size:
                raise ValueError("a storage does not fit in it")
            return storages.setdefault(key, torch.empty(count, dtype=dtype, device="cpu"))

    *_, value, keys = (WithStorages(file).load() for _ in range(5))
    for storage in map(storages.pop, keys):
        content = file.read(8 + storage.nbytes)[8:]
        if len(content) != storage.nbytes:
            raise EOFError("it ends within a tensor")
        storage.view(torch.uint8).numpy()[:] = np.frombuffer(content, np.uint8)
    if storages:
        raise EOFError("it lacks a tensor")
    return value


class PickledArray:
    """Stands in for an array, as NumPy's own unpickling would trust a forged dtype."""

    value: np.ndarray | SkippedObject

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran, data = state
        self.value = _from_buffer(data, dtype, shape, "F" if is_fortran else "C")


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = (">" if state[1] == ">" else "<") + self.code


class SkippedArray(SkippedObject):
    """Takes the place of an array of anything but numbers or text."""

    class_name = "a NumPy array of objects"


def _from_buffer(
    data: bytes, dtype: _Dtype, shape: Any, order: Any, *_: object
) -> np.ndarray | SkippedArray:
    if not re.fullmatch(r"[<>]?[biufcU][0-9]+", dtype.code):
        return SkippedArray()
    return np.frombuffer(data, dtype.code).reshape(shape, order=order).copy()


def _scalar(dtype: _Dtype, data: bytes) -> Any:
    found = _from_buffer(data, dtype, (), "C")
    return found.item() if isinstance(found, np.ndarray) else found


def _numpy_stand_ins(core: str) -> dict[str, Callable[..., Any]]:
    return {
        f"{core}.multiarray._reconstruct": lambda *_: PickledArray(),
        f"{core}.multiarray.scalar": _scalar,
        f"{core}.numeric._frombuffer": _from_buffer,
    }


def _rebuild_tensor(
    storage: torch.Tensor, offset: int, shape: Any, strides: Any, *_: object
) -> torch.Tensor:
    return storage.as_strided(shape, strides, offset)  # which checks the bounds


_NUMPY: dict[str, Callable[..., Any]] = {
    "numpy.ndarray": PickledArray,
    "numpy.dtype": _Dtype,
    **_numpy_stand_ins("numpy.core"),
    **_numpy_stand_ins("numpy._core"),
}

_STORAGES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
    "ComplexFloatStorage": torch.complex64,
    "ComplexDoubleStorage": torch.complex128,
}

_ALLOWED: dict[str, Callable[..., Any]] = {
    **_NUMPY,
    "collections.OrderedDict": collections.OrderedDict,
    "_codecs.encode": lambda text, _: codecs.latin_1_encode(text)[0],
    **dict.fromkeys(("builtins.bytes", "__builtin__.bytes"), lambda: b""),  # of an empty array
    "torch._utils._rebuild_tensor_v2": _rebuild_tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "collections.defaultdict": lambda *_: {},
    **dict.fromkeys(("builtins.set", "__builtin__.set"), lambda items=(): list(items)),
    "torch.storage._load_from_bytes": lambda data: load_legacy(io.BytesIO(data)),
    "torch.device": lambda *_: "a device",
    "torch.Size": tuple,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module in ("torch", "torch.cuda") and name in _STORAGES:
            return _STORAGES[name]
        if module == "torch" and isinstance(dtype := vars(torch).get(name), torch.dtype):
            return dtype
        if (allowed := _ALLOWED.get(f"{module}.{name}")) is None:
            if module.startswith("torch") and ("rebuild" in name or "Storage" in name):
                raise ForeignObject(f"{module}.{name}")  # skipping it would lose a tensor
            return type("Skipped", (SkippedObject,), {"class_name": f"{module}.{name}"})
        return partial(allowed)  # a pickle can set attributes on what it is given, so give a copy
