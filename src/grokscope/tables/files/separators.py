"""Choosing the separator of a table that need not be square."""

import re

from grokscope.errors import GrokscopeError
from grokscope.tables.files.cells import Grid
from grokscope.tables.files.notes import usual_width
from grokscope.tables.files.text import Text

# Examples as Python prints them: a list of tuples, or one tuple on each line.
_TUPLES = r"\[(\s*\([^()]*\),?)++\s*\]|(\([^()\n]*\),? *(\n\s*|$))++"


def most_regular(text: Text) -> Grid:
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
