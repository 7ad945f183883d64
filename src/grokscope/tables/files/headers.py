"""Separating a table's labels from its entries, once it is known where they are."""

import itertools
from collections import Counter

from grokscope.errors import GrokscopeError
from grokscope.tables.files.cells import Grid, Layout, Row, is_number, is_series
from grokscope.tables.files.marks import may_mean_empty

_SUMMARIES = ("total", "totals", "sum", "mean", "average")


def without_empty_lines(rows: list[Row]) -> list[Row]:
    """Drop the rows and columns that are wholly empty."""
    rows = [row for row in rows if any(row.cells)]
    kept = [j for j in range(len(rows[0].cells)) if any(row.cells[j] for row in rows)]
    return [Row(row.place, [row.cells[j] for j in kept]) for row in rows]


def take_labels(grid: Grid, layout: str, what: str) -> Layout:
    """Split a grid without notes. `layout` says where the labels are, as in "top-left"."""
    rows, columns, labels = without_empty_lines(grid.rows), None, None
    if layout == "bare":
        return Layout(_without_padding(grid, rows, what))
    if "top" in layout or "bottom" in layout:
        columns = rows.pop(0 if "top" in layout else -1).cells
    if "left" in layout or "right" in layout:
        at, rest = (0, slice(1, None)) if "left" in layout else (-1, slice(-1))
        labels, columns = [row.cells[at] for row in rows], columns and columns[rest]
        rows = [Row(row.place, row.cells[rest]) for row in rows]
    if not rows or not rows[0].cells or "" in (*(columns or ()), *(labels or ())):
        raise GrokscopeError(f"{what} lacks a label or its entries, if read as {layout}.")
    return Layout(rows, columns, labels)


def check_no_stray_line(layout: Layout, what: str) -> None:
    """Refuse an outer row or column that holds totals, remarks or labels instead of entries."""
    rows = [row.cells for row in layout.body]
    columns = [list(column) for column in zip(*rows, strict=True)]
    counts = Counter(cell for row in rows for cell in row if not may_mean_empty(cell))
    for kind, lines, labels, others in [
        ("row", rows, layout.row_labels, layout.column_labels),
        ("column", columns, layout.column_labels, layout.row_labels),
    ]:
        for at, place in (0, "first"), (-1, "last"):
            label = labels[at] if labels else ""
            is_odd = _is_odd_label(label, labels or [], others or [])
            is_odd &= set(labels or ()).isdisjoint(lines[at])
            if label.lower() in _SUMMARIES or _is_stray(lines[at], counts, len(lines), is_odd):
                shown = f", {label!r}," if label else ""
                raise GrokscopeError(
                    f"In {what}, the {place} {kind}{shown} is unlike the other entries. Remove it "
                    "if it holds none. Give a table both headers, with * in the corner, and give "
                    "a list of examples a first row of names that ends in 'result'."
                )


def check_no_faulty_label(layout: Layout, what: str) -> None:
    """Refuse a word or a mark in place of a number that the other header has."""
    for labels, others in itertools.permutations([one or [] for one in layout[1:]]):
        words = [label for label in labels if not is_number(label)]
        if len(words) != 1 or len(labels) < 3 or words[0] in others:
            continue
        if may_mean_empty(words[0]) or len(set(labels) ^ set(others or labels)) == 2:
            raise GrokscopeError(f"{what} has the label {words[0]!r} among numbers. Correct it.")


def _is_odd_label(label: str, labels: list[str], others: list[str]) -> bool:
    """Return whether a label is a word unlike the rest, which are alike or are the `others`."""
    rest = [one for one in labels if one != label]
    if len(rest) < 2 or is_number(label) or label in others or is_series(labels):
        return False
    are_letters = max(map(len, rest)) == 1 < len(label)
    return are_letters or is_series(rest) or all(map(is_number, rest)) or set(rest) == set(others)


def _is_stray(line: list[str], counts: Counter[str], lines: int, has_odd_label: bool) -> bool:
    own = Counter(cell for cell in line if not may_mean_empty(cell))
    rest = counts - own
    new = [cell for cell in own if cell not in rest]
    if has_odd_label and len(new) == len(own):
        return True
    if lines < 3 or len(words := [cell for cell in new if not is_number(cell) and cell != "+"]) < 1:
        return False
    if all(map(is_number, rest)):
        return 2 * sum(own[word] for word in words) > own.total() > 1
    return len(words) == len(line) > 2 and 3 * len(rest) <= rest.total()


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
            f"{what} has an empty column, which may or may not be part of it. Add a first row and "
            "column of labels, with * in the corner."
        )
    return trimmed
