"""Finding any table among rows of cells: it may be rectangular, and have empty cells.

A group's table can be recognised by its repeating elements. Here only the shape of the rows and
the kind of cell in the corner can be relied on.
"""

import re
from collections import Counter

from grokscope.errors import GrokscopeError
from grokscope.groups.tables.cells import Grid, Layout, Row, counts_up, is_number
from grokscope.groups.tables.labelled import means_empty
from grokscope.groups.tables.layout import NoTable, check_not_abridged

_MAX_TITLE_ROWS = 100
_ADD_HEADERS = "Add a first row and column of labels, with an empty corner."


def usual_width(rows: list[Row]) -> tuple[int, int]:
    """Return the commonest length above 1 of the rows, and how many have it. Else (0, 0)."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1 and any(row.cells))
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def strip_notes(grid: Grid, what: str) -> Grid:
    """Drop titles, comments and notes, and check that the remaining rows have one length."""
    rows = [row for row in grid.rows if not _is_comment(row)]
    width, _ = usual_width(rows)
    width = width or (1 if grid.is_nested_list else 0)
    # Blank lines go. An empty row with all its separators may be part of the table.
    rows = [row for row in rows if any(row.cells) or len(row.cells) == width]
    filled = [i for i, row in enumerate(rows) if any(row.cells)]
    if not width or not filled:
        raise NoTable(f"{what} holds no table.")
    counts = Counter(cell for row in rows for cell in set(row.cells))

    start, end = 0, len(filled) - 1
    while start < min(end, _MAX_TITLE_ROWS):
        if not _is_title(grid._replace(rows=[rows[i] for i in filled[start:]]), counts, width):
            break
        start += 1
    while start < end and _is_note(rows[filled[end]], counts, width):
        if _continues_labels(rows[filled[end]], rows[filled[end - 1]]):
            break
        end -= 1
    first = filled[start] if start else 0
    last = filled[end] + 1 if end < len(filled) - 1 else len(rows)
    rows = rows[first:last]
    check_not_abridged([row for row in rows if any(row.cells)], what)

    top = filled[start] - first
    if len(rows[top].cells) == width - 1 and _is_short_header(rows[top], rows[top + 1 :]):
        rows[top] = Row(rows[top].place, ["", *rows[top].cells])
    for i, row in enumerate(rows):
        if len(row.cells) < width or any(row.cells[width:]):
            raise NoTable(
                f"In {what}, {row.place} has {len(row.cells)} entries where others have {width}. "
                "Give every row the same number, with NA for an empty cell."
            )
        rows[i] = Row(row.place, row.cells[:width])
    if not grid.is_nested_list and (start == end or not _has_data(rows, counts)):
        raise NoTable(f"{what} holds no table.")
    return grid._replace(rows=rows)


def find_headers(grid: Grid, what: str) -> Layout:
    """Separate the row and column labels, if any, from the entries of a grid without notes."""
    rows = _without_empty_lines(grid.rows)
    (first, *rest), width = rows, len(rows[0].cells)
    top, left = first.cells, [row.cells[0] for row in rows]
    is_numeric = all(is_number(cell) or not cell for cell in top + left)
    # Nested lists of numbers are read as an array is, unless headers meet at an empty corner.
    is_array = grid.is_nested_list and is_numeric and top[0]
    if not rest or width == 1 or is_array:
        return Layout(grid.rows if grid.is_nested_list else rows)

    inner = {cell for row in rest for cell in row.cells[1:]}
    if _has_both_headers(top, left, inner):
        _check_headers(top, left, inner, what)
        return Layout([Row(row.place, row.cells[1:]) for row in rest], top[1:], left[1:])
    filled = [row for row in grid.rows if any(row.cells)]
    if is_numeric and len(filled) == len(filled[0].cells) > width and len(rest) == width:
        return Layout(filled)  # a square with an empty column, and not a header above a square
    below, beside = inner.union(left[1:]), inner.union(top[1:])
    if _is_header(top, below, is_square=len(rest) == width):
        if not is_series(top) and {top[0], top[-1]} & {"*", "×", "+", "·"}:
            raise GrokscopeError(
                f"In {what}, {first.place} looks like a header, but the first column does not hold "
                "a different label for each row. Correct it, or remove rows that are not data."
            )
        if grid.split_on_spaces and left[1:] == top:
            raise GrokscopeError(
                f"In {what}, the rows may have labels and lack a cell. Write NA in empty cells."
            )
        if len(rest) != width and counts_up(left[1:]) and not is_series(top):
            return Layout([Row(row.place, row.cells[1:]) for row in rest], top[1:], left[1:])
        return Layout(rest, top)
    if _is_header(left, beside, is_square=len(rows) == width - 1):
        if is_numeric:
            raise GrokscopeError(
                f"In {what}, the first column could be labels or entries. {_ADD_HEADERS}"
            )
        return Layout([Row(row.place, row.cells[1:]) for row in rows], None, left)
    return Layout(_without_padding(grid, rows, what))


def is_corner(cell: str) -> bool:
    """Return whether a cell is typical of a table's corner: empty, a symbol, or `a\\b`."""
    return re.fullmatch(r"[^\w]*|.*\\.*|[^\W\d]+ ?[/|] ?[^\W\d]+", cell) is not None


