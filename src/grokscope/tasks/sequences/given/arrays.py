"""Examples that are given as two arrays, `tokens` and `targets`, or as a .npz file of them."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.tasks.sequences.examples import NOT_ASKED, SequenceExamples
from grokscope.tasks.sequences.given.stored import (
    MAX_CELLS,
    MAX_TOKENS,
    MAX_VOCABULARY,
    StoredExamples,
    check_cells,
)

_FORMAT = (
    "tokens[i, t] is the input, and targets[i, t] is the token to give at that position, or "
    f"{NOT_ASKED} where nothing is asked. For sets, targets[i, t, v] says whether v may come next."
)


def read_npz(path: Path) -> StoredExamples:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(one.file_size for one in archive.infolist()) > 20 * MAX_CELLS:
                raise GrokscopeError(f"{path.name} is past the limit of {MAX_CELLS:,} entries.")
        with np.load(path, allow_pickle=False) as file:
            if not {"tokens", "targets"} <= {*file}:
                raise GrokscopeError(
                    f"{path.name} needs the arrays tokens and targets, and it has "
                    f"{', '.join(file) or 'none'}. {_FORMAT}"
                )
            tokens, targets = file["tokens"], file["targets"]
    except GrokscopeError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy's header parser raise many kinds
        raise GrokscopeError(
            f"Cannot read {path.name} ({error}). Save two padded arrays of numbers with "
            "numpy.savez(path, tokens=..., targets=...)."
        ) from None
    return from_arrays(tokens, targets, path.name)


def from_arrays(tokens: Any, targets: Any, name: str) -> StoredExamples:
    """Check the arrays. Tokens keep their numbers, as someone's model may depend on them."""
    if _is_ragged(tokens) and _is_ragged(targets):
        for i, (one, other) in enumerate(zip(tokens, targets, strict=False)):
            if len(one) != len(other):
                raise GrokscopeError(
                    f"In {name}, tokens[{i}] has {len(one)} entries, and targets[{i}] has "
                    f"{len(other)}. {_FORMAT}"
                )
    tokens, targets = _array(tokens, "tokens", 0), _array(targets, "targets", NOT_ASKED)
    if tokens.ndim == 2 and targets.shape == tokens.shape[:1]:  # one answer, at the end
        targets = np.where(
            np.arange(1, tokens.shape[1] + 1) < tokens.shape[1], NOT_ASKED, targets[:, None]
        )
    if (
        tokens.ndim != 2
        or targets.shape[:2] != tokens.shape
        or targets.ndim > 3
        or not targets.size
    ):
        raise GrokscopeError(
            f"In {name}, tokens has the shape {tokens.shape}, and targets {targets.shape}. "
            f"{_FORMAT}"
        )
    if tokens.shape[1] > MAX_TOKENS:
        raise GrokscopeError(
            f"The examples of {name} have {tokens.shape[1]:,} tokens, and the limit is "
            f"{MAX_TOKENS:,}."
        )
    check_cells(targets.size, name)
    remedy = f"Tokens are whole numbers from 0 to {MAX_VOCABULARY - 1:,}"
    _refuse(~_are_tokens(tokens), tokens, f"In {name}, tokens", f"{remedy}. Pad with any of them.")
    if has_sets := targets.ndim == 3:
        is_good, remedy = np.isin(targets, (0, 1)), "In three dimensions, targets are true or false"
    else:
        is_good = _are_tokens(targets) | (targets == NOT_ASKED)
        remedy += f", and {NOT_ASKED} marks where nothing is asked"
    _refuse(~is_good, targets, f"In {name}, targets", f"{remedy}.")
    examples = SequenceExamples(
        tokens.astype(np.int16), targets.astype(bool if has_sets else np.int16)
    )
    for i in np.flatnonzero(~examples.is_asked.any(1))[:1]:
        raise GrokscopeError(f"In {name}, targets[{i}] asks for nothing. Remove that example.")
    size = max(int(tokens.max()) + 1, targets.shape[2] if has_sets else int(targets.max()) + 1)
    if size > MAX_VOCABULARY:
        raise GrokscopeError(f"{name} has {size:,} tokens, and the limit is {MAX_VOCABULARY:,}.")
    return StoredExamples(tuple(map(str, range(size))), examples)


def _is_ragged(given: Any) -> bool:
    return isinstance(given, list | tuple) and all(
        isinstance(row, list | tuple) or getattr(row, "ndim", 0) for row in given
    )


def _array(given: Any, name: str, padding: int) -> np.ndarray:
    """Convert an array, a tensor or lists, whose rows are padded if they differ in length."""
    try:
        if _is_ragged(given) and len({len(row) for row in given}) > 1:
            rows = [_array(row, name, padding) for row in given]
            shape = len(rows), max(map(len, rows)), *rows[0].shape[1:]
            array = np.full(shape, padding if len(shape) == 2 else 0, float)
            for padded, row in zip(array, rows, strict=True):
                padded[: len(row)] = row
        else:
            array = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    except (ValueError, TypeError):
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise GrokscopeError(f"{name} must be an array of whole numbers. {_FORMAT}")
    return array.astype(np.int64) if array.dtype.kind in "bu" and array.ndim < 3 else array


def _are_tokens(array: np.ndarray) -> np.ndarray:
    return np.asarray((array >= 0) & (array < MAX_VOCABULARY) & (array == np.round(array)))


def _refuse(is_bad: np.ndarray, array: np.ndarray, name: str, remedy: str) -> None:
    if is_bad.any():
        place = np.unravel_index(is_bad.argmax(), array.shape)
        raise GrokscopeError(f"{name}[{', '.join(map(str, place))}] is {array[place]:g}. {remedy}")
