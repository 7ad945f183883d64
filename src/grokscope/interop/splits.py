"""A user's training pairs, in any of the usual forms."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool

from grokscope.errors import GrokscopeError
from grokscope.interop.files import read_file
from grokscope.interop.prompts import Tokens
from grokscope.interop.state_dicts import as_tensor, is_array
from grokscope.runs.files import as_path
from grokscope.tables.files.formats import decode_text

_FORMS = "Give an n x n mask, rows of (a, b), indices a n + b, or (inputs, labels)."
_INSIDE_FILE = ("train_indices", "train_mask", "train_pairs")


def train_mask(
    split: Any, sizes: int | Sequence[int], tokens: Tokens | None = None
) -> Bool[np.ndarray, "*sizes"]:
    """Return which inputs were trained on. One size stands for two inputs of that size.

    If the model's `tokens` are given, rows may also be those, with their offsets and `=`.
    """
    sizes = (sizes, sizes) if isinstance(sizes, int) else tuple(sizes)
    values, total = _as_array(split), math.prod(sizes)
    is_mask = values.dtype == bool or (min(sizes) > 3 and np.isin(values, (0, 1)).all())
    if is_mask and values.size == total and values.any():
        return values.reshape(sizes).astype(bool)
    mask = np.zeros(sizes, bool)
    is_flat = values.shape[1:] in ((), (1,))
    columns = None if values.dtype == bool else _columns(values, sizes, tokens, is_flat=is_flat)
    if columns is None:
        raise GrokscopeError(
            f"A train split of shape {values.shape} does not fit inputs of sizes {sizes}. {_FORMS}"
        )
    for column, size in zip(columns, [total] if is_flat else sizes, strict=True):
        if strays := column[(column < 0) | (column >= size)].tolist():
            raise GrokscopeError(f"The train split holds {strays[0]}, outside 0 to {size - 1}.")
    mask[np.unravel_index(columns[0], sizes) if is_flat else tuple(columns)] = True
    return mask


def early(split: Any, sizes: Sequence[int]) -> np.ndarray | None:
    """Return the split, if there is one that can be read before the model's tokens are known."""
    with suppress(GrokscopeError):
        return None if split is None else train_mask(split, sizes)
    return None


def of_model(
    saved: Any, split: Any, sizes: Sequence[int], tokens: Tokens
) -> tuple[np.ndarray | None, list[str]]:
    """Return the user's split, or else the one in the model's file, with a note."""
    if split is not None:
        return train_mask(split, sizes, tokens), []
    for key in _INSIDE_FILE:
        if isinstance(saved, Mapping) and key in saved:
            with suppress(GrokscopeError):
                note = f"Its train split is taken to be the file's {key}."
                return train_mask(saved[key], sizes, tokens), [note]
    return None, []


def _as_array(split: Any) -> np.ndarray:
    if isinstance(split, str | os.PathLike):
        split = _read(as_path(split))
    split = getattr(split, "tensors", split)  # a TensorDataset
    if isinstance(split, Mapping):
        named = sorted(key for key in split if re.search("train|inputs|^[xX]$", str(key)))
        kept = [key for key in named if not re.search(r"label|target|loss|(\b|_)[yY](\b|_)", key)]
        if len(kept := kept or list(split)) == 1:
            split = split[kept[0]]
    if isinstance(split, list | tuple) and len(split) == 2 and _are_examples(*split):
        split = split[0]
    try:
        values = as_tensor(split).numpy() if is_array(split) else np.array([*split])
    except (TypeError, ValueError):
        raise GrokscopeError(f"Cannot read the train split. {_FORMS}") from None
    is_finite = values.dtype.kind in "biuf" and np.isfinite(values).all()
    if not is_finite or not values.size or (values != values // 1).any():
        raise GrokscopeError(f"The train split must hold whole numbers, and some. {_FORMS}")
    return values


def _are_examples(inputs: Any, labels: Any) -> bool:
    """Whether these are rows of inputs and a label for each, and not two rows of a split."""
    with suppress(TypeError, ValueError):
        return np.ndim(inputs) == 2 and np.ndim(labels) > 0 and len(inputs) == len(labels)
    return False


def _columns(
    values: np.ndarray, sizes: tuple[int, ...], tokens: Tokens | None, *, is_flat: bool
) -> list[np.ndarray] | None:
    """Return each input's values. A column that never changes is a token such as `op` or `=`."""
    if values.ndim > 2 or values[0].size > 2 * len(sizes) + 3:
        return None
    columns = list(values.reshape(len(values), -1).astype(np.int64).T)
    varying = [column for column in columns if (column != column[0]).any()]
    if is_flat or len(columns) < len(sizes):
        return columns if is_flat else None
    if len(varying) > len(sizes) + 1:  # one more is the answer
        return None
    inputs = (varying if len(varying) >= len(sizes) else columns)[: len(sizes)]
    offsets = tokens.offsets if tokens else (0,) * len(sizes)
    shifted = [column - start for column, start in zip(inputs, offsets, strict=True)]
    return shifted if min(column.min() for column in shifted) >= 0 else inputs


def _read(path: Path) -> Any:
    if path.suffix.lower() not in (".csv", ".tsv", ".txt", ".json") or not path.is_file():
        return read_file(path)
    try:
        text = decode_text(path.read_bytes(), path.name)
    except OSError as error:
        raise GrokscopeError(f"Cannot read {path}: {error.strerror}.") from None
    is_json = text.lstrip().startswith("[")
    lines = re.findall(r"\[([^][]*)\]", text) if is_json else text.splitlines()
    rows: list[list[float]] = []
    header: list[str] = []
    for number, line in enumerate(lines, 1):
        cells = re.findall(r"""[^\s,;"'()]+""", line.lower())
        try:
            row = [float({"true": 1, "false": 0}.get(cell, cell)) for cell in cells]
        except ValueError:
            if not rows and 2 * sum(map(str.isdecimal, cells)) < len(cells):
                header = cells  # or a title
                continue
            row = [np.nan]
        if row and (np.isnan(row).any() or len(row) != len(rows[0] if rows else row)):
            raise GrokscopeError(f"In {path.name}, row {number} is unlike the others. {_FORMS}")
        if row:
            rows.append(row)
    if rows and {"a", "b"} <= set(header) and len(header) <= 4:
        if len(rows[0]) < len(header):
            raise GrokscopeError(f"{path.name} has fewer columns than its header. {_FORMS}")
        first = len(rows[0]) - len(header)  # an index may have no name
        return [[row[first + header.index(name)] for name in "ab"] for row in rows]
    return rows[0] if len(rows) == 1 and len(rows[0]) > 3 else rows