def is_series(labels: list[str]) -> bool:
    """Return whether labels differ only in a number, as V1, V2 and V3 do."""
    return len({re.sub(r"[0-9]+", "0", label) for label in labels}) == 1


def _is_comment(row: Row) -> bool:
    first, *rest = row.cells or [""]
    return first.startswith("# ") or (first.startswith("#") and not any(rest))


def _is_prose(row: Row, counts: Counter[str]) -> bool:
    """Return whether at least half of a row's cells are words that occur in no other row."""
    cells = row.filled().cells
    words = [c for c in cells if counts[c] == 1 and not is_number(c) and not means_empty(c)]
    return 2 * len(words) >= len(cells)


def _is_note(row: Row, counts: Counter[str], width: int) -> bool:
    """Return whether a row is text: of another length, or a few words padded with empty cells."""
    if len(row.cells) != width:
        return _is_prose(row, counts)
    cells = row.filled().cells
    is_sparse = len(cells) == 1 < width or 2 * len(cells) < width
    return is_sparse and all(counts[cell] == 1 and not is_number(cell) for cell in cells)


def _continues_labels(row: Row, above: Row) -> bool:
    """Return whether a row with few entries starts with a label like that of the row above."""
    return len(row.cells) == len(above.cells) and is_series(
        [row.filled().cells[0], above.filled().cells[0]]
    )


def _is_title(grid: Grid, counts: Counter[str], width: int) -> bool:
    """Return whether the first row of a grid without empty rows is a title."""
    row, following, *_ = grid.rows
    if not _is_prose(row, counts):
        return False
    if len(following.cells) != width or _is_note(row, counts, width):
        return not _is_header_without_corner(grid.rows, counts, width)
    # A title may have as many words as the table has columns.
    if is_corner(row.cells[0]) or is_series(row.cells):
        return False
    corner, *labels = following.cells
    if is_corner(corner) and all(labels) and (counts[corner] == 1 if corner else width > 5):
        return True
    return grid.split_on_spaces and any(map(is_number, row.cells))


def _is_header_without_corner(rows: list[Row], counts: Counter[str], width: int) -> bool:
    """Return whether a first row of words labels the columns, rather than being a title."""
    first, following, *_ = rows
    if len(first.cells) + 1 != width or len(following.cells) != width:
        return False
    if is_corner(following.cells[0]):
        return False
    left = [row.cells[0] for row in rows if len(row.cells) == width]
    are_names = all(counts[label] == 1 and not is_number(label) for label in left)
    is_square = len(set(left)) == len(left) == len(first.cells)
    return are_names or is_square or is_series(first.cells) or max(map(len, first.cells)) == 1


