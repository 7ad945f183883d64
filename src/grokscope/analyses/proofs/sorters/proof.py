"""A proof that a one-layer model sorts most sets of values, in whatever order they are given.

`cases` proves each step, given the right answer so far. By induction, greedy decoding sorts every
set whose steps all hold. Sets are counted as exact integers.
"""

import math
from typing import NamedTuple

import numpy as np

from grokscope.analyses.proofs.sorters.cases import Budget, Cases, UnprovenCases
from grokscope.analyses.proofs.sorters.margins import list_margins
from grokscope.analyses.proofs.sorters.rounding import Rounding
from grokscope.analyses.proofs.sorters.slots import Slots
from grokscope.tasks.sequences.sorting.sorter import Sorter

_ROWS = 2**26  # that splitting may make in all
_SHARE_PER_ROW = 2e-8  # of all sets, below which a split is not worth its time
_DEEP = 8  # times the effort
_OVERHEAD = 100_000  # terms that take as long as the calls for one position


class Proof(NamedTuple):
    length: int
    sets: int
    """How many sets of values there are."""
    unrefined: int
    """The sets for which no case had to be split."""
    gaps: list[UnprovenCases]

    @property
    def by_step(self) -> list[int]:
        """The sets that are proven at each step."""
        lost = (sum(g.sets for g in self.gaps if g.step == t) for t in range(self.length))
        return [self.sets - count for count in lost]

    @property
    def proven(self) -> int:
        """A lower bound on the sets that are proven at all steps."""
        return max(self.unrefined, self.sets - sum(gap.sets for gap in self.gaps))


def cost(length: int, values: int, heads: int) -> int:
    """Return about how many terms `prove` computes."""
    spare = values - length + 1
    return heads * length * _queries(length, values) * (spare * values**2 // 2 + _OVERHEAD)


def _queries(length: int, values: int) -> int:
    return (values - length + 1) * (length - 1) + 1


def prove(
    sorter: Sorter, length: int, values: int, rounding: Rounding, *, deep: bool = False
) -> Proof:
    slots, sets = Slots(sorter, length, rounding), math.comb(values, length)
    in_list, gaps = list_margins(slots), list[UnprovenCases]()
    effort, lost = _DEEP if deep else 1, 0
    ways = np.zeros(values, object)  # to reach each last value through cases that hold unsplit
    for t in range(length):
        before, ways = ways, np.zeros(values, object)
        for q in range(t - 1, values - length + t) if t else [-1]:
            # Half of the budget is shared equally, and half by the number of sets.
            count = math.comb(q, t - 1) * math.comb(values - 1 - q, length - t) if t else sets
            share = (1 / _queries(length, values) + count / (sets * length)) / 2
            rows = int(share * _ROWS * effort) if lost < sets else 0  # nothing is left to gain
            budget = Budget(rows, sets * _SHARE_PER_ROW / effort)
            holding, unproven = Cases(slots, in_list, values, t, q).settle(budget)
            ways[holding] += before[q] if t else 1
            gaps += unproven
            lost += sum(gap.sets for gap in unproven)
    return Proof(length, sets, ways.sum(), gaps)
