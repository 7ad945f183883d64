"""Read a foreign model as a model of a table, which is named or else shown by its answers."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.interop import splits
from grokscope.interop.reading import Reading, read_as_table, read_own_table
from grokscope.interop.saved import read_model
from grokscope.tasks.base import ForeignModel, Match
from grokscope.tasks.table.build import from_values
from grokscope.tasks.table.formula.expression import INPUT_NAMES
from grokscope.tasks.table.formula.read import read_formula
from grokscope.tasks.table.table import Table

if TYPE_CHECKING:
    from grokscope.tasks.table.task import TableTask

_NEARLY = 0.9  # the share of a formula's values that the model must give, to be taken for it


def match_named(foreign: ForeignModel, task: "TableTask") -> Match:
    mask = None
    if foreign.train_split is not None:
        with suppress(GrokscopeError):  # it may be in the model's tokens, which are not known yet
            mask = splits.train_mask(foreign.train_split, task.values.shape)
    model = _opened(foreign.model)
    reading = read_as_table(model, foreign.hints, task.values, mask)
    return _match(foreign._replace(model=model), task, reading, [])


def match_unnamed(foreign: ForeignModel, as_task: Callable[[Table], "TableTask"]) -> Match | None:
    """Return None unless the model's answers are a familiar formula or have a structure."""
    if foreign.hints.get("as_is"):
        return None
    model = _opened(foreign.model)
    reading, answers = read_own_table(model, foreign.hints)
    if table := _familiar_formula(answers, reading.network.classes):
        note = f"No task was named. It is taken to be {table.name}, which its answers fit."
    else:
        table = from_values(answers, value_labels=[*map(str, range(reading.network.classes))])
        # An untrained network may give so few answers that they have a structure by chance.
        if len(np.unique(answers)) < 3 or table.structure.kind == "none":
            return None
        note = (
            "No task was named, so the table is the model's own answers. Its accuracy of 100% "
            "says nothing about the data that it was trained on."
        )
    return _match(foreign._replace(model=model), as_task(table), reading, [note])


def _opened(model: Any) -> Any:
    return read_model(model) if isinstance(model, Path) else model


def _familiar_formula(answers: np.ndarray, n: int) -> Table | None:
    if n < 3 or answers.ndim < 2 or set(answers.shape) != {n}:
        return None
    for operator in "*+-/":
        table = read_formula(f"{operator.join(INPUT_NAMES[: answers.ndim])} mod {n}")
        defined = table.values >= 0
        if np.mean(table.values[defined] == answers[defined]) > _NEARLY:
            return table
    return None


def _match(foreign: ForeignModel, task: "TableTask", reading: Reading, notes: list[str]) -> Match:
    shape, mask = task.values.shape, None
    if foreign.train_split is not None:
        mask = splits.train_mask(foreign.train_split, shape, reading.tokens)
    elif key := splits.inside_file(foreign.model):
        with suppress(GrokscopeError):
            mask = splits.train_mask(foreign.model[key], shape, reading.tokens)
            notes = [*notes, f"Its train split is taken to be the file's {key}."]

    def read_checkpoint(checkpoint: Any) -> Any:
        return task.circuit(reading.read_checkpoint(checkpoint), mask, reading.no_proof)

    circuit = task.circuit(reading.network, mask, reading.no_proof)
    return Match(task, circuit, read_checkpoint, [*notes, *reading.notes])
