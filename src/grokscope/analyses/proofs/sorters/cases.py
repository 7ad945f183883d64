"""Proving one step of the answer for all lists with a given last value q.

A *case* is a run of neighbouring values in the sorted list, at first just q and the next value y.
The other values are unknown, but lie below or above the run, so the worst of them bound the sums in
`margins`. A case that fails is split on one more neighbour, until it holds, is a single set, or the
budget is spent.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from grokscope.analyses.proofs.sorters.margins import (
    Levels,
    Margins,
    Pairs,
    is_proven,
    levels_above,
    raised,
)
from grokscope.analyses.proofs.sorters.slots import Slots

_ROUNDS = 3, 4  # levels in each search for the heads' floors, before any case is split
_LEVELS = 5  # while cases are split
_SUMS = 2**22  # that one round of splitting may make, which bounds the memory


class Budget(NamedTuple):
    """Limits on splitting. A *row* is one case with one rival z."""

    rows: int
    sets_per_row: float
    """A case is split only if it holds this many sets for each row that it would make."""


class UnprovenCases(NamedTuple):
    """Unproven cases: at `step`, the sorted lists that hold one of `runs` from place `first` on."""

    step: int
    first: int
    runs: Int[np.ndarray, "cases known"]
    sets: int
    """How many sets of values they hold in all."""


class _Sums(NamedTuple):
    """Lower bounds on the terms of some pairs, at some levels."""

    known: Float[np.ndarray, "level head pair"]
    """The sum for START, MID, q and y."""
    above: Float[np.ndarray, "value level head pair"]
    """Each value's term in the list, from the largest value down to q + 1."""
    below: list[Float[np.ndarray, "value level head pair"]]
    """By rank, the terms of each value below q: one in the list and one in the answer."""
    least_above: Float[np.ndarray, "count stop level head pair"]
    least_below: Float[np.ndarray, "count stop level head pair"]


class _Open(NamedTuple):
    """Cases that are not yet proven, with one row for each rival that is not yet beaten."""

    runs: Int[np.ndarray, "cases known"]
    case: Int[np.ndarray, "rows"]
    pair: Int[np.ndarray, "rows"]
    known: Float[np.ndarray, "level head rows"]

    def where(self, rows: Bool[np.ndarray, "rows"]) -> "_Open":
        kept, case = np.unique(self.case[rows], return_inverse=True)
        return _Open(self.runs[kept], case, self.pair[rows], self.known[..., rows])


