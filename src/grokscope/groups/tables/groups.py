"""Reading a group's table, and explaining why a table is not one."""

from typing import Any

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.axioms import NotAGroupError, check_group
from grokscope.groups.cayley import Cayley
from grokscope.groups.tables.formats import load
from grokscope.groups.tables.labelled import LabelledTable
from grokscope.groups.tables.layout import NoTable
from grokscope.groups.tables.operations import read_any_table, read_whole_group
from grokscope.groups.tables.readings import file_and_layout


def read_group(source: Any, *, ignore_split: bool = True) -> Cayley:
    """Read a group from a path, pasted text or a Python object.

    Raises `NotAGroupError` for any other table that `read_operation` accepts, and for one with a
    split that must not be lost.
    """
    source, layout = file_and_layout(source)
    content, what = load(source)
    failure = GrokscopeError(f"{what} is not a group: its rows, columns and values differ.")
    try:
        if layout is None:
            return read_whole_group(content, what)
    except GrokscopeError as error:
        failure = error
    # The square reader ignores empty cells and assumes a group, so its diagnosis may be wrong.
    try:
        table = read_any_table(content, what, layout)
    except GrokscopeError as error:
        raise (failure if isinstance(error, NoTable) and not layout else error) from None
    if table.train_mask is not None and not ignore_split:
        raise NotAGroupError(f"{what} is a table with a split of its own.")
    if problem := _shape_problem(table):
        raise NotAGroupError.because(f"{what} is not a group: {problem}.")
    if {*table.input_labels} == {table.value_labels}:
        check_group(table.values, table.value_labels, what)
        return Cayley(table.values, table.value_labels)
    raise failure if isinstance(failure, NotAGroupError) else NotAGroupError.because(str(failure))


def _shape_problem(table: LabelledTable) -> str | None:
    shape = table.values.shape
    if len(shape) != 2:
        return f"it has the shape {shape}, and a group's table is n x n"
    if shape[0] != shape[1]:
        return f"it has {shape[0]} rows and {shape[1]} columns"
    if empty := int(np.sum(table.values < 0)):
        a, b = np.unravel_index(table.values.argmin(), shape)
        cell = f"row {table.input_labels[0][a]} and column {table.input_labels[1][b]}"
        return f"the cell in {cell} is empty" + (
            f", as are {empty - 1:,} more" if empty > 1 else ""
        )
    return None
