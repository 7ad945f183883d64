"""Permutation groups. Products apply the left factor first: `(ab)[i] = b[a[i]]`."""

import re
from collections.abc import Sequence
from typing import TypeAlias

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import Cayley, check_order, tabulate

Permutation: TypeAlias = tuple[int, ...]

MAX_POINTS = 1000

# The paper numbers elements as SymPy 1.14 lists them, which depends on SymPy's internals. These
# coset representatives of its stabiliser chains freeze that order.
_CHAINS = {
    "S2": ["01 10"],
    "S3": ["012 120 201", "012 021"],
    "S4": ["0123 1230 2301 3120", "0123 0231 0312", "0123 0132"],
    "S5": [
        "01234 12340 23401 34012 41230",
        "01234 02143 03412 04123",
        "01423 01234 01243",
        "01234 01432",
    ],
    "S6": [
        "012345 123450 234501 345012 451230 512340",
        "012345 021354 031254 045123 051234",
        "013524 012534 012345 012354",
        "012345 013542 015243",
        "012345 012543",
    ],
    "S7": [
        "0123456 1234560 2345601 3456012 4123650 5612340 6123450",
        "0123456 0213465 0312645 0412365 0561234 0612345",
        "0134625 0126435 0123645 0123456 0123465",
        "0123456 0134652 0146253 0164352",
        "0124356 0123456 0123654",
        "0123456 0126453",
    ],
    "A3": ["012 120 201"],
    "A4": ["0123 1203 2013 3021", "0123 0231 0312"],
    "A5": ["01234 12340 23401 34012 42130", "01234 02143 03124 04213", "01234 01342 01423"],
    "A6": [
        "012345 120345 201345 302451 401235 502341",
        "012345 023451 034512 042351 053412",
        "012345 013425 014235 015324",
        "012345 012453 012534",
    ],
    "A7": [
        "0123456 1203456 2013456 3204561 4315602 5426013 6314502",
        "0315624 0123456 0134562 0145623 0156234 0164523",
        "0123456 0324561 0425613 0526134 0624513",
        "0123456 0124536 0125346 0126435",
        "0123456 0123564 0123645",
    ],
}


def symmetric_or_alternating(letter: str, degree: int) -> Cayley:
    """Build S_n or A_n in SymPy's order: products of one representative from each level."""
    elements = [tuple(range(degree))]
    for level in reversed(_CHAINS.get(f"{letter}{degree}", [])):
        elements = [compose(p, tuple(map(int, u))) for p in elements for u in level.split()]
    return permutation_group(elements, range(degree))


def permutation_group(elements: Sequence[Permutation], points: Sequence[int]) -> Cayley:
    """Build the table of these permutations. Labels show position i as `points[i]`."""
    return tabulate(elements, compose, lambda p: cycle_notation(p, points))


def compose(a: Permutation, b: Permutation) -> Permutation:
    return tuple(map(b.__getitem__, a))


def generate(generators: Sequence[Permutation], degree: int) -> list[Permutation]:
    """Return the generated group's elements in lexicographic order, which is GAP's."""
    found, needed = {tuple(range(degree))}, []
    for generator in generators:
        if generator in found:
            continue
        needed.append(generator)
        queue = list(found)
        for x in queue:
            fresh = {compose(x, s) for s in needed} - found
            found |= fresh
            queue += fresh
            check_order(len(found), "The group with those generators")
    return sorted(found)


def cycle_notation(permutation: Permutation, points: Sequence[int]) -> str:
    cycles, seen = [], set()
    for start in range(len(permutation)):
        cycle, point = [], start
        while point not in seen:
            seen.add(point)
            cycle.append(str(points[point]))
            point = permutation[point]
        if len(cycle) > 1:
            cycles.append(f"({' '.join(cycle)})")
    return "".join(cycles) or "()"


def are_cycles(labels: Sequence[str]) -> bool:
    return all(re.fullmatch(r"(\([0-9, ]*\))+", label) for label in labels)


def check_points(count: int) -> None:
    if count > MAX_POINTS:
        raise GrokscopeError(f"Generators may move up to {MAX_POINTS:,} points, not {count:,}.")
