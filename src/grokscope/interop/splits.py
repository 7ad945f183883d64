"""A user's training pairs, in any of the usual forms."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool

from grokscope.errors import GrokscopeError
from grokscope.groups.tables.formats import decode_text
from grokscope.interop.files import read_file
from grokscope.interop.state_dicts import as_tensor, is_array

_FORMS = "Give an n x n mask, rows of (a, b), or indices a n + b."


def train_mask(split: Any, order: int) -> Bool[np.ndarray, "n n"]:
    if isinstance(split, str | os.PathLike):
        split = _read(Path(split).expanduser())
    if isinstance(split, Mapping) and len(split) == 1:
        (split,) = split.values()
    try:
        values = as_tensor(split).numpy() if is_array(split) else np.array([*split])
    except (TypeError, ValueError):
        raise GrokscopeError(f"Cannot read the train split. {_FORMS}") from None
    if values.dtype.kind not in "biuf" or not values.size or (values != values // 1).any():
        raise GrokscopeError(f"The train split must hold whole numbers, and some. {_FORMS}")

    is_mask = values.dtype == bool or (order > 3 and np.isin(values, (0, 1)).all())
    if is_mask and values.size == order**2 and values.any():
        return values.reshape(order, order).astype(bool)
    if values.dtype == bool or values.ndim > 2 or values.shape[1:] not in ((), (1,), (2,), (3,)):
        raise GrokscopeError(
            f"A train split of shape {values.shape} does not fit {order} elements. {_FORMS}"
        )
    columns = values.reshape(len(values), -1)[:, :2].astype(np.int64).T  # a third is "=" or ab
    mask = np.zeros((order, order) if len(columns) == 2 else order**2, bool)
    if strays := columns[(columns < 0) | (columns >= len(mask))].tolist():
        raise GrokscopeError(f"The train split holds {strays[0]}, outside 0 to {len(mask) - 1}.")
    mask[tuple(columns)] = True
    return mask.reshape(order, order)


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
        rows += [row] * bool(row)
    if rows and {"a", "b"} <= set(header) and len(header) <= 4:
        if len(rows[0]) < len(header):
            raise GrokscopeError(f"{path.name} has fewer columns than its header. {_FORMS}")
        first = len(rows[0]) - len(header)  # an index may have no name
        return [[row[first + header.index(name)] for name in "ab"] for row in rows]
    return rows[0] if len(rows) == 1 and len(rows[0]) > 3 else rows
