"""Pickles, read with nothing but tensors, arrays and plain containers allowed."""

import codecs
import collections
import io
import pickle
import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import numpy as np
import torch


class ForeignObject(Exception):
    """The pickle asks for something that could run code. The message is its name."""


def load_torch(file: IO[bytes]) -> Any:
    """What `torch.save` wrote."""
    allowed: list[Any] = [(stand_in, name) for name, stand_in in _NUMPY.items()]
    try:
        with torch.serialization.safe_globals(allowed), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about protocols and TorchScript, which fail anyway
            return torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        if found := re.search(r"GLOBAL (\S+)", str(error)):
            raise ForeignObject(found[1]) from None
        raise ValueError("PyTorch's safe reader does not accept it") from None
    except RuntimeError as error:
        if "TorchScript" in str(error):
            raise ForeignObject("a TorchScript program") from None
        raise


def load_plain(file: IO[bytes]) -> Any:
    """What `pickle.dump` wrote."""
    return _Unpickler(file).load()


class PickledArray:
    """Stands in for an array, as NumPy's own unpickling would trust a forged dtype."""

    value: np.ndarray

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran, data = state
        self.value = _from_buffer(data, dtype, shape, "F" if is_fortran else "C")


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biufU][0-9]+", code):
            raise ForeignObject("a NumPy array of objects")
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = (">" if state[1] == ">" else "<") + self.code


def _from_buffer(data: bytes, dtype: _Dtype, shape: Any, order: Any, *_: object) -> np.ndarray:
    if np.dtype(dtype.code).kind not in "biufU":
        raise ForeignObject("a NumPy array of objects")
    return np.frombuffer(data, dtype.code).reshape(shape, order=order).copy()


def _numpy_stand_ins(core: str) -> dict[str, Callable[..., Any]]:
    # PyTorch keeps one name for each object, so each spelling needs functions of its own.
    return {
        f"{core}.multiarray._reconstruct": lambda *_: PickledArray(),
        f"{core}.multiarray.scalar": lambda dtype, data: _from_buffer(data, dtype, (), "C").item(),
        f"{core}.numeric._frombuffer": lambda *arguments: _from_buffer(*arguments),
    }


def _rebuild_tensor(
    storage: Any, offset: int, shape: Any, strides: Any, *_: object
) -> torch.Tensor:
    flat = torch.empty(0, dtype=storage.dtype, device="cpu").set_(storage._untyped_storage)
    return flat.as_strided(shape, strides, offset)  # which checks the bounds


_NUMPY: dict[str, Callable[..., Any]] = {
    "numpy.ndarray": PickledArray,
    "numpy.dtype": _Dtype,
    **_numpy_stand_ins("numpy.core"),
    **_numpy_stand_ins("numpy._core"),
}

_ALLOWED: dict[str, Callable[..., Any]] = {
    **_NUMPY,
    "collections.OrderedDict": collections.OrderedDict,
    "_codecs.encode": lambda text, _: codecs.latin_1_encode(text)[0],
    "torch._utils._rebuild_tensor_v2": _rebuild_tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch.storage._load_from_bytes": lambda data: load_torch(io.BytesIO(data)),
    "torch.device": lambda *_: "a device",
    "torch.Size": tuple,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and isinstance(dtype := vars(torch).get(name), torch.dtype):
            return dtype
        if (allowed := _ALLOWED.get(f"{module}.{name}")) is None:
            raise ForeignObject(f"{module}.{name}")
        return partial(allowed)  # a pickle can set attributes on what it is given, so give a copy