def _is_short_header(row: Row, rest: list[Row]) -> bool:
    """Return whether a row that is one cell short is a header without a corner."""
    left = [one.cells[0] for one in rest if any(one.cells)]
    if len(set(row.cells)) < len(row.cells) or len(set(left)) < len(left):
        return False
    # Numbers could also be the first row of a square, with an entry missing.
    could_be_entries = len(left) == len(row.cells) and all(map(is_number, row.cells + left))
    return not could_be_entries or set(row.cells) == set(left)


def _has_data(rows: list[Row], counts: Counter[str]) -> bool:
    return not all(_is_prose(row, counts) for row in rows) or is_corner(rows[0].cells[0])


def _has_both_headers(top: list[str], left: list[str], inner: set[str]) -> bool:
    corner, columns, rows = top[0], top[1:], left[1:]
    if is_number(corner) or not all(columns + rows):
        return False
    # One repeated label is a mistake in a header, and is reported later.
    repeats = len(columns + rows) - len(set(columns)) - len(set(rows))
    if corner and (corner in inner or corner in columns or corner in rows):
        return corner in ("x", "o", "*", "+") and not repeats and set(columns) == set(rows)
    if repeats > (len(columns) > 2):
        return False
    if is_corner(corner) or not set(columns).isdisjoint(rows):
        return True
    if is_series(top) or is_series(left):
        return False
    are_named = is_series(rows) and not is_number(rows[0])
    return is_series(columns) or are_named or inner.isdisjoint(rows)


def _check_headers(top: list[str], left: list[str], inner: set[str], what: str) -> None:
    for label in top[-1], left[-1]:
        if label.lower() in ("total", "totals", "sum", "mean", "average"):
            raise GrokscopeError(f"{what} has a row or column {label!r}. Remove it, or rename it.")
    # If one element is missing from both headers, it may be the corner of a table without any.
    labels, values = set(top[1:]), {entry for entry in inner if not means_empty(entry)}
    lacks_one = labels == set(left[1:]) and labels < values and len(values) == len(top) > 3
    if lacks_one and (means_empty(top[0]) or not is_corner(top[0])):
        raise GrokscopeError(
            f"In {what}, the first row and column could be labels or entries. If they are labels, "
            "write * in the corner. If not, add labels."
        )


def _is_header(line: list[str], entries: set[str], *, is_square: bool) -> bool:
    """Return whether the first row or column holds labels, given the entries of the others."""
    if not all(line) or len(set(line)) < len(line):
        return False
    if any(map(is_number, line)):
        return is_square and counts_up(line)
    values = {entry for entry in entries if not means_empty(entry)}
    return values.isdisjoint(line) or (is_square and values.issubset(line))


def _without_empty_lines(rows: list[Row]) -> list[Row]:
    """Drop the rows and columns that are wholly empty."""
    rows = [row for row in rows if any(row.cells)]
    kept = [j for j in range(len(rows[0].cells)) if any(row.cells[j] for row in rows)]
    return [Row(row.place, [row.cells[j] for j in kept]) for row in rows]


def _without_padding(grid: Grid, trimmed: list[Row], what: str) -> list[Row]:
    """Decide whether the empty rows and columns of a table without headers belong to it.

    They do if that makes it square, as with the column of 0 in a table of division.
    """
    if grid.is_nested_list:
        return grid.rows
    filled = [row for row in grid.rows if any(row.cells)]
    for rows in trimmed, grid.rows, filled:
        if len(rows) == len(rows[0].cells):
            return rows
    columns = [j for j in range(len(filled[0].cells)) if any(row.cells[j] for row in filled)]
    if columns[-1] - columns[0] >= len(columns):
        raise GrokscopeError(
            f"{what} has an empty column, which may or may not be part of it. {_ADD_HEADERS}"
        )
    return trimmed
