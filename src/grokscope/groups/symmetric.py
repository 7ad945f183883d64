"""Symmetric and alternating groups. Products apply the left factor first: `(ab)[i] = b[a[i]]`."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from jaxtyping import Int

from grokscope.groups.group import Group

# The paper numbers elements as SymPy 1.14 lists them, which depends on SymPy's internals. These
# coset representatives of its stabiliser chains freeze that order: see `_elements`.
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

_PAPER_NAMES = {
    (2, 2, 1): "5d_a",
    (3, 2): "5d_b",
    (3, 1, 1): "6d",
    (3, 3): "5d_a",
    (2, 2, 2): "5d_b",
}


def symmetric(n: int) -> Group:
    """All permutations of 0..n-1."""
    elements = _elements(f"S{n}", n)
    labels = [cycle_notation(p) for p in elements]
    return Group(_table(elements), name=f"S{n}", labels=labels, namer=partial(_partition, elements))


def alternating(n: int) -> Group:
    """The even permutations of 0..n-1."""
    elements = _elements(f"A{n}", n)
    labels = [cycle_notation(p) for p in elements]
    return Group(_table(elements), name=f"A{n}", labels=labels, namer=partial(_standard, elements))


def cycle_notation(permutation: Int[np.ndarray, "degree"]) -> str:
    cycles, seen = [], set()
    for start in range(len(permutation)):
        cycle, point = [], start
        while point not in seen:
            seen.add(point)
            cycle.append(str(point))
            point = int(permutation[point])
        if len(cycle) > 1:
            cycles.append(f"({' '.join(cycle)})")
    return "".join(cycles) or "()"


def _elements(name: str, degree: int) -> Int[np.ndarray, "n degree"]:
    """All products of one representative from each level, with the first level varying fastest."""
    elements = [np.arange(degree)]
    for level in reversed(_CHAINS.get(name, [])):
        representatives = [np.array(list(map(int, digits))) for digits in level.split()]
        elements = [u[p] for p in elements for u in representatives]
    return np.array(elements)


def _table(elements: Int[np.ndarray, "n degree"]) -> Int[np.ndarray, "n n"]:
    degree = elements.shape[1]
    places = degree ** np.arange(degree)
    index = np.zeros(degree**degree, np.int64)
    index[elements @ places] = np.arange(len(elements))
    return np.stack([index[elements[:, a] @ places] for a in elements])


def _fixed_points(elements: Int[np.ndarray, "n degree"]) -> Int[np.ndarray, "n"]:
    return np.asarray((elements == np.arange(elements.shape[1])).sum(axis=1))


def _standard(elements: Int[np.ndarray, "n degree"], character: np.ndarray) -> tuple[str, ...]:
    return ("standard",) if np.allclose(character, _fixed_points(elements) - 1) else ()


def _partition(elements: Int[np.ndarray, "n degree"], character: np.ndarray) -> tuple[str, ...]:
    """Find an irrep's Young diagram from its dimension and its character on a transposition.

    The hook length formula gives the first. By Frobenius, the second is the dimension times the
    sum of (column - row) over the diagram's boxes, over the number of transpositions.
    """
    n = elements.shape[1]
    dim = round(character.max())
    swap = int(np.argmax(_fixed_points(elements) == n - 2))
    content = round(character[swap] * math.comb(n, 2) / dim)
    (shape,) = (shape for shape in _partitions(n, n) if _invariants(shape) == (dim, content))
    written = f"[{','.join(map(str, shape))}]"
    if len(shape) == n:
        return "sign", written
    if shape == (n - 1, 1):
        return "standard", written
    if len(shape) == n - 1:
        return "standard_sign", written
    return (written, _PAPER_NAMES[shape]) if shape in _PAPER_NAMES else (written,)


def _invariants(shape: tuple[int, ...]) -> tuple[int, int]:
    boxes = [(row, column) for row, length in enumerate(shape) for column in range(length)]
    hooks = [shape[i] - j + sum(length > j for length in shape[i + 1 :]) for i, j in boxes]
    return math.factorial(len(boxes)) // math.prod(hooks), sum(j - i for i, j in boxes)


def _partitions(n: int, largest: int) -> Iterator[tuple[int, ...]]:
    if n == 0:
        yield ()
    for first in range(min(n, largest), 0, -1):
        for rest in _partitions(n - first, first):
            yield (first, *rest)