class Cases:
    """All the cases of step t and last value q, which is -1 at the first step."""

    def __init__(self, slots: Slots, in_list: np.ndarray, values: int, t: int, q: int) -> None:
        self._slots, self._values, self._t, self._q = slots, values, t, q
        self._below, self._above = max(t - 1, 0), slots.length - t - 1
        self._mid = slots.inputs.stop
        self._margins = Margins(slots, in_list, self._mid + t, q if t else slots.sorter.mid)
        self.ys = np.arange(q + 1, values - self._above)

    def settle(self, budget: Budget) -> tuple[Int[np.ndarray, "y"], list[UnprovenCases]]:
        """Return the next values that hold unsplit, and what splitting leaves of the others."""
        index, z = np.nonzero(self.ys[:, None] != np.arange(len(self._slots.bias.low)))
        pairs = Pairs(self.ys[index], z)
        floors = self._least_margins(pairs)
        for count in _ROUNDS if self._slots.heads > 1 else [1]:
            pairs, floors = _unproven(pairs, floors)
            levels = levels_above(floors, count)
            sums = self._sums(pairs, levels)
            cases = self._roots(pairs, sums)
            floors = raised(floors, levels, self._worst(cases, sums, self._below, self._above))
        pairs, floors = _unproven(pairs, floors)
        return np.setdiff1d(self.ys, pairs.y), [*self._refine(pairs, floors, budget)]

    def _least_margins(self, pairs: Pairs) -> Float[np.ndarray, "head pair"]:
        """Return each head's least F in any slot, which no weighted mean can be below."""
        everything = slice(self._values)
        terms = [self._margins.in_list(everything, pairs)]
        terms += [self._margins.at(p, slice(k, k + 1), pairs) for p, k in self._fixed_slots()]
        terms += [self._margins.at(self._mid + k, slice(self._q), pairs) for k in range(1, self._t)]
        return np.asarray(np.min([one.margin.min(0) for one in terms], 0))

    def _fixed_slots(self) -> Iterator[tuple[int, int]]:
        """Yield the position and token of START, MID and the query."""
        sorter = self._slots.sorter
        if sorter.start is not None:
            yield 0, sorter.start
        yield self._mid, sorter.mid
        if self._t:
            yield self._mid + self._t, self._q

    def _sums(self, pairs: Pairs, levels: Levels) -> _Sums:
        margins, q = self._margins, self._q
        given = margins.in_list(slice(self._values), pairs).at(levels)
        known = np.take_along_axis(given, pairs.y[None, None, None], 0)[0]
        if self._t:
            known += given[q]
        for position, token in self._fixed_slots():
            known += margins.at(position, slice(token, token + 1), pairs).at(levels)[0]
        above = given[q + 1 :][::-1]
        written = (margins.at(self._mid + k, slice(q), pairs) for k in range(1, self._t))
        below = [given[:q] + terms.at(levels) for terms in written]
        least_above = _least_sums([above] * self._above, levels.shape)
        return _Sums(known, above, below, least_above, _least_sums(below, levels.shape))

    def _roots(self, pairs: Pairs, sums: _Sums) -> _Open:
        ys, case = np.unique(pairs.y, return_inverse=True)
        runs = np.stack([np.full_like(ys, self._q), ys], 1) if self._t else ys[:, None]
        return _Open(runs, case, np.arange(len(case)), sums.known)

    def _worst(self, cases: _Open, sums: _Sums, below: int, above: int) -> Levels:
        """Return each row's least sum. `below` and `above` count the unknown values."""
        total = cases.known
        if below:
            stop = cases.runs[cases.case, 0]
            total = total + _rows(sums.least_below[below], stop, cases.pair)
        if above:
            stop = self._values - 1 - cases.runs[cases.case, -1]
            total = total + _rows(sums.least_above[above], stop, cases.pair)
        return total

    def _refine(self, pairs: Pairs, floors: np.ndarray, budget: Budget) -> Iterator[UnprovenCases]:
        """Split cases until they hold, first those with the most sets for each new row."""
        if not len(pairs.y):
            return
        levels = levels_above(floors, _LEVELS)
        sums = self._sums(pairs, levels)
        cases, below, above = self._roots(pairs, sums), self._below, self._above
        values, rows_left = np.arange(self._values), budget.rows
        while len(cases.runs) and below + above:
            upwards = self._is_above_larger(cases, sums, below, above)
            if upwards:
                fits = (values > cases.runs[:, -1:]) & (values <= self._values - above)
            else:
                fits = (values < cases.runs[:, :1]) & (values >= below - 1)
            costs = fits.sum(1) * np.bincount(cases.case)
            gains = self._counts(cases.runs, below, above).astype(float) / costs
            order, is_split = np.argsort(-gains), gains >= budget.sets_per_row
            is_split[order] &= costs[order].cumsum() <= min(rows_left, _SUMS // levels[..., 0].size)
            rows_left -= costs[is_split].sum()
            yield from self._as_unproven(cases.runs[~is_split], below, above)

            terms = sums.above if upwards else sums.below[below - 1]
            cases = self._split(cases, fits & is_split[:, None], terms, upwards)
            below, above = (below, above - 1) if upwards else (below - 1, above)
            worst = self._worst(cases, sums, below, above)
            reached = raised(floors[:, cases.pair], levels[..., cases.pair], worst)
            cases = cases.where(~is_proven(reached))
        yield from self._as_unproven(cases.runs, below, above)

    def _is_above_larger(self, cases: _Open, sums: _Sums, below: int, above: int) -> bool:
        """Return whether the unknown values above the runs weigh more than those below."""
        if not (below and above):
            return above > 0
        lowest = sums._replace(
            least_above=sums.least_above[:, :, :1], least_below=sums.least_below[:, :, :1]
        )
        unknown = cases._replace(known=np.zeros(1))
        upper = np.abs(self._worst(unknown, lowest, 0, above))
        lower = np.abs(self._worst(unknown, lowest, below, 0))
        total = upper + lower + np.abs(cases.known[:1]) + np.finfo(float).tiny
        return bool(((upper - lower) / total).mean() >= 0)

    def _split(
        self, cases: _Open, fits: Bool[np.ndarray, "cases value"], terms: np.ndarray, upwards: bool
    ) -> _Open:
        """Extend each run by each value that fits it, and add that value's terms."""
        parents, added = np.nonzero(fits)
        parts = [cases.runs[parents], added[:, None]]
        runs = np.hstack(parts if upwards else parts[::-1])
        child = fits.cumsum().reshape(fits.shape) - 1
        rows, value = np.nonzero(fits[cases.case])
        pair, index = cases.pair[rows], self._values - 1 - value if upwards else value
        known = cases.known[..., rows] + _rows(terms, index, pair)
        return _Open(runs, child[cases.case[rows], value], pair, known)

    def _as_unproven(self, runs: np.ndarray, below: int, above: int) -> Iterator[UnprovenCases]:
        if len(runs):
            yield UnprovenCases(self._t, below, runs, self._counts(runs, below, above).sum())

    def _counts(self, runs: np.ndarray, below: int, above: int) -> np.ndarray:
        """Return how many sets hold each run, as Python integers."""
        lower, upper = _binomials(self._values, below), _binomials(self._values, above)
        return np.asarray(lower[runs[:, 0]] * upper[self._values - 1 - runs[:, -1]])


def _unproven(pairs: Pairs, floors: np.ndarray) -> tuple[Pairs, np.ndarray]:
    is_open = ~is_proven(floors)
    return Pairs(pairs.y[is_open], pairs.z[is_open]), floors[:, is_open]


def _rows(table: np.ndarray, index: np.ndarray, pair: np.ndarray) -> Levels:
    return np.moveaxis(table[index, :, :, pair], 0, -1)


@cache
def _binomials(values: int, count: int) -> np.ndarray:
    return np.array([math.comb(room, count) for room in range(values)], object)


def _least_sums(terms: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Entry [k, i] is the least sum of k values among the first i, the j-th from `terms[j]`."""
    count = len(terms[0]) if terms else 0
    sums = np.empty((len(terms) + 1, count + 1, *shape))
    sums[0] = 0
    for k, one in enumerate(terms):
        sums[k + 1, k] = np.inf
        for i in range(k, count - len(terms) + k + 1):  # later ones leave no room for the rest
            np.minimum(sums[k + 1, i], sums[k, i] + one[i], out=sums[k + 1, i + 1])
    return sums
