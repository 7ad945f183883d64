"""Which of a grid's outer rows and columns could hold labels.

Each test looks at the first row, or at the first row and column. The grid is turned to use it on
the other sides.
"""

import math
from enum import IntEnum

from grokscope.tables.files.cells import counts_up, is_corner, is_number, is_series
from grokscope.tables.files.lines import (
    Cells,
    are_permutations,
    could_be_labels,
    counts,
    in_order,
    increases,
    is_action,
    is_associative,
    is_latin,
    is_new,
    is_symmetric,
    transposed,
    values_of,
)
from grokscope.tables.files.marks import may_mean_empty

CORNERS = ("top-left", "top-right", "bottom-left", "bottom-right")
SIDES = ("top", "left", "right", "bottom")

_BY_CHANCE = 0.01  # entries may look like labels this rarely, for labels to be the only reading


class Evidence(IntEnum):
    NONE = 0
    SOME = 1
    CLEAR = 2


def label_layouts(cells: Cells) -> list[str]:
    """Return the plausible places of the labels. "bare" means that there are none."""
    if len(cells) < 2 or len(cells[0]) < 2:
        return ["bare"]
    corners = {}
    for name in CORNERS:
        turned = _turned(cells, name)
        corners[name] = _corner(turned, name)
        if corners[name] is Evidence.CLEAR and is_corner(turned[0][0]):
            return [name]
    if clear := [name for name in CORNERS if corners[name] is Evidence.CLEAR]:
        return clear[:1]
    is_mirrored = cells == transposed(cells)  # one header alone would break the symmetry
    sides = {name: not is_mirrored and _side(_turned(cells, name), name) for name in SIDES}
    found = [name for name in CORNERS if corners[name]]
    if clear := [name for name in SIDES if sides[name] is Evidence.CLEAR]:
        if is_number(cells[0][0]) and is_symmetric(cells[1:]):
            return clear
        return [name for name in found if set(clear).issubset(name.split("-"))] + clear
    return [*found, *(name for name in SIDES if sides[name]), "bare"]


def _turned(cells: Cells, layout: str) -> Cells:
    cells = [cells[-1], *cells[:-1]] if "bottom" in layout else cells
    cells = [[row[-1], *row[:-1]] for row in cells] if "right" in layout else cells
    return transposed(cells) if layout in ("left", "right") else cells


def _corner(cells: Cells, name: str) -> Evidence:
    """Judge whether the first row and column are both labels."""
    (corner, *top), left = cells[0], [row[0] for row in cells[1:]]
    is_usual = name == "top-left"
    # One repeated label beside a clear corner is a mistake in a header, and is reported later.
    repeats = len(top + left) - len(set(top)) - len(set(left))
    if not all(top + left) or repeats > (is_usual and len(top) > 2):
        return Evidence.NONE
    inner = [row[1:] for row in cells[1:]]
    values, are_same = values_of(inner), set(top) == set(left)
    is_number_among_words = not any(map(is_number, [*top, *left, *values]))
    recurs = any(corner in line for line in (top, left, *inner))
    is_like_top = (is_number(corner) and not is_number_among_words) or (
        is_series([corner, *top]) and is_series([corner, *left])
    )
    if corner and (recurs or is_like_top):
        is_possible = not repeats and (is_usual or (name == "top-right" and are_same))
        return _corner_like_an_entry(cells, values) if is_possible else Evidence.NONE
    # If one element is missing from both headers, it may be the corner of a table without any.
    lacks_one = are_same and set(top) < values and len(values) == len(top) + 1 > 3
    if is_corner(corner) and not may_mean_empty(corner):
        return Evidence.CLEAR
    if lacks_one:
        return Evidence.SOME
    if is_usual and (is_corner(corner) or are_same or is_number(corner)):
        return Evidence.CLEAR
    if is_usual:
        return Evidence.NONE if repeats else _corner_like_a_label(cells, values)
    # Elsewhere, a blank may be an empty entry, and a word may be one header's last label.
    if are_same and len(top) > 2:
        return Evidence.CLEAR if is_corner(corner) or is_number(top[0]) else Evidence.SOME
    if not all(is_new(line, values) or could_be_labels(line, values) for line in (top, left)):
        return Evidence.NONE
    if is_corner(corner) or all(map(is_number, top + left)):
        return Evidence.SOME if recurs else Evidence.CLEAR
    return Evidence(not is_series([corner, *top]) and not is_series([corner, *left]))


