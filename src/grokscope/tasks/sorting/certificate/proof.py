"""A proof that a one-head model sorts most sets of values, in whatever order they are given.

A *case* is a step t of the answer with the last value q and the next value y. The other values are
unknown, but lie below q or above y, so the worst of them bound the sum in `margins`. A case that
fails is split on one more neighbour, until it holds, is a single set, or the budget is spent. By
induction, greedy decoding sorts every set whose steps all hold.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from grokscope.tasks.sorting.certificate.margins import Margins, Slots
from grokscope.tasks.sorting.sorter import Sorter

_TINY = 1e-200  # more than all the terms that underflow
_BRANCHES = 2**22  # cases that splitting may make, shared equally between all t and q
_OVERHEAD = 100_000  # terms that take as long as the calls for one position


class UnprovenCases(NamedTuple):
    """Unproven cases: at `step`, the sorted lists that hold one of `runs` from place `first` on."""

    step: int
    first: int
    runs: Int[np.ndarray, "cases known"]
    shares: Float[np.ndarray, "cases"]
    """Of all sets."""


class Proof(NamedTuple):
    gaps: list[UnprovenCases]
    unrefined: float
    """The share of sets for which no case had to be split."""
    length: int

    @property
    def by_step(self) -> list[float]:
        lost = [sum(g.shares.sum() for g in self.gaps if g.step == t) for t in range(self.length)]
        return [max(0.0, 1 - float(share)) for share in lost]

    @property
    def share(self) -> float:
        return max(self.unrefined, 1 - sum(float(gap.shares.sum()) for gap in self.gaps))


def cost(length: int, values: int) -> int:
    """About how many terms `prove` computes."""
    spare = values - length + 1
    return length * _queries(length, values) * (spare * values**2 // 2 + _OVERHEAD)


def _queries(length: int, values: int) -> int:
    return (values - length + 1) * (length - 1) + 1


def prove(sorter: Sorter, length: int, values: int) -> Proof:
    slots, gaps = Slots(sorter, length), list[UnprovenCases]()
    ways, is_whole = np.zeros(values), True  # to reach each last value through cases that hold
    for t in range(length):
        before, ways = ways, np.zeros(values)
        for q in range(t - 1, values - length + t) if t else [-1]:
            cases = _Cases(slots, values, t, q)
            holds, found = cases.settle(_BRANCHES // _queries(length, values))
            ways[cases.ys] += holds.numpy() * (before[q] if t else 1)
            gaps += found
            is_whole &= bool(holds.all())
    return Proof(gaps, 1.0 if is_whole else ways.sum() / math.comb(values, length), length)


class _Open(NamedTuple):
    """Cases, each with its known values in order and the sum of their terms."""

    y: Int[Tensor, "cases"]
    """As an index into `_Cases.ys`."""
    run: Int[Tensor, "cases known"]
    total: Float[Tensor, "cases z"]

    def where(self, chosen: Tensor) -> "_Open":
        return _Open(*(part[chosen] for part in self))


class _Cases:
    """All those of one step and one last value, which is -1 at the first step."""

    def __init__(self, slots: Slots, values: int, t: int, q: int) -> None:
        sorter, n = slots.sorter, slots.length
        self.ys = range(q + 1, values - n + t + 1)
        self._values, self._length, self._t = values, n, t
        mid = sorter.offset + n
        margins = Margins(slots, mid + t, q if t else sorter.mid, self.ys)
        self._given = given = margins.anywhere(slice(values))
        ys = torch.arange(len(self.ys), device="cpu")

        def single(position: int, token: int) -> Tensor:
            return margins.at(position, slice(token, token + 1))[0]

        total = given[ys + q + 1, ys] + single(mid, sorter.mid)
        total += 0 if sorter.start is None else single(0, sorter.start)
        total += given[q] + single(mid + t, q) if t else 0
        total[ys, ys + q + 1] = torch.inf  # y need not beat itself
        run = torch.stack([0 * ys + q, ys + q + 1], 1)
        self._roots = _Open(ys, run if t else run[:, 1:], total)

        # A value below q has been written too, at a position that its rank decides.
        self._lower = [given[:q] + margins.at(mid + k, slice(q)) for k in range(1, t)]
        self._below = _least_sums(self._lower)
        self._above = _least_sums([given[q + 1 :].flip(0)] * (n - t - 1))

    def settle(self, budget: int) -> tuple[Bool[Tensor, "y"], list[UnprovenCases]]:
        """Which cases hold as they are, and what is left of the others after splitting."""
        below, above = max(self._t - 1, 0), self._length - self._t - 1
        holds = self._hold(self._roots, below, above)
        return holds, [*self._refine(self._roots.where(~holds), below, above, budget)]

    def _hold(self, cases: _Open, below: int, above: int) -> Bool[Tensor, "cases"]:
        total = cases.total
        if below:
            total = total + self._below[below - 1][cases.run[:, 0] - 1, cases.y]
        if above:
            total = total + self._above[above - 1][self._values - 2 - cases.run[:, -1], cases.y]
        return (total > _TINY).all(-1)  # false for NaN

    def _refine(self, cases: _Open, below: int, above: int, budget: int) -> Iterator[UnprovenCases]:
        """`below` and `above` count the values that are still unknown."""
        upwards, values = True, torch.arange(self._values, device="cpu")
        while len(cases.y) and below + above:
            upwards = not below or (upwards and above > 0)
            if upwards:
                fits = (values > cases.run[:, -1:]) & (values <= self._values - above)
            else:
                fits = (values < cases.run[:, :1]) & (values >= below - 1)
            largest = torch.from_numpy(np.argsort(-self._shares(cases, below, above)))
            is_split = torch.empty_like(fits[:, 0])
            is_split[largest] = fits[largest].sum(1).cumsum(0) <= budget
            yield from self._as_unproven(cases.where(~is_split), below, above)

            parents, added = (fits & is_split[:, None]).nonzero().T
            y, run, total = cases.where(parents)
            budget -= len(parents)
            total += (self._given if upwards else self._lower[below - 1])[added, y]
            run = torch.cat([run, added[:, None]] if upwards else [added[:, None], run], 1)
            below, above, upwards = below - (not upwards), above - upwards, not upwards
            cases = _Open(y, run, total)
            cases = cases.where(~self._hold(cases, below, above))
        yield from self._as_unproven(cases, below, above)

    def _as_unproven(self, cases: _Open, below: int, above: int) -> Iterator[UnprovenCases]:
        if len(cases.y):
            yield UnprovenCases(
                self._t, below, cases.run.numpy(), self._shares(cases, below, above)
            )

    def _shares(self, cases: _Open, below: int, above: int) -> Float[np.ndarray, "cases"]:
        lower, upper = (
            np.array([math.comb(room, count) for room in range(self._values)], float)
            for count in (below, above)
        )
        run, sets = cases.run.numpy(), math.comb(self._values, self._length)
        return np.asarray(lower[run[:, 0]] * upper[self._values - 1 - run[:, -1]] / sets)


def _least_sums(terms: list[Tensor]) -> list[Float[Tensor, "token y z"]]:
    """Entry [k][i] is the least sum of k + 1 tokens up to i, the j-th of them from `terms[j]`."""
    sums: list[Tensor] = []
    for one in terms:
        if sums:
            one = torch.cat([torch.full_like(one[:1], torch.inf), one[1:] + sums[-1][:-1]])
        sums.append(torch.from_numpy(np.minimum.accumulate(one.numpy())))
    return sums
