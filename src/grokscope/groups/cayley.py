"""A multiplication (Cayley) table, and the properties that are computed directly from it."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np
from jaxtyping import Bool, Int

from grokscope.errors import GrokscopeError

MAX_ORDER = 5040

Elements: TypeAlias = Int[np.ndarray, "k"]
Mask: TypeAlias = Bool[np.ndarray, "n"]
Table: TypeAlias = Int[np.ndarray, "n n"]
Element = TypeVar("Element", bound=Hashable)


def check_order(order: int, what: str) -> None:
    if order > MAX_ORDER:
        raise GrokscopeError(f"{what} has more than {MAX_ORDER:,} elements, which is the limit.")


def frozen(array: np.ndarray) -> np.ndarray:
    """Make an array read-only, because cached results are shared."""
    array.flags.writeable = False
    return array


class Cayley:
    """A table that is assumed to be a group. `Group` checks that, and adds irreps and subgroups."""

    def __init__(self, table: Table, labels: Sequence[str] | None = None) -> None:
        self.table = frozen(table)
        self.labels = tuple(map(str, range(len(table)) if labels is None else labels))

    @property
    def order(self) -> int:
        return len(self.table)

    @cached_property
    def identity(self) -> int:
        """The index of the identity, which need not be 0."""
        return int(np.argmax(self.table[0] == 0))

    @cached_property
    def inverses(self) -> Int[np.ndarray, "n"]:
        return frozen(np.argmax(self.table == self.identity, axis=1))

    @cached_property
    def element_orders(self) -> Int[np.ndarray, "n"]:
        orders = np.zeros(self.order, np.int64)
        for g in range(self.order):
            if not orders[g]:
                cycle = powers(self, g)
                orders[cycle] = len(cycle) // np.gcd(np.arange(len(cycle)), len(cycle))
        return frozen(orders)

    @cached_property
    def conjugacy_classes(self) -> tuple[Elements, ...]:
        """The conjugacy classes, sorted by the order of their elements and then by size."""
        classes, seen = [], np.zeros(self.order, bool)
        for g in range(self.order):
            if not seen[g]:
                classes.append(frozen(np.unique(self.table[self.table[:, g], self.inverses])))
                seen[classes[-1]] = True
        return tuple(sorted(classes, key=lambda c: (self.element_orders[c[0]], len(c))))

    @property
    def is_abelian(self) -> bool:
        return len(self.conjugacy_classes) == self.order

    @cached_property
    def generators(self) -> tuple[int, ...]:
        """A few elements that generate the group, though not always the fewest."""
        chosen: list[int] = []
        reached = np.arange(self.order) == self.identity
        while not reached.all():
            chosen.append(int(np.argmax(self.element_orders * ~reached)))
            reached = closure(self.table, reached, chosen)
        return tuple(chosen)


def powers(group: Cayley, g: int) -> Elements:
    """Return the distinct powers of g: e, g, g², ..."""
    found, column = [group.identity], group.table[:, g]
    while (following := int(column[found[-1]])) != group.identity:
        found.append(following)
    return np.array(found)


def closure(table: Table, start: Mask, generators: Sequence[int]) -> Mask:
    """Return the subgroup with these generators, as a mask. `start` marks some of its elements."""
    reached, frontier, factors = start.copy(), np.flatnonzero(start), list(generators)
    while True:
        fresh = np.zeros_like(reached)
        fresh[table[frontier[:, None], factors]] = True
        frontier = np.flatnonzero(fresh > reached)
        if not len(frontier):
            return reached
        reached |= fresh
        # Also multiplying by a new element cuts the number of rounds, as repeated squaring does.
        factors.append(frontier[-1])


def spanning_tree(identity: int, actions: Sequence[Elements]) -> Iterator[tuple[int, int, int]]:
    """Search breadth-first from the identity. Yield (g, s, h) for each new h = `actions[s][g]`."""
    queue, seen, maps = [identity], {identity}, [action.tolist() for action in actions]
    for g in queue:
        for s, action in enumerate(maps):
            if (h := action[g]) not in seen:
                seen.add(h)
                queue.append(h)
                yield g, s, h


def table_from_rows(order: int, identity: int, rows: Sequence[Elements]) -> Table:
    """Build the whole table from the generators' rows, using (sg)x = s(gx)."""
    table = np.zeros((order, order), np.int64)
    table[identity] = np.arange(order)
    for g, s, h in spanning_tree(identity, rows):
        table[h] = rows[s][table[g]]
    return table


def tabulate(
    elements: Sequence[Element],
    product: Callable[[Element, Element], Element],
    label: Callable[[Element], str],
) -> Cayley:
    """Build the table of a group of Python values. `product` is called only for generators."""
    index = {element: i for i, element in enumerate(elements)}
    identity = next(i for i, x in enumerate(elements) if product(x, x) == x)
    rows, reached = [], {identity}
    for i, x in enumerate(elements):
        if i not in reached:
            rows.append(np.array([index[product(x, y)] for y in elements]))
            reached.update(h for _, _, h in spanning_tree(identity, rows))
    return Cayley(table_from_rows(len(elements), identity, rows), [label(x) for x in elements])