def _corner_like_a_label(cells: Cells, values: set[str]) -> Evidence:
    """The corner is a word: a heading, or the first label of the only header."""
    corner, evidence = cells[0][0], Evidence.CLEAR
    for (_, *line), *body in cells, transposed(cells):
        if is_series([corner, *line]):
            return Evidence.NONE
        other = [row[0] for row in body]
        if (len(line) > 1 and is_series(line)) or is_new(other, values):
            continue
        if is_latin(body):
            return Evidence.NONE
        is_identity = all(map(str.__eq__, other, body[0])) or are_permutations(transposed(body))
        if is_identity or not counts(other) or len(body) == len(body[0]):
            evidence = Evidence.SOME
    return evidence


def _corner_like_an_entry(cells: Cells, values: set[str]) -> Evidence:
    (corner, *top), left = cells[0], [row[0] for row in cells[1:]]
    inner, are_same = [row[1:] for row in cells[1:]], set(top) == set(left)
    if is_new(top, values) and is_new(left, values) and len(top) > 1:
        return Evidence.CLEAR
    if min(len(top), len(left)) < 2 or are_permutations(cells):
        return Evidence.NONE
    is_closed = values == set(top) and is_latin(inner) and cells[0] != cells[-1]
    if are_same and (corner in ("x", "o", "*") or is_closed):
        return Evidence.CLEAR
    # The row and column of 0 in max(a, b), a | b or a + b.
    is_identity = corner not in top and all(map(str.__eq__, top, left))
    is_identity &= (corner == "0" and len(set(cells[1])) > 1) or not counts_up(top)
    if (is_identity and is_associative(cells)) or all(map(increases, cells)):
        return Evidence.NONE
    if len(top) == len(left) == 2 and is_number(corner):
        return Evidence(counts_up(top) and top == left and all(map(is_number, values)))
    lines = (in_order(top), in_order(left))
    return Evidence(are_same or all(could_be_labels(line, values) for line in lines))


def _side(cells: Cells, name: str) -> Evidence:
    """Judge whether the first row is labels, and the first column is not."""
    line, *body = cells
    if not all(line) or len(set(line)) < len(line):
        return Evidence.NONE
    values, is_square = values_of(body), len(body) == len(line)
    if is_new(line, values):
        return Evidence.CLEAR
    is_header = is_square and values.issubset(line)
    if name == "bottom" or not (is_header or could_be_labels(line, values)):
        return Evidence.NONE
    are_numbers, column = all(map(is_number, line)), [row[0] for row in cells]
    # A small square often counts by chance.
    if len(cells) == len(line) and are_numbers and len(line) <= 3:
        return Evidence.NONE
    overlap = min(len(line), len(column))
    is_identity = line[:overlap] == column[:overlap] and (overlap > 3 or is_symmetric(cells))
    is_like_others = is_identity or all(map(increases, cells))
    if not (is_square and (is_header or counts_up(line))):
        if len(cells) == len(line):
            return Evidence(not (is_like_others or are_permutations(cells)))
        return Evidence(not (is_identity or is_action(cells)))
    if name == "right" or (name == "left" and are_numbers) or is_like_others:
        return Evidence.SOME
    # The last row repeats the first if a table mod n goes on to n.
    if (is_header and is_latin(body) and line != body[-1]) or (
        len(line) > 3 and is_symmetric(body)
    ):
        return Evidence.CLEAR
    orders = 1 if line == in_order(line) else math.factorial(len(line))
    is_rare = orders / len(values.union(line)) ** len(line) < _BY_CHANCE
    is_common = 2 * sum(len(set(row)) == len(row) for row in body) > len(body)
    return Evidence.CLEAR if is_rare and not is_common else Evidence.SOME
