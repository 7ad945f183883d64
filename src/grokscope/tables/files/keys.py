"""Evidence that some columns are the inputs of a list: no two examples agree on all of them."""

import itertools
import math
import random
from collections.abc import Sequence

from grokscope.tables.files.cells import Row
from grokscope.tables.plain import MAX_INPUTS

_COLLISIONS = 5  # expected by chance. None at all then happens less than once in 100 times
_SAMPLE = 20_000
_MOST_COLUMNS = 8


def distinct_rows(body: list[Row], columns: Sequence[int]) -> list[tuple[str, ...]]:
    """Return the different rows within these columns, or those of a sample if there are many."""
    rows = body if len(body) <= _SAMPLE else random.Random(0).sample(body, _SAMPLE)
    return list({tuple(row.cells[j] for j in columns) for row in rows})


def is_key(rows: list[tuple[str, ...]], chosen: Sequence[int], repeats: float = 0) -> bool:
    """Return whether the rows differ in the chosen places, far more than they would by chance.

    `repeats` is the share of the expected repeats that may occur.
    """
    sizes = [len({row[i] for row in rows}) for i in chosen]
    cells = math.prod(sizes)
    found = len({tuple(row[i] for i in chosen) for row in rows})
    if found == len(rows) == cells > max(sizes):
        return True  # every combination, once
    by_chance = len(rows) + cells * math.expm1(len(rows) * math.log1p(-1 / (cells + 1)))
    is_enough = math.comb(len(rows), 2) >= _COLLISIONS * cells
    return is_enough and len(rows) - found <= repeats * by_chance


def smaller_keys(body: list[Row], columns: list[int], at_least: int = 1) -> list[list[int]]:
    """Return the smallest proper subsets of the columns that fix all the others."""
    if len(columns) <= at_least:
        return []
    places = range(min(len(columns), _MOST_COLUMNS))
    rows = distinct_rows(body, columns[: 2 * _MOST_COLUMNS])
    for size in range(at_least, min(len(columns) - 1, MAX_INPUTS) + 1):
        if keys := [one for one in itertools.combinations(places, size) if is_key(rows, one)]:
            return [[columns[i] for i in key] for key in keys]
    return []


def values_recur(rows: list[tuple[str, ...]]) -> bool:
    """Return whether each input's values recur, while their combinations mostly do not."""
    *inputs, _ = zip(*rows, strict=True)
    recur = len(inputs) == 1 or all(2 <= len(set(one)) <= len(rows) / 2 for one in inputs)
    return recur and len(set(zip(*inputs, strict=True))) >= 0.75 * len(rows)
