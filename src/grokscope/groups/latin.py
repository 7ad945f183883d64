"""The group behind a table whose rows, columns and entries may each be numbered in any way.

Subtraction, division and separately shuffled vocabularies all give such tables.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.axioms import check_group
from grokscope.groups.cayley import Cayley, Elements, Table

MOST_WRONG = 0.1
"""The share of the entries that mending may change."""

_VOTES, _ROUNDS = 25, 6


class Numbering(NamedTuple):
    """For each element, its row, its column, and the entry that stands for it."""

    left: Elements
    right: Elements
    out: Elements

    def reindexed(self, elements: Elements) -> "Numbering":
        return Numbering(*(numbers[elements] for numbers in self))


def mend(table: Table) -> Table | None:
    """The table of a group that differs from this in only a few entries, if there is one."""
    mended, rng = table, np.random.default_rng(0)
    for _ in range(_ROUNDS):
        with suppress(GrokscopeError):
            if _is_latin(mended):
                check_group(normalise(mended, 0)[0].table, [""] * len(table), "")
                return mended if np.mean(mended != table) <= MOST_WRONG else None
        mended = _vote(mended, rng)
    return None


def normalise(latin: Table, identity: int) -> tuple[Cayley, Numbering]:
    """Number each row and column by its product with the identity's. Entries keep their numbers."""
    right = np.argsort(latin[identity])
    left = np.argsort(latin[:, right[identity]])
    return Cayley(latin[np.ix_(left, right)]), Numbering(left, right, np.arange(len(latin)))


def _is_latin(table: Table) -> bool:
    return all((np.sort(lines) == np.arange(len(table))).all() for lines in (table, table.T))


def _vote(table: Table, rng: np.random.Generator) -> Table:
    """By associativity ab = (ax)(x⁻¹b), so each x gives a second opinion on every entry.

    The majority is found as Boyer and Moore do, without keeping the opinions.
    """
    n = len(table)
    leader, lead = table.copy(), np.ones((n, n), np.int8)
    for a, b, moved in rng.integers(n, size=(_VOTES, 3)):
        # Let x take row a to the row `moved`. That fixes where it takes every column and row.
        columns = _places(table[moved])[table[a]]
        rows = _places(table[:, columns[b]])[table[:, b]]
        opinion, is_valid = table[np.ix_(rows, columns)], np.outer(rows >= 0, columns >= 0)
        np.copyto(leader, opinion, where=is_valid & (lead == 0))
        lead += is_valid * np.where(leader == opinion, 1, -1).astype(np.int8)
    return leader


def _places(line: Elements) -> Elements:
    """Where each entry stands, or -1 unless it stands there alone."""
    places = np.full(len(line), -1)
    places[line] = np.arange(len(line))
    return np.where(np.bincount(line, minlength=len(line)) == 1, places, -1)
