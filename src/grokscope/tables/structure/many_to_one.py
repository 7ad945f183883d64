"""Fit T[a, b] = h(f(a) g(b)) in a group to a full table, with h many-to-one.

If the rows run over a whole group, every column is the first one, shifted. If the columns do too,
the shifts are among the permutations of rows and columns that leave the table unchanged. Those are
found by colour refinement, as a graph's automorphisms are.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from grokscope.groups.cayley import Cayley
from grokscope.tables.plain import PlainTable
from grokscope.tables.structure.core import Core
from grokscope.tables.structure.fit import Fit, fit, largest_order
from grokscope.tables.structure.result import Undecided
from grokscope.tables.structure.translations import regular_group
from grokscope.tables.symmetry import has_repeats

_MAX_STEPS = 4000  # refinements, in a small table
_MAX_CELLS_VISITED = 10**8
_ROUNDS = 3  # in one refinement
_QUESTION = "it is a group in disguise whose h is many-to-one, because"


def _shifts_of_first_column(values: np.ndarray, group: Cayley) -> np.ndarray | None:
    """Return for each column an element s with `values[x, column]` = `values[xs, 0]`, if all do."""
    first = values[:, 0]
    shifts = {first[group.table[:, s]].tobytes(): s for s in range(group.order)}
    found = np.array([shifts.get(column.tobytes(), -1) for column in values.T])
    return found if found.min() >= 0 else None


def _could_be_shifts(values: np.ndarray) -> bool:
    """Tell whether all columns hold the same values equally often, and some more than once."""
    ordered = np.sort(values, axis=0)
    return has_repeats(values.T[:1]) and bool((ordered == ordered[:, :1]).all())


def fit_many_to_one(table: PlainTable, core: Core) -> Fit | None:
    """Fit a group with one element for each row and column. Return None if there is none."""
    values = core.values
    sides = [_could_be_shifts(values), _could_be_shifts(values.T)]
    if not any(sides):
        return None
    if not all(sides) or values.shape[0] != values.shape[1] or len(values) > largest_order(table):
        raise Undecided(f"{_QUESTION} that search needs both inputs to cover the group")
    for permutations in _Automorphisms(values).regular_subgroups([]):
        if (opposite := regular_group(0, permutations)) is not None:
            group = Cayley(np.ascontiguousarray(opposite.table.T))  # shifts multiply on the right
            if (shifts := _shifts_of_first_column(values, group)) is not None:
                return fit(table, group, core.expand(np.arange(group.order), shifts))
    raise Undecided(f"{_QUESTION} its rows look alike but no group of shifts was found")


class _Automorphisms:
    """Permutations of the rows that some permutation of the columns undoes.

    A colour is a hash of what is known about a row. A collision can only lose a permutation or
    offer a wrong one, which the final check of the group rejects.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.n = len(values)
        self.weights = _hash(values.astype(np.uint64))
        self.steps_left = min(_MAX_STEPS, _MAX_CELLS_VISITED // values.size)
        # Mark rows one at a time until each has its own colour.
        self.colourings = [self.mark(np.zeros(self.n, np.uint64), 0)]
        self.marked = [0]
        while True:
            _, first, counts = np.unique(self.colourings[-1], return_index=True, return_counts=True)
            if counts.max() == 1:
                break
            self.marked.append(int(first[counts.argmax()]))
            self.colourings.append(self.mark(self.colourings[-1], self.marked[-1]))

    def mark(self, colours: np.ndarray, row: int) -> np.ndarray:
        """Give one row a colour of its own, and refine the others by how they relate to it."""
        self.steps_left -= 1
        if self.steps_left < 0:
            raise Undecided(f"{_QUESTION} the search for its symmetries reached its limit")
        colours = _hash(colours + (np.arange(self.n) == row))
        for _ in range(_ROUNDS):
            colours = _hash(colours + self.weights @ _hash(colours @ self.weights))
        return colours

    def moving(self, colours: np.ndarray, target: int, depth: int) -> Iterator[np.ndarray]:
        """Yield the permutations that take the row marked at this depth to the target."""
        colours, wanted = self.mark(colours, target), self.colourings[depth]
        if not np.array_equal(np.sort(colours), np.sort(wanted)):
            return
        if depth + 1 == len(self.marked):
            yield np.argsort(colours)[np.argsort(np.argsort(wanted))]
            return
        for row in np.flatnonzero(colours == wanted[self.marked[depth + 1]]).tolist():
            yield from self.moving(colours, row, depth + 1)

    def regular_subgroups(self, generators: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
        """Yield generators of groups that have exactly one way to move row 0 to each row."""
        if (orbit := _free_orbit(generators, self.n)) is None:
            return
        if len(orbit) == self.n:
            yield generators
            return
        target = min(set(range(self.n)) - orbit)
        for permutation in self.moving(np.zeros(self.n, np.uint64), target, 0):
            yield from self.regular_subgroups([*generators, permutation])


def _free_orbit(generators: Sequence[np.ndarray], n: int) -> set[int] | None:
    """Return the orbit of 0, or None if a product other than the identity fixes some point."""
    identity = np.arange(n)
    elements, queue = {0: identity}, [identity]
    for element in queue:
        for generator in generators:
            product = generator[element]
            if (known := elements.get(int(product[0]))) is None:
                if np.any(product == identity):
                    return None
                elements[int(product[0])] = product
                queue.append(product)
            elif not np.array_equal(known, product):
                return None
    return set(elements)


def _hash(x: np.ndarray) -> np.ndarray:
    """Scramble unsigned 64-bit integers, as the generator SplitMix64 does."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> 31))
