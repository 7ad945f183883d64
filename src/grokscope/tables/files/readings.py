"""Choosing how to read a grid. If several layouts are plausible, the user chooses."""

import os
import re
from typing import Any

from grokscope.errors import GrokscopeError
from grokscope.tables.files.borders import CORNERS, SIDES, Evidence, label_layouts
from grokscope.tables.files.cells import UNNAMED, Ambiguous, Grid, is_corner, is_number
from grokscope.tables.files.columns import Columns
from grokscope.tables.files.examples import list_evidence
from grokscope.tables.files.headers import without_empty_lines

LAYOUTS = (*CORNERS, *SIDES, "bare", "examples")

_PLACES = {
    "top": "first row",
    "bottom": "last row",
    "left": "first column",
    "right": "last column",
}


def file_and_layout(source: Any) -> tuple[Any, str | None]:
    """Split "table.csv as bare" in two. Anything else has no layout."""
    if isinstance(source, str) and "\n" not in source:
        match = re.fullmatch(rf"(.*\S) +as +({'|'.join(LAYOUTS)})", source)
        if match and not os.path.lexists(source):
            return match[1], match[2]
    return source, None


def choose_layout(grid: Grid, columns: Columns, what: str) -> str:
    """Return the only plausible layout of a grid without notes, or raise the question."""
    as_list = list_evidence(columns, is_nested_list=grid.is_nested_list)
    if as_list is Evidence.CLEAR:
        return "examples"
    cells = [row.cells for row in without_empty_lines(grid.rows)]
    border = cells[0] + [row[0] for row in cells]
    # Nested lists of numbers are read as an array is, unless headers meet at an empty corner.
    is_array = grid.is_nested_list and border[0] and all(is_number(x) or not x for x in border)
    filled = [row for row in grid.rows if any(row.cells)]
    has_empty_column = len(filled) == len(filled[0].cells) == len(cells[0]) + 1
    is_padded = has_empty_column and all(map(is_number, border))  # such as that of 0 in a / b
    found = ["bare"] if is_array or is_padded else label_layouts(cells)
    if "-" not in found[0] and "left" not in found:
        _check_no_lost_corner(grid, cells, what)
    if as_list and (len(found) > 1 or found[0] not in CORNERS[1:]):  # a list has no such corner
        found.insert(0, "examples")
    if len(found) > 1:
        raise question(found, (len(cells), len(cells[0])), what)
    return found[0]


def question(layouts: list[str], shape: tuple[int, int], what: str) -> Ambiguous:
    lines = [f"  as {layout}: {_describe(layout, shape)}" for layout in layouts]
    choose = f"Add one of these to the file's name, as in '{what} as {layouts[0]}'."
    if what == UNNAMED:
        choose = "A NumPy array is always read as entries alone."
    return Ambiguous(
        f"{what} can be read in {len(layouts)} ways:\n" + "\n".join(lines) + f"\n{choose} To leave "
        "no doubt, give a table both headers with * in the corner, and give a list of examples "
        "a first row of names that ends in 'result'.",
        [_without_labels(layout, shape) for layout in layouts if layout != "examples"],
    )


def _describe(layout: str, shape: tuple[int, int]) -> str:
    if layout == "examples":
        return "a list of examples, one a row, with the result last"
    places = [_PLACES[side] for side in layout.split("-") if side in _PLACES]
    labels = f"labels in the {' and the '.join(places)}" if places else "no labels"
    return "a {} x {} table with {}".format(*_without_labels(layout, shape), labels)


def _without_labels(layout: str, shape: tuple[int, int]) -> tuple[int, int]:
    sides = set(layout.split("-"))
    return shape[0] - len(sides & {"top", "bottom"}), shape[1] - len(sides & {"left", "right"})


def _check_no_lost_corner(grid: Grid, cells: list[list[str]], what: str) -> None:
    """Refuse a table that is meant to have both headers, if one of them is faulty."""
    (corner, *top), rest = cells[0], cells[1:]
    is_alone = not any(corner in row for row in (top, *rest)) and len(set(top)) == len(top) > 1
    is_mark = corner in ("*", "×", "+", "·", "∘") or ("\\" in corner and is_corner(corner))
    if rest and is_mark and is_alone:
        raise GrokscopeError(
            f"In {what}, the first row looks like a header, but the first column does not hold "
            "a different label for each row. Correct it, or remove rows that are not data."
        )
    if grid.split_on_spaces and [row[0] for row in rest] == cells[0] and len(rest) > 1:
        raise GrokscopeError(
            f"In {what}, the rows may have labels and lack a cell. Write NA in empty cells."
        )
