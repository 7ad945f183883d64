"""Rows of text cells: the form to which every table format is reduced."""

import math
import re
import sys
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import MAX_ORDER
from grokscope.tables.plain import MAX_CELLS, MAX_INPUTS

UNNAMED = "The table"
"""What messages call a table that is no file."""

_FLOAT = r"-?[0-9]+(\.[0-9]*|(\.[0-9]*)?[eE][+-][0-9]{1,2})"
_NOTE_ROWS = 100  # allowed for titles, headers and notes, when the size is estimated


class Ambiguous(GrokscopeError):
    """The source has several readings. The message lists them, and says how to choose."""

    def __init__(self, message: str, shapes: Iterable[tuple[int, ...]] = ()) -> None:
        super().__init__(message)
        self.shapes = list(shapes)


class Row(NamedTuple):
    place: str
    """Where the user will find it, such as "line 3"."""
    cells: list[str]
    """An empty cell is ""."""

    def filled(self) -> "Row":
        """Return the row without its empty cells."""
        return self if all(self.cells) else Row(self.place, list(filter(None, self.cells)))


class Grid(NamedTuple):
    """Rows that hold a table, and perhaps headers, titles and notes."""

    rows: list[Row]
    split_on_spaces: bool = False
    """Empty cells have left no trace, and a title's words look like cells."""
    is_nested_list: bool = False
    """The rows are from Python or JSON, so an empty row or column is no accident."""


class Layout(NamedTuple):
    """A table's entries, apart from its headers."""

    body: list[Row]
    column_labels: list[str] | None = None
    row_labels: list[str] | None = None


def check_cells(shape: Iterable[int], what: str) -> None:
    if math.prod(shape) > MAX_CELLS:
        raise GrokscopeError(
            f"{what} has more than {MAX_ORDER:,} x {MAX_ORDER:,} cells, which is the limit."
        )


def make_rows(raw: Iterable[tuple[str, Iterable[str]]], what: str, height: int = 0) -> list[Row]:
    """Tidy the cells and drop ruled lines.

    `height` is the number of rows to expect. With it, a huge table is refused after a few rows.
    """
    rows = []
    for place, cells in raw:
        tidied = list(map(_tidy, cells))
        if _is_rule(" ".join(tidied)):
            continue
        rows.append(Row(place, tidied))
        if len(rows) % 10 == 0:
            width = min(len(row.cells) - row.cells.count("") for row in rows[-3:]) - 1
            cells_per_row = width if width > MAX_INPUTS + 1 else 1  # an example is one cell
            notes = 2 if width > MAX_ORDER else _NOTE_ROWS
            check_cells((max(height, len(rows)) - notes, cells_per_row), what)
    return rows


def cell_text(value: Any) -> str:
    """Return a Python value as a cell. None and NaN are empty."""
    text = str(value)
    is_missing = text in ("None", "nan", "<NA>") and not isinstance(value, str)
    return "" if is_missing else text


@lru_cache(maxsize=4 * MAX_ORDER)
def is_number(cell: str) -> bool:
    return re.fullmatch(r"[+-]?[0-9]{1,300}(\.[0-9]+)?(e-[0-9]+)?", cell) is not None


def counts_up(labels: list[str]) -> bool:
    """Return whether the labels are 0, 1, 2... or 1, 2, 3..."""
    return any(labels == [str(base + i) for i in range(len(labels))] for base in (0, 1))


def is_corner(cell: str) -> bool:
    """Return whether a cell is typical of a table's corner: empty, a symbol, or `a\\b`."""
    return re.fullmatch(r"[^\w]*|.*\\.*|[^\W\d]+ ?[/|] ?[^\W\d]+", cell) is not None


def is_series(labels: list[str]) -> bool:
    """Return whether labels differ only in a number, as V1, V2 and V3 do."""
    return len({re.sub(r"[0-9]+", "0", label) for label in labels}) == 1


def natural_key(label: str) -> list[tuple[int, str]]:
    """A sort key under which g2 comes before g10."""
    return [(len(part) * part.isdecimal(), part) for part in re.split(r"([0-9]+)", label)]


def _is_rule(line: str) -> bool:
    return (
        not line.strip("-=─═+|:┼├┤┬┴┌┐└┘ ") and re.search("---|===|──|══|:-|-:", line) is not None
    )


@lru_cache(maxsize=4 * MAX_ORDER)
def _tidy(cell: str) -> str:
    cell = " ".join(unicodedata.normalize("NFC", re.sub("[\u200b\ufeff]", "", cell)).split())
    if not cell.isascii() and re.fullmatch(r"[-+−\uff0b\uff0d]?\d+([.\uff0e]\d+)?", cell):
        plain = unicodedata.normalize("NFKC", cell).replace("−", "-")  # full-width, or typeset
        cell = re.sub(r"\d", lambda digit: str(int(digit[0])), plain)
    if re.fullmatch(_FLOAT, cell) and float(cell).is_integer():
        return str(int(float(cell)))  # as NumPy and spreadsheets write whole numbers
    if wrapped := re.fullmatch(r"""(\*\*|["'`$])(.+)\1""", cell):
        cell = wrapped[2].strip()
    # An apostrophe keeps a spreadsheet from reading a formula. Interning keeps large tables small.
    return sys.intern(re.sub(r"^'(?=[=+@-])", "", cell))
