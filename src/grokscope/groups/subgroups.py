"""Listing all subgroups, by adding one element at a time to those already found."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Int

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import Cayley, Elements, Mask, Table, closure, frozen, powers
from grokscope.groups.identify import identify

MAX_SUBGROUPS = 20_000
MAX_TRIALS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class Subgroup:
    """A subgroup. Its elements are indices of the whole group."""

    elements: Elements
    generators: tuple[int, ...]
    is_normal: bool
    _group: Cayley

    @property
    def order(self) -> int:
        return len(self.elements)

    @cached_property
    def name(self) -> str | None:
        """The name of a familiar group that it is isomorphic to, or None."""
        products = self._group.table[np.ix_(self.elements, self.elements)]
        position = np.zeros(self._group.order, np.int64)
        position[self.elements] = np.arange(self.order)
        return identify(Cayley(position[products]))

    @property
    def left_cosets(self) -> Int[np.ndarray, "index order"]:
        """One coset gH in each row. Rows are sorted by their smallest element."""
        return _cosets(self._group.table, self.elements)

    @property
    def right_cosets(self) -> Int[np.ndarray, "index order"]:
        """One coset Hg in each row. Rows are sorted by their smallest element."""
        return _cosets(self._group.table.T, self.elements)

    def __repr__(self) -> str:
        return f"<Subgroup {f'{self.name} ' if self.name else ''}of order {self.order}>"


def find_subgroups(group: Cayley, name: str) -> tuple[tuple[Subgroup, ...], ...]:
    """Return all subgroups, grouped into conjugacy classes and sorted by order."""
    extensions = _Extensions(group)
    trivial = np.arange(group.order) == group.identity
    classes, known = [_conjugates(group, trivial, ())], {_key(trivial)}
    trials = 0
    for first, *_ in classes:  # the list grows as we go
        members = _mask(group, first.elements)
        for g in extensions.candidates_for(members, first.generators):
            generators = (*first.generators, g)
            grown = closure(group.table, members, generators)
            if _key(grown) not in known:
                classes.append(_conjugates(group, grown, generators))
                known.update(_key(_mask(group, one.elements)) for one in classes[-1])
            trials += 1
            if len(known) > MAX_SUBGROUPS or trials > MAX_TRIALS:
                raise GrokscopeError(
                    f"{name} has too many subgroups to list: at least {len(known):,}. The search "
                    f"stops at {MAX_SUBGROUPS:,} subgroups or {MAX_TRIALS:,} trials."
                )
    return tuple(sorted(classes, key=lambda c: (c[0].order, len(c), c[0].elements.tolist())))


class _Extensions:
    """Chooses the elements to add to a subgroup H, skipping those that can give nothing new.

    Elements of prime power order generate every group. One of order p^k is needed only once its
    p-th power is in H. And g gives the same class as another generator of its cyclic group, as hg
    for h in H, and as its conjugates under the normaliser of H.
    """

    def __init__(self, group: Cayley) -> None:
        self._group = group
        self._first_generator = np.arange(group.order)
        self._pth_power: dict[int, int] = {}
        for g, order in enumerate(group.element_orders.tolist()):
            p = next((p for p in range(2, order + 1) if order % p == 0), 0)
            if p and pow(p, order, order) == 0 and self._first_generator[g] == g:
                cycle = powers(group, g)
                self._first_generator[cycle[np.arange(order) % p != 0]] = g
                self._pth_power[g] = cycle[p % order]
        self._candidates = np.array(list(self._pth_power.items()), np.int64).reshape(-1, 2).T

    def candidates_for(self, members: Mask, generators: tuple[int, ...]) -> Iterator[int]:
        table, inverses = self._group.table, self._group.inverses
        normaliser = _normaliser(self._group, members, generators)
        inside, covered = np.flatnonzero(members)[:, None], members.copy()
        candidates, pth_powers = self._candidates
        for g in candidates[members[pth_powers]].tolist():
            if not covered[g]:
                yield g
                alike = _mask(self._group, table[table[normaliser, g], inverses[normaliser]])
                covered[self._first_generator[table[inside, np.flatnonzero(alike)]]] = True


def _conjugates(group: Cayley, members: Mask, generators: tuple[int, ...]) -> tuple[Subgroup, ...]:
    table, elements = group.table, np.flatnonzero(members)
    conjugators = _cosets(table, _normaliser(group, members, generators))[:, 0]
    found = []
    for x in conjugators:
        conjugate = table[table[x], group.inverses[x]]
        images = tuple(conjugate[list(generators)].tolist())
        found.append(
            Subgroup(frozen(np.sort(conjugate[elements])), images, len(conjugators) == 1, group)
        )
    return tuple(sorted(found, key=lambda one: one.elements.tolist()))


def _normaliser(group: Cayley, members: Mask, generators: tuple[int, ...]) -> Elements:
    if group.is_abelian:
        return np.arange(group.order)
    conjugates = group.table[group.table[:, list(generators)], group.inverses[:, None]]
    return np.flatnonzero(members[conjugates].all(axis=1))


def _cosets(table: Table, elements: Elements) -> Int[np.ndarray, "index order"]:
    cosets = table[:, elements]
    return np.sort(cosets[cosets.min(1) == np.arange(len(table))])


def _mask(group: Cayley, elements: Elements) -> Mask:
    mask = np.zeros(group.order, bool)
    mask[elements] = True
    return mask


def _key(mask: Mask) -> bytes:
    return np.packbits(mask).tobytes()
