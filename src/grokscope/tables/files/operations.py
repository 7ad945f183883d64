"""Finding any operation in loaded content: a table of any shape, or a list of examples."""

from grokscope.errors import GrokscopeError
from grokscope.tables.files.borders import Evidence
from grokscope.tables.files.cells import Grid, Layout, check_cells, counts_up, is_corner, is_number
from grokscope.tables.files.columns import find_columns
from grokscope.tables.files.entries import check_distinct
from grokscope.tables.files.examples import list_evidence, read_examples
from grokscope.tables.files.formats import Content, Workbook
from grokscope.tables.files.headers import check_no_faulty_label, check_no_stray_line, take_labels
from grokscope.tables.files.labelled import (
    LabelledTable,
    assemble,
    check_no_typo,
    from_array,
    number_cells,
)
from grokscope.tables.files.layout import NoTable
from grokscope.tables.files.marks import may_mean_empty
from grokscope.tables.files.notes import strip_notes
from grokscope.tables.files.readings import choose_layout, question
from grokscope.tables.files.separators import most_regular
from grokscope.tables.files.structured import Headed, list_rows
from grokscope.tables.files.text import Text


def read_any_table(content: Content, what: str, layout: str | None) -> LabelledTable:
    """Read loaded content without assuming that it is a group. `layout` is the user's choice."""
    match content:
        case Grid():
            return _read_grid(content, what, layout)
        case Headed():
            return _read_headed(content, what, layout)
        case Text():
            return _read_grid(most_regular(content), what, layout)
        case Workbook():
            return _read_workbook(content, what, layout)
    if layout not in (None, "bare") and content.ndim == 2:
        return _read_grid(Grid(list_rows(content, what), is_nested_list=True), what, layout)
    return from_array(content, what)


def _read_grid(grid: Grid, what: str, chosen: str | None) -> LabelledTable:
    grid = strip_notes(grid, what)
    columns = find_columns(grid.rows)
    layout = chosen or choose_layout(grid, columns, what)
    if layout == "examples":
        return read_examples(columns, what, is_chosen=chosen is not None)._replace(layout=layout)
    parts = take_labels(grid, layout, what)
    if chosen is None:
        check_no_stray_line(parts, what)
        check_no_faulty_label(parts, what)
    return _read_layout(parts, what)._replace(layout=layout)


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
        are_elements = all(value in header or may_mean_empty(value) for value in values)
        if are_elements:
            columns, rows = columns or header, rows or header
    return assemble(codes.reshape(shape), [rows, columns], values, what)


def _read_headed(table: Headed, what: str, layout: str | None) -> LabelledTable:
    body, columns, index = table
    if not body or not columns:
        raise NoTable(f"{what} holds no table.")
    # A DataFrame's index is often just row numbers. The columns may then be those of a list of
    # examples, or the first may hold the row labels.
    if layout not in (None, "top"):
        return _read_grid(table.as_grid(), what, layout)
    has_names = not all(map(is_number, columns)) and (len(columns) != len(body) or bool(index))
    if layout is None and has_names and all(map(str.isdecimal, index or ())):
        grid = table.as_grid()
        listed = find_columns(strip_notes(grid, what).rows)
        if (evidence := list_evidence(listed, is_nested_list=True)) is Evidence.CLEAR:
            return read_examples(listed, what, is_chosen=False)
        corner = grid.rows[0].cells[0]
        is_wide = len(columns) == len(body) + 1 and not is_number(corner)
        if (index is None or counts_up(index)) and (is_corner(corner) or is_wide):
            return _read_grid(grid, what, None)
        if evidence and listed.names:
            raise question(["examples", "top"], (len(body) + 1, len(columns)), what)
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


def _read_workbook(workbook: Workbook, what: str, layout: str | None) -> LabelledTable:
    tables, failures = {}, []
    for title, grid in workbook.sheets.items():
        try:
            tables[title] = _read_grid(grid, what, layout)
        except NoTable as failure:
            failures.append(failure)
    if len(tables) > 1:
        raise GrokscopeError(f"{what} has tables on the sheets {list(tables)}. Keep only one.")
    if not tables:
        raise failures[0] if failures else NoTable(f"{what} holds no table.")
    return tables.popitem()[1]
