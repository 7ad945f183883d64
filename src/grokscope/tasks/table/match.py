"""Read a foreign model as a model of a table, which is named or else shown by its answers."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from grokscope.interop import splits
from grokscope.interop.layout import Candidate
from grokscope.interop.operations import (
    INFERRED,
    MOST_LISTED,
    Operation,
    answers,
    is_beyond_luck,
    recognise,
)
from grokscope.interop.prompts import Shape
from grokscope.interop.reading import TOKEN_HINTS, Reader
from grokscope.interop.saved import read_model
from grokscope.interop.search import table_error, task_error
from grokscope.tasks.base import ForeignModel, Match
from grokscope.tasks.table.build import from_values
from grokscope.tasks.table.formula.read import read_formula
from grokscope.tasks.table.table import Table

if TYPE_CHECKING:
    from grokscope.tasks.table.task import TableTask

_FAR = 0.05  # the error, as the search measures it, above which another task may fit better
_LEAST_ORDER = 4  # of a group in a model's own answers, for it to be no accident


def match_named(foreign: ForeignModel, task: "TableTask") -> Match:
    foreign, values = _opened(foreign), task.values
    reader, shape = Reader(foreign.model, foreign.hints), Shape(values.shape, task.classes)
    mask, is_as_is = splits.early(foreign.train_split, shape.sizes), foreign.hints.get("as_is")
    candidate = reader.likeliest(shape) if is_as_is else None
    if not (candidate := candidate or reader.search(task_error([values], mask), shape)):
        raise reader.failure(
            f"The model has no room for inputs of sizes {shape.sizes} and {shape.classes} classes. "
            f"Name another task, or correct its {TOKEN_HINTS}."
        )
    network, instead = candidate.build(), None
    if not is_as_is and table_error(lambda _: [values])(network) > _FAR:
        instead = recognise(network)
    if instead and np.array_equal(instead.table[values >= 0], values[values >= 0]):
        instead = None
    return _match(foreign, task, reader, candidate, instead)


def match_unnamed(foreign: ForeignModel, as_task: Callable[[Table], "TableTask"]) -> Match | None:
    """Find the task that the model's answers show. Weights alone must show a familiar one."""
    if foreign.hints.get("as_is"):
        return None
    foreign = _opened(foreign)
    reader = Reader(foreign.model, foreign.hints)
    candidate, likeliest = reader.search(task_error()), reader.likeliest()
    table = candidate and _familiar_table(candidate)
    if not table and likeliest and not likeliest.layout.is_guess:
        candidate, table = likeliest, _own_table(likeliest)
    if not (candidate and table and is_beyond_luck(table.values)):
        raise reader.failure(
            "No task was recognised: its answers are neither a group's table nor a familiar "
            "formula, or too few to tell from luck. If it is a model of a table, name its group or "
            f"task. {likeliest.description if likeliest else ''}"
        )
    return _match(foreign, as_task(table), reader, candidate)._replace(remark=INFERRED)


def _opened(foreign: ForeignModel) -> ForeignModel:
    is_path = isinstance(foreign.model, Path)
    return foreign._replace(model=read_model(foreign.model)) if is_path else foreign


def _familiar_table(candidate: Candidate) -> Table | None:
    if not (operation := recognise(candidate.build())):
        return None
    if not operation.formula:
        return _numbered(operation.table, len(operation.table))
    table = read_formula(operation.formula)
    return table if np.array_equal(table.values, operation.table) else None


def _own_table(candidate: Candidate) -> Table | None:
    """Return the model's own answers, if they hold exactly a group that chance would not give."""
    if math.prod((shape := candidate.tokens.shape).sizes) > MOST_LISTED:
        return None
    table = _numbered(answers(candidate.build()), shape.classes)
    group = table.structure.group
    return table if group and group.order >= _LEAST_ORDER else None


def _numbered(values: np.ndarray, classes: int) -> Table:
    return from_values(values, value_labels=[*map(str, range(classes))])


def _match(
    foreign: ForeignModel,
    task: "TableTask",
    reader: Reader,
    candidate: Candidate,
    instead: Operation | None = None,
) -> Match:
    sizes = task.values.shape
    mask, notes = splits.of_model(foreign.model, foreign.train_split, sizes, candidate.tokens)
    reading = reader.settle(candidate, task.values, mask, instead)

    def read_checkpoint(checkpoint: Any) -> Any:
        return task.circuit(reading.read_checkpoint(checkpoint), mask, reading.no_proof)

    return Match(
        task,
        task.circuit(reading.network, mask, reading.no_proof),
        read_checkpoint,
        [*notes, *reading.notes],
        instead and instead.remark,
        reading.true_accuracies,
    )
