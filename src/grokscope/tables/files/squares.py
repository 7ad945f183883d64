"""Reading loaded content as a square table of elements, which may or may not be a group."""

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import MAX_ORDER, Cayley, check_order
from grokscope.tables.files.cells import Grid, Layout
from grokscope.tables.files.entries import decode
from grokscope.tables.files.formats import Content, Workbook
from grokscope.tables.files.layout import NoTable, find_layout
from grokscope.tables.files.structured import Headed, list_rows
from grokscope.tables.files.text import Text

_CERTAIN_SIZE = 8  # a square this large cannot come from the wrong separator


def read_square(content: Content, what: str) -> Cayley:
    match content:
        case Grid():
            return decode(find_layout(content, what), what)
        case Headed():
            return decode(_layout_of_headed(content, what), what)
        case Text():
            return decode(_largest_square(content, what), what)
        case Workbook():
            return decode(_layout_of_workbook(content, what), what)
    return _read_array(content, what)


def _read_array(table: np.ndarray, what: str) -> Cayley:
    if table.ndim > 2 and table.dtype == object:  # nested lists whose entries are lists
        return read_square(Grid(list_rows(table.tolist(), what)), what)
    if table.ndim != 2 or np.ma.is_masked(table):
        raise GrokscopeError(f"{what} has the shape {table.shape}. A group's table is n x n.")
    check_order(max(table.shape) - 1, what)  # one may be a header
    if table.dtype.kind in "iu" and table.size:
        n, base = len(table), int(table.min())
        if table.shape == (n, n) and base in (0, 1) and table.max() == base + n - 1:
            check_order(n, what)
            return Cayley(np.asarray(table, np.int64) - base, [str(base + i) for i in range(n)])
    return read_square(Grid(list_rows(table, what)), what)


def _layout_of_headed(table: Headed, what: str) -> Layout:
    body = [row.filled() for row in table.body if any(row.cells)]
    lines = [table.columns, table.rows or table.columns, *(row.cells for row in body)]
    if body and {len(line) for line in lines} == {len(body)}:
        return Layout(body, table.columns, table.rows)
    return find_layout(table.as_grid(), what)


def _largest_square(text: Text, what: str) -> Layout:
    """Try each separator, and keep the largest square."""
    # Only bracketed rows are wrapped over several lines. This spares a long list of examples.
    if text.text.count("\n") > 3 * MAX_ORDER and not {"[", "{"}.intersection(text.text):
        raise NoTable(f"{what} has too many lines for a group of up to {MAX_ORDER:,} elements.")
    fits: list[Layout] = []
    failures: list[NoTable] = []
    for _, grid in text.splittings():
        try:
            fits.append(find_layout(grid, what))
        except NoTable as failure:
            failures.append(failure)
        if fits and len(fits[-1].body) >= _CERTAIN_SIZE:
            break
    best = max(fits, key=lambda layout: len(layout.body), default=None)
    nearest = max(failures, key=lambda failure: failure.size, default=None)
    if best and (len(best.body) > 1 or not nearest or nearest.size <= 4):
        return best
    raise nearest or NoTable(f"{what} holds no table.")


def _layout_of_workbook(workbook: Workbook, what: str) -> Layout:
    layouts, failures = {}, []
    for title, grid in workbook.sheets.items():
        try:
            layouts[title] = find_layout(grid, what)
        except NoTable as failure:
            failures.append(failure)
    # A sheet that holds only a note reads as a table of one cell.
    layouts = {title: one for title, one in layouts.items() if len(one.body) > 1} or layouts
    if len(layouts) > 1:
        raise GrokscopeError(f"{what} has tables on the sheets {list(layouts)}. Keep only one.")
    if not layouts:
        raise max(failures, key=lambda f: f.size, default=NoTable(f"{what} holds no table."))
    return layouts.popitem()[1]
