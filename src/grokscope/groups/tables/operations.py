"""Reading any operation with finite inputs: a table of any shape, or a list of examples."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.axioms import check_group
from grokscope.groups.tables.cells import Grid, Layout, check_cells, counts_up, is_number
from grokscope.groups.tables.entries import check_distinct
from grokscope.groups.tables.examples import find_examples, from_examples
from grokscope.groups.tables.formats import Content, Workbook, load
from grokscope.groups.tables.headers import find_headers, is_corner, strip_notes, usual_width
from grokscope.groups.tables.labelled import (
    LabelledTable,
    assemble,
    check_no_typo,
    from_array,
    means_empty,
    number_cells,
)
from grokscope.groups.tables.layout import NoTable
from grokscope.groups.tables.squares import read_square
from grokscope.groups.tables.structured import Headed
from grokscope.groups.tables.text import Text

# Examples as Python prints them: a list of tuples, or one tuple on each line.
_TUPLES = r"\[(\s*\([^()]*\),?)++\s*\]|(\([^()\n]*\),? *(\n\s*|$))++"


def read_operation(source: Any) -> LabelledTable:
    """Read a function of one to four finite inputs. docs/groups.md has the formats and rules.

    Args:
        source: A path, pasted text, an array, nested lists or a DataFrame. It holds a table, which
            may be rectangular and have empty cells, or a list of examples, one a row.
    """
    content, what = load(source)
    # Knowing that a table is a group settles layouts that are otherwise ambiguous.
    if not isinstance(content, np.ndarray):
        with suppress(GrokscopeError):
            group = read_square(content, what)
            check_group(group.table, group.labels, what)
            found = _taller_table(content, what, group.order)
            return found or assemble(group.table, [group.labels] * 2, group.labels, what)
    return read_any_table(content, what)


def _taller_table(content: Content, what: str, order: int) -> LabelledTable | None:
    """Return the whole table, if reading it as a group took some of its rows for notes."""
    with suppress(GrokscopeError):
        table = read_any_table(content, what)
        if table.values.shape[1:] == (order,) and len(table.values) > order:
            return table
    return None


def read_any_table(content: Content, what: str) -> LabelledTable:
    """Read loaded content without assuming that it is a group."""
    match content:
        case Grid():
            return _read_grid(content, what)
        case Headed():
            return _read_headed(content, what)
        case Text():
            return _read_grid(_most_regular(content), what)
        case Workbook():
            return _read_workbook(content, what)
    return from_array(content, what)


def _read_grid(grid: Grid, what: str) -> LabelledTable:
    grid = strip_notes(grid, what)
    if (examples := find_examples(grid, what)) is not None:
        return from_examples(examples, what)
    return _read_layout(find_headers(grid, what), what)


def _read_layout(layout: Layout, what: str) -> LabelledTable:
    body, columns, rows = layout
    shape = len(body), len(body[0].cells)
    check_cells(shape, what)
    check_distinct(columns, rows, what)
    entries = [cell for row in body for cell in row.cells]
    check_no_typo(entries, body, {*(columns or ()), *(rows or ())}, what)
    codes, values = number_cells(entries)
    if shape[0] == shape[1] and (header := columns or rows):
        # If one header lists the elements, it serves for both. Otherwise it may be V1, V2...
        are_elements = all(value in header or means_empty(value) for value in values)
        if are_elements:
            columns, rows = columns or header, rows or header
    return assemble(codes.reshape(shape), [rows, columns], values, what)


def _read_headed(table: Headed, what: str) -> LabelledTable:
    body, columns, index = table
    if not body or not columns:
        raise NoTable(f"{what} holds no table.")
    # A DataFrame's index is often just row numbers. The columns may then be those of a list of
    # examples, or the first may hold the row labels.
    if index is None or all(map(str.isdecimal, index)):
        grid = table.as_grid()
        corner = grid.rows[0].cells[0]
        is_wide = len(columns) == len(body) + 1 and not is_number(corner)
        if not all(map(is_number, columns)) and (len(columns) != len(body) or index is not None):
            if (examples := find_examples(strip_notes(grid, what), what)) is not None:
                return from_examples(examples, what)
            if (index is None or counts_up(index)) and (is_corner(corner) or is_wide):
                return _read_grid(grid, what)
    rows = columns if index is None and len(columns) == len(body) else index
    for row in body:
        if len(row.cells) != len(columns):
            raise GrokscopeError(
                f"In {what}, {row.place} has {len(row.cells)} entries, but there are "
                f"{len(columns)} labels. Give every row one entry for each label."
            )
    if rows is not None and len(rows) != len(body):
        raise GrokscopeError(f"{what} has {len(body)} rows, but {len(rows)} labels for them.")
    return _read_layout(Layout(body, columns, rows), what)


def _read_workbook(workbook: Workbook, what: str) -> LabelledTable:
    tables, failures = {}, []
    for title, grid in workbook.sheets.items():
        try:
            tables[title] = _read_grid(grid, what)
        except NoTable as failure:
            failures.append(failure)
    if len(tables) > 1:
        raise GrokscopeError(f"{what} has tables on the sheets {list(tables)}. Keep only one.")
    if not tables:
        raise failures[0] if failures else NoTable(f"{what} holds no table.")
    return tables.popitem()[1]


def _most_regular(text: Text) -> Grid:
    """Split the text with the separator that gives the most rows of one length."""
    if re.fullmatch(_TUPLES, text.text.strip()):
        text = text._replace(text=text.text.replace("(", "[").replace(")", "]"))
    best, best_score = Grid([]), (0, 0)
    for separator, grid in text.splittings():
        width, count = usual_width(grid.rows)
        if separator in ("[", "{"):
            if _is_list_of_rows(text.text, separator, len(grid.rows)):
                return grid
        elif not _cuts_brackets(grid):
            is_most = 2 * count > sum(any(row.cells) for row in grid.rows)
            if is_most and width > 2 and not grid.split_on_spaces:
                return grid
            if (count, width) > best_score:
                best, best_score = grid, (count, width)
    return best


def _is_list_of_rows(text: str, bracket: str, count: int) -> bool:
    """Return whether brackets enclose the rows, rather than occur in labels or a title."""
    opening = re.escape(bracket)
    if re.search(rf"{opening}\s*{opening}\s*{opening}", text):
        raise GrokscopeError("Save a table of more than two inputs as JSON, .npy or examples.")
    rows = re.findall(rf"^\s*{opening}[^\[\]{{}}]*[\]}}],?\s*$", text, re.MULTILINE)
    is_nested = re.search(rf'(?<!"){opening}\s*{opening}', text) is not None
    return count > 1 and (is_nested or len(rows) == count)


def _cuts_brackets(grid: Grid) -> bool:
    """Return whether the separator has split labels such as (1,2)."""
    cut = re.compile(r"^[^(\[{]*[)\]}]|[(\[{][^)\]}]*$").search
    rows = [row.cells[:20] for row in grid.rows[:20] if len(row.cells) > 1]
    return 2 * sum(any(map(cut, cells)) for cells in rows) > len(rows)
