"""Standard families of groups, as tables. The order of their elements must never change."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np

from grokscope.groups.cayley import Cayley, tabulate
from grokscope.groups.rings import Ring, field

Entries: TypeAlias = tuple[int, ...]


def cyclic(n: int) -> Cayley:
    """The integers mod n under addition."""
    return tabulate(range(n), lambda a, b: (a + b) % n, str)


def units(n: int) -> Cayley:
    """The integers prime to n under multiplication mod n."""
    return tabulate([a for a in range(n) if math.gcd(a, n) == 1], lambda a, b: a * b % n, str)


def dihedral(m: int) -> Cayley:
    """The 2m symmetries of an m-gon."""
    return metacyclic(m, 2, twist=-1)


def dicyclic(m: int) -> Cayley:
    """The dicyclic group of order 4m, in which s² = r^m. For m = 2 it is the quaternion group."""
    made = metacyclic(2 * m, 2, twist=-1, carry=m)
    return Cayley(made.table, ["1", "i", "-1", "-i", "j", "k", "-j", "-k"]) if m == 2 else made


def metacyclic(m: int, k: int, *, twist: int, carry: int = 0) -> Cayley:
    """Element i + m j is r^i s^j, where r^m = e, s^k = r^carry and s r s⁻¹ = r^twist."""

    def product(x: Entries, y: Entries) -> Entries:
        overflow, j = divmod(x[1] + y[1], k)
        return (x[0] + pow(twist, x[1], m) * y[0] + overflow * carry) % m, j

    def word(x: Entries) -> str:
        factors = [g if n == 1 else f"{g}^{n}" for g, n in zip("rs", x, strict=True) if n]
        return " ".join(factors) or "e"

    elements: list[Entries] = [(i, j) for j in range(k) for i in range(m)]
    return tabulate(elements, product, word)


def heisenberg(n: int) -> Cayley:
    """The matrices [[1, a, c], [0, 1, b], [0, 0, 1]] mod n, labelled (a;b;c)."""

    def product(x: Entries, y: Entries) -> Entries:
        return (x[0] + y[0]) % n, (x[1] + y[1]) % n, (x[2] + y[2] + x[0] * y[1]) % n

    return tabulate(list(itertools.product(range(n), repeat=3)), product, _tuple_label)


def affine(ring: Ring) -> Cayley:
    """The maps x -> ax + b, labelled (a;b), multiplied as the matrices [[a, b], [0, 1]]."""

    def product(x: Entries, y: Entries) -> Entries:
        return ring.multiply(x[0], y[0]), ring.add(ring.multiply(x[0], y[1]), x[1])

    numbers = range(ring.size)
    invertible = [a for a in numbers if any(ring.multiply(a, b) == 1 % ring.size for b in numbers)]
    elements: list[Entries] = list(itertools.product(invertible, numbers))
    return tabulate(elements, product, _tuple_label)


def linear(d: int, q: int, *, special: bool, projective: bool) -> Cayley:
    """GL, SL, PGL or PSL of d x d matrices over a field, by their entries in lexicographic order.

    A projective element is represented by the first of its scalar multiples.
    """
    _, add, multiply, minus_one = field(q)
    scalars = range(1, q if projective else 2)
    kept = [s for s in scalars if not special or reduce(multiply, [s] * d) == 1]

    def normalise(matrix: Sequence[int]) -> Entries:
        return min(tuple(multiply(s, entry) for entry in matrix) for s in kept)

    def product(x: Entries, y: Entries) -> Entries:
        cells = itertools.product(range(0, d * d, d), range(d))
        return normalise([reduce(add, map(multiply, x[i : i + d], y[j::d])) for i, j in cells])

    def determinant(x: Entries, columns: Sequence[int]) -> int:
        """Expand the last rows, within these columns, along the first of them."""
        total, row = 0, x[d * (d - len(columns)) :]
        for j in reversed(columns):
            minor = determinant(x, [k for k in columns if k != j]) if len(columns) > 1 else 1
            total = add(multiply(row[j], minor), multiply(minus_one, total))
        return total

    def label(x: Entries) -> str:
        return f"[{'; '.join(' '.join(map(str, x[i * d : i * d + d])) for i in range(d))}]"

    wanted = range(1, 2 if special else q)
    matrices = itertools.product(range(q), repeat=d * d)
    chosen = {normalise(x) for x in matrices if determinant(x, range(d)) in wanted}
    return tabulate(sorted(chosen), product, label)


def direct_product(factors: Sequence[Cayley]) -> Cayley:
    """The direct product. Its elements are tuples, with the last factor varying fastest."""

    def combine(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        table: np.ndarray = left[:, None, :, None] * len(right) + right[None, :, None, :]
        return table.reshape(len(left) * len(right), -1)

    labels = [_tuple_label(parts) for parts in itertools.product(*(f.labels for f in factors))]
    return Cayley(reduce(combine, (factor.table for factor in factors)), labels)


def _tuple_label(parts: Sequence[object]) -> str:
    return f"({';'.join(map(str, parts))})"  # with commas, it would read as a cycle
