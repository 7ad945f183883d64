"""A group's elements as products of a few generators, so that a program stores no list of them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from grokscope.groups import Group
from grokscope.groups.cayley import Elements, closure, powers


class Digits(NamedTuple):
    """Each element is a product with one factor from each list, chosen by a digit of its number."""

    factors: list[Elements]
    first_fastest: bool
    """Whether the first list has the lowest digit, and not the highest."""
    numbers: Elements | None = None
    """Each element's number, if that is not its index."""


def digits_of(group: Group) -> Digits:
    """Use the group's own order of elements if it has this form, as every built-in family's has."""
    own = (Digits(_factors(group, is_first), is_first) for is_first in (False, True))
    best = min(own, key=lambda one: sum(map(len, one.factors)))
    if len(best.factors) > 1:
        return best
    factors, products = [*_cosets(group)], np.array([group.identity])
    for factor in factors:
        products = group.table[np.ix_(products, factor)].ravel()
    return Digits(factors, False, products.argsort())


def are_powers(group: Group, elements: Elements) -> bool:
    """Whether these are e, g, g², and so on."""
    return np.array_equal(powers(group, elements[1])[: len(elements)], elements)


def words_of(
    group: Group, generators: Sequence[int], elements: Elements
) -> Int[np.ndarray, "elements letters"]:
    """Return the shortest words for the elements, as exponents of the generators in turn."""
    words: dict[int, tuple[int, ...]] = {group.identity: ()}
    cycles = itertools.cycle([powers(group, one) for one in generators])
    length = 0
    while not words.keys() >= set(elements.tolist()):
        cycle = next(cycles)
        for start, word in [*words.items()]:
            for exponent, end in enumerate(group.table[start, cycle].tolist()):
                words.setdefault(end, (*word, *[0] * (length - len(word)), exponent))
        length += 1
    return np.array([[*words[g], *[0] * (length - len(words[g]))] for g in elements.tolist()])


def _factors(group: Group, first_fastest: bool) -> list[Elements]:
    """Split the indices into as many digits as the products allow, but keep powers in one."""
    n, index = group.order, np.arange(group.order)
    table = group.table.T if first_fastest else group.table
    moves = table[:, group.inverses[0]]  # what leads from element 0 to each element
    cuts = [
        size
        for size in range(2, n + 1)
        if n % size == 0 and np.array_equal(table[moves[index - index % size], index % size], index)
    ]
    factors: list[Elements] = []
    stride = 1
    while stride < n:
        source = moves if factors else index
        choices = [source[:size:stride] for size in cuts if size > stride and size % stride == 0]
        factors.append(next((x for x in choices[::-1] if are_powers(group, x)), choices[0]))
        stride *= len(factors[-1])
    return factors if first_fastest else factors[::-1]


def _cosets(group: Group) -> Iterator[Elements]:
    """Add one generator at a time. Yield one element from each new coset of the subgroup so far."""
    reached = np.arange(group.order) == group.identity
    for count in range(1, len(group.generators) + 1):
        larger = closure(group.table, reached, group.generators[:count])
        yield np.unique(group.table[np.ix_(reached, larger)].min(0))
        reached = larger
