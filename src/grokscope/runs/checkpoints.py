"""A checkpoint as the named arrays of its file, and back."""

from collections.abc import Mapping, Sequence

import numpy as np

from grokscope.runs.records import HISTORY_COLUMNS, PLATEAU, Checkpoint, Metrics

_MOMENTS = ("adam_mean.", "adam_square.")
_EXTRA = "extra."
_ESCAPE = "/"  # precedes a parameter whose own name would mean something else


def pack(checkpoint: Checkpoint) -> dict[str, np.ndarray]:
    arrays = {_EXTRA + name: array for name, array in checkpoint.extra.items()}
    for name, stack in checkpoint.state.items():
        if name == PLATEAU:
            arrays[name] = stack
            continue
        is_taken = name in ("history", "__metadata__")
        escape = _ESCAPE if is_taken or name.startswith((*_MOMENTS, _EXTRA, _ESCAPE)) else ""
        arrays[escape + name] = stack[0]
        if len(stack) > 1:
            arrays |= zip((prefix + name for prefix in _MOMENTS), stack[1:], strict=True)
    return arrays | {"history": checkpoint.history_table.to_numpy(float)}


def unpack(step: int, arrays: Mapping[str, np.ndarray], columns: Sequence[str]) -> Checkpoint:
    """Rebuild a checkpoint. `columns` names the history's extra columns."""
    state, extra = {}, {}
    for key, array in arrays.items():
        if key == PLATEAU:
            state[key] = array
        elif key.startswith(_EXTRA):
            extra[key.removeprefix(_EXTRA)] = array
        elif key != "history" and not key.startswith(_MOMENTS):
            name = key.removeprefix(_ESCAPE)
            moments = [arrays[prefix + name] for prefix in _MOMENTS if prefix + name in arrays]
            state[name] = np.stack([array, *moments])
    history = tuple(_metrics(row, columns) for row in arrays["history"].tolist())
    return Checkpoint(step, state, history, extra)


def _metrics(row: Sequence[float], columns: Sequence[str]) -> Metrics:
    extra = dict(zip(columns, row[len(HISTORY_COLUMNS) :], strict=True))
    return Metrics(int(row[0]), row[1], row[2], row[3], row[4], extra)
