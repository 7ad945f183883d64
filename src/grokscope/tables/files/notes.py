"""Dropping the titles, comments and notes around any table.

A group's table can be recognised by its repeating elements. Here only the shape of the rows and
the kind of cell can be relied on.
"""

from collections import Counter

from grokscope.tables.files.cells import Grid, Row, is_corner, is_number, is_series
from grokscope.tables.files.layout import NoTable, check_not_abridged
from grokscope.tables.files.marks import may_mean_empty

_MAX_TITLE_ROWS = 100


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


def _is_comment(row: Row) -> bool:
    first, *rest = row.cells or [""]
    return first.startswith("# ") or (first.startswith("#") and not any(rest))


def _is_prose(row: Row, counts: Counter[str]) -> bool:
    """Return whether at least half of a row's cells are words that occur in no other row."""
    cells = row.filled().cells
    words = [c for c in cells if counts[c] == 1 and not is_number(c) and not may_mean_empty(c)]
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
    has_numbers = 2 * sum(any(map(is_number, row.cells)) for row in rows) > len(rows) > 2
    is_prose = all(_is_prose(row, counts) for row in rows)
    return has_numbers or not is_prose or is_corner(rows[0].cells[0])
