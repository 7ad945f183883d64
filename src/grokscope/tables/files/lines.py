"""Patterns in rows of cells, by which labels are told from entries."""

import itertools
from typing import TypeAlias

from grokscope.tables.files.cells import counts_up, is_number, natural_key
from grokscope.tables.files.marks import may_mean_empty

Cells: TypeAlias = list[list[str]]


def in_order(line: list[str]) -> list[str]:
    return sorted(line, key=float) if all(map(is_number, line)) else sorted(line, key=natural_key)


def values_of(cells: Cells) -> set[str]:
    return {cell for cell in set().union(*cells) if not may_mean_empty(cell)}


def is_new(line: list[str], values: set[str]) -> bool:
    """Return whether a line is unlike the entries: other words, or numbers among words."""
    are_numbers = any(map(is_number, line)) and any(map(is_number, values))
    return values.isdisjoint(line) and not are_numbers and not any(map(may_mean_empty, line[:1]))


def could_be_labels(line: list[str], values: set[str]) -> bool:
    """Return whether distinct cells are words, or numbers in an order that is rarely chance."""
    if not all(map(is_number, line)):
        words = [cell for cell in line if not is_number(cell) and not may_mean_empty(cell)]
        return len(words) > 1 or not all(map(is_number, values))  # one word may be a typo
    return counts(line) or (len(line) > 5 and (increases(line) or counts(in_order(line))))


def counts(line: list[str]) -> bool:
    """Return whether a line is 0, 1, 2..., 1, 2, 3... or a longer run of equal steps."""
    if counts_up(line):
        return True
    if len(line) < 4 or not increases(line):
        return False
    return len({float(b) - float(a) for a, b in itertools.pairwise(line)}) == 1


def increases(line: list[str]) -> bool:
    pairs = itertools.pairwise(line)
    return all(map(is_number, line)) and all(float(a) < float(b) for a, b in pairs)


def are_permutations(cells: Cells) -> bool:
    """Return whether all rows but constant ones permute the same points, as in an action."""
    points = set(cells[0])
    varied = [row for row in map(set, cells) if len(row) > 1]
    is_enough = len(varied) > 2 or len(varied) == len(cells) == len(points)
    return len(points) == len(cells[0]) and is_enough and all(row == points for row in varied)


def is_action(cells: Cells) -> bool:
    """Return whether the rows are different permutations, and closed under the second."""
    rows, moved = {*map(tuple, cells)}, dict(zip(cells[0], cells[1], strict=True))
    are_distinct = len(rows) == len(cells) and all(len(set(row)) == len(row) for row in rows)
    return are_distinct and all(tuple(map(moved.get, row)) in rows for row in rows)


def is_latin(cells: Cells) -> bool:
    return are_permutations(cells) and are_permutations(transposed(cells))


def is_symmetric(cells: Cells) -> bool:
    """Return whether the largest square in the corner equals its transpose."""
    size = min(len(cells), len(cells[0]))
    square = [row[:size] for row in cells[:size]]
    return (size > 2 or len(cells) == len(cells[0])) and square == transposed(square)


def transposed(cells: Cells) -> Cells:
    return [list(column) for column in zip(*cells, strict=True)]


def is_associative(cells: Cells) -> bool:
    """Test some triples of a table whose first row and column are an identity's, where it can."""
    index = {cell: i for i, cell in enumerate(cells[0][: len(cells)])}

    def product(a: str, b: str) -> str:
        return cells[index[a]][index[b]] if a in index and b in index else ""

    some = list(index)[:: 1 + len(index) // 20]
    triples = itertools.product(some, repeat=3)
    pairs = ((product(product(a, b), c), product(a, product(b, c))) for a, b, c in triples)
    return all(one == other for one, other in pairs if one and other)
