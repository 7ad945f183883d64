"""The one reader of tables, and the test of whether what it read is a group."""

from typing import Any

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.axioms import find_counterexample
from grokscope.tables.files.cells import Ambiguous
from grokscope.tables.files.formats import Content, load
from grokscope.tables.files.labelled import LabelledTable
from grokscope.tables.files.layout import NoTable
from grokscope.tables.files.operations import read_any_table
from grokscope.tables.files.readings import file_and_layout
from grokscope.tables.files.squares import read_square


def read_table(source: Any, *, labelled_arrays: bool = False) -> LabelledTable:
    """Read a function of one to four finite inputs. docs/groups.md has the formats and rules.

    Args:
        source: A path, pasted text, an array, nested lists or a DataFrame. It holds a table, which
            may be rectangular and have empty cells, or a list of examples, one a row.
        labelled_arrays: Whether an array of numbers may be a group's table with headers.
    """
    source, layout = file_and_layout(source)
    content, what = load(source)
    is_array = isinstance(content, np.ndarray)
    if layout or (is_array and not labelled_arrays):
        return read_any_table(content, what, layout)._replace(what=what)
    # A group's elements repeat in a way that shows its square in more layouts than other tables'.
    square = _group_square(content, what)
    if is_array and isinstance(square, LabelledTable):
        return square
    try:
        table = read_any_table(content, what, None)._replace(what=what)
    except GrokscopeError as error:
        if isinstance(square, GrokscopeError):
            got_further = isinstance(error, NoTable) and not isinstance(square, NoTable)
            raise (square if got_further else error) from None
        if isinstance(error, Ambiguous) and any(n > len(square.values) for n, _ in error.shapes):
            raise
        return square
    if isinstance(square, GrokscopeError):
        return table._replace(square_problem=str(square))
    if _is_part_of(table, len(square.values)):
        problem = f"{what} is not a group's table with its labels above it and on its left."
        return table._replace(square_problem=problem)
    return square


def why_no_group(table: LabelledTable) -> str | None:
    """Return a sentence on why a table is not a group's, or None if it is one."""
    if not (problem := _shape_problem(table)):
        if {*table.input_labels} == {table.value_labels}:
            problem = find_counterexample(table.values, table.value_labels)
        elif table.square_problem:  # it names the cell or label that is at fault
            return table.square_problem
        else:
            problem = "its rows, columns and values differ"
    return problem and f"{table.what} is not a group: {problem}."


def _group_square(content: Content, what: str) -> LabelledTable | GrokscopeError:
    """Return the group's table that the content holds, or why there is none."""
    try:
        square = read_square(content, what)
    except GrokscopeError as error:
        return error
    table = LabelledTable(square.table, (square.labels,) * 2, square.labels, what=what)
    return GrokscopeError(problem) if (problem := why_no_group(table)) else table


def _is_part_of(table: LabelledTable, order: int) -> bool:
    """Whether a square of this order took part of the table for titles or labels."""
    height, *width = table.values.shape
    is_turned = "right" in table.layout or "bottom" in table.layout
    is_as_wide = width in ([order], [order + 1])
    return is_as_wide and (height > order or (is_turned and width == [order] == [height]))


def _shape_problem(table: LabelledTable) -> str | None:
    shape = table.values.shape
    if len(shape) != 2:
        return f"it has the shape {shape}, and a group's table is n x n"
    if shape[0] != shape[1]:
        return f"it has {shape[0]} rows and {shape[1]} columns"
    if empty := int(np.sum(table.values < 0)):
        a, b = np.unravel_index(table.values.argmin(), shape)
        cell = f"row {table.input_labels[0][a]} and column {table.input_labels[1][b]}"
        more = f", as are {empty - 1:,} more" if empty > 1 else ""
        return f"the cell in {cell} is empty{more}"
    return None
