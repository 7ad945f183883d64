"""Write a map between indices as a short expression, if it has one."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

_MOST_EXCEPTIONS = 4
_HIGHEST_POWER = 8
_EXACT = 2**40  # the largest power, so that a multiple of it is still exact in JavaScript


class Term(NamedTuple):
    """A function of an index."""

    text: str
    values: np.ndarray
    """For each index. Negative where it has none."""


class Formula(NamedTuple):
    text: str
    has_exceptions: bool


def powers_of(name: str, size: int) -> Iterator[Term]:
    """Yield the index itself, its square, and so on."""
    yield Term(name, np.arange(size))
    for power in range(2, _HIGHEST_POWER + 1):
        if size**power < _EXACT:
            yield Term(f"{name}**{power}", np.arange(size) ** power)


def formula(
    name: str, wanted: np.ndarray, terms: Iterable[Term], modulus: int | None
) -> Formula | None:
    """Return the closest of the terms, or with a modulus of their multiples plus a constant.

    `name` is the index. A few indices may be exceptions, and where `wanted` is negative any
    value will do.
    """
    forms = (
        one for term in terms for one in (_linear(term, wanted, modulus) if modulus else [term])
    )
    best = min(forms, key=lambda one: np.sum((one.values != wanted) & (wanted >= 0)))
    wrong = np.flatnonzero((best.values != wanted) & (wanted >= 0))
    if len(wrong) > min(_MOST_EXCEPTIONS, np.sum(wanted >= 0) / 2):
        return None
    exceptions = "".join(f"{wanted[i]} if {name} == {i} else " for i in wrong)
    return Formula(exceptions + best.text, bool(exceptions))


def _linear(term: Term, wanted: np.ndarray, modulus: int) -> Iterator[Term]:
    """Yield the term, and the multiple of it plus a constant that fits the most indices."""
    is_used = (wanted >= 0) & (term.values >= 0)
    yield term
    at = np.full(modulus, -1)
    at[term.values[is_used] % modulus] = wanted[is_used]
    steps = ((np.roll(at, -1) - at) % modulus)[(at >= 0) & (np.roll(at, -1) >= 0)]
    if len(steps):
        slope = int(np.bincount(steps).argmax())
        offset = int(np.bincount((wanted - slope * term.values)[is_used] % modulus).argmax())
        text = {1: "", modulus - 1: "-"}.get(slope, f"{slope} * ") + term.text
        if offset:
            is_small = 2 * offset <= modulus
            text = f"({text} + {offset})" if is_small else f"({text} - {modulus - offset})"
        yield Term(f"{text} % {modulus}", (slope * term.values + offset) % modulus)
