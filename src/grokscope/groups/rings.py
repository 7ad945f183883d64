"""Arithmetic for the entries of matrices: the integers mod n, and finite fields."""

import itertools
from collections.abc import Callable
from functools import cache
from typing import NamedTuple


class Ring(NamedTuple):
    """The elements are 0 to `size` - 1, and 0 and 1 act as usual."""

    size: int
    add: Callable[[int, int], int]
    multiply: Callable[[int, int], int]
    minus_one: int


def residues(n: int) -> Ring:
    return Ring(n, lambda a, b: (a + b) % n, lambda a, b: a * b % n, n - 1)


def prime_power(q: int) -> tuple[int, int] | None:
    """Return p and k with q = p^k, if there are any."""
    p = next((p for p in range(2, q + 1) if q % p == 0), None)
    return next(((p, k) for k in range(1, q.bit_length()) if p and p**k == q), None)


def is_prime(n: int) -> bool:
    return prime_power(n) == (n, 1)


def field(q: int) -> Ring:
    """The field with q = p^k elements. An element's digits in base p are a polynomial in x.

    x^k is the least polynomial with which the powers of x are all elements but 0.
    """
    p, k = prime_power(q) or (0, 0)
    if k == 1:
        return residues(p)

    def combine(a: int, b: int, times: int = 1) -> int:
        return sum((a // p**i + times * (b // p**i)) % p * p**i for i in range(k))

    def powers_of_x(top: int) -> list[int]:
        def times_x(a: int, _: int) -> int:
            return combine(a * p % q, top, a * p // q)

        return list(itertools.accumulate(range(q - 2), times_x, initial=1))

    tops = (top for top in range(q) if top % p)  # x needs an inverse
    powers = next(one for one in map(powers_of_x, tops) if len(set(one) - {0}) == q - 1)
    logarithm = {a: i for i, a in enumerate(powers)}

    def multiply(a: int, b: int) -> int:
        return a and b and powers[(logarithm[a] + logarithm[b]) % (q - 1)]

    return Ring(q, cache(combine), multiply, p - 1)
