"""Recovering a group from a Latin square whose rows, columns and entries are numbered separately.

Subtraction, division and separately shuffled vocabularies all give such tables.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.axioms import check_group
from grokscope.groups.cayley import Cayley, Elements, Table

MOST_WRONG = 0.1
"""The share of the entries that `mend` may change."""

_VOTES, _ROUNDS = 25, 6


class Numbering(NamedTuple):
    """For each element: its row index, its column index, and its value as an entry."""

    left: Elements
    right: Elements
    out: Elements

    def reindexed(self, elements: Elements) -> "Numbering":
        return Numbering(*(numbers[elements] for numbers in self))


def mend(table: Table) -> Table | None:
    """Correct a few wrong entries to get a renumbered group table. Return None if that fails."""
    mended, rng = table, np.random.default_rng(0)
    for _ in range(_ROUNDS):
        with suppress(GrokscopeError):
            if _is_latin(mended):
                check_group(normalise(mended, 0)[0].table, [""] * len(table), "")
                return mended if np.mean(mended != table) <= MOST_WRONG else None
        mended = _majority_vote(mended, rng)
    return None


def normalise(latin: Table, identity: int) -> tuple[Cayley, Numbering]:
    """Reorder the rows and columns so that the entry `identity` becomes the identity element."""
    right = np.argsort(latin[identity])
    left = np.argsort(latin[:, right[identity]])
    return Cayley(latin[np.ix_(left, right)]), Numbering(left, right, np.arange(len(latin)))


def _is_latin(table: Table) -> bool:
    return all((np.sort(lines) == np.arange(len(table))).all() for lines in (table, table.T))


def _majority_vote(table: Table, rng: np.random.Generator) -> Table:
    """Replace each entry by a majority vote over estimates ab = (ax)(x⁻¹b), for random x.

    The Boyer-Moore algorithm finds the majority without storing the estimates.
    """
    n = len(table)
    leader, lead = table.copy(), np.ones((n, n), np.int8)
    for a, b, moved in rng.integers(n, size=(_VOTES, 3)):
        # Let x take row a to the row `moved`. That fixes where it takes every column and row.
        columns = _positions(table[moved])[table[a]]
        rows = _positions(table[:, columns[b]])[table[:, b]]
        estimate, is_valid = table[np.ix_(rows, columns)], np.outer(rows >= 0, columns >= 0)
        np.copyto(leader, estimate, where=is_valid & (lead == 0))
        lead += is_valid * np.where(leader == estimate, 1, -1).astype(np.int8)
    return leader


def _positions(line: Elements) -> Elements:
    """Return each value's position in a row or column, or -1 if it is absent or repeated."""
    positions = np.full(len(line), -1)
    positions[line] = np.arange(len(line))
    return np.where(np.bincount(line, minlength=len(line)) == 1, positions, -1)
