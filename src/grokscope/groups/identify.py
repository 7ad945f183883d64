"""Finding a standard name for a group, such as S5. Each name is proven by an isomorphism."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from jaxtyping import Int

from grokscope.groups.cayley import Cayley, Elements, spanning_tree
from grokscope.groups.familiar import rotations
from grokscope.groups.names import parse_name

_WELL_KNOWN = (
    *("S3", "A4", "S4", "A5", "S5", "A6", "S6", "A7", "S7", "Heis(3)", "Heis(5)"),
    *("SL(2,3)", "GL(2,3)", "SL(2,5)", "GL(2,5)", "PSL(2,7)", "SL(2,7)", "PGL(2,7)"),
    *("PSL(2,8)", "PSL(2,11)", "SL(2,11)", "PSL(2,13)", "PSL(2,16)", "PSL(2,17)", "PSL(2,19)"),
)
_SEARCH_ORDER = 256  # above this, products of groups are not tried


def identify(group: Cayley) -> str | None:
    if group.is_abelian:
        name = "x".join(f"C{m}" for m in _invariant_factors(group)) or "C1"
        return "V4" if name == "C2xC2" else name
    if rotations(group) is not None:
        return "S3" if group.order == 6 else f"D{group.order // 2}"
    invariants = np.sort(_invariants(group))
    for name in _candidates(group.order):
        is_alike = np.array_equal(invariants, _sorted_invariants(name))
        if is_alike and isomorphism(group, _build(name)) is not None:
            return name
    return None


def isomorphism(one: Cayley, other: Cayley) -> Elements | None:
    """Return each element's image under an isomorphism from `one` to `other`, or None."""
    ours, theirs = _invariants(one), _invariants(other)
    if not np.array_equal(np.sort(ours), np.sort(theirs)):
        return None
    # An inner automorphism moves the first image anywhere in its class.
    first_choices = [members[0] for members in other.conjugacy_classes]

    def extend(images: list[int]) -> Elements | None:
        image = _embedding(one, other, images)
        if image is None or len(images) == len(one.generators):
            return image
        alike = theirs == ours[one.generators[len(images)]]
        choices = (
            np.flatnonzero(alike).tolist() if images else [g for g in first_choices if alike[g]]
        )
        return next((found for g in choices if (found := extend([*images, g])) is not None), None)

    return extend([])


def _embedding(one: Cayley, other: Cayley, images: list[int]) -> Elements | None:
    """Return the injective homomorphism with these images of the first generators, or None."""
    rows, image_rows = one.table[list(one.generators[: len(images)])], other.table[images]
    image = np.full(one.order, -1)
    image[one.identity] = other.identity
    for g, s, h in spanning_tree(one.identity, list(rows)):
        image[h] = image_rows[s, image[g]]
    domain = np.flatnonzero(image >= 0)
    respects_products = np.array_equal(image[rows[:, domain]], image_rows[:, image[domain]])
    return image if respects_products and len(set(image[domain])) == len(domain) else None


def _invariants(group: Cayley) -> Int[np.ndarray, "n"]:
    """Encode each element's order, class size and number of square roots as one integer."""
    base, sizes = group.order + 1, np.zeros(group.order, np.int64)
    for members in group.conjugacy_classes:
        sizes[members] = len(members)
    roots = np.bincount(group.table.diagonal(), minlength=group.order)
    return np.asarray((group.element_orders * base + sizes) * base + roots)


def _invariant_factors(group: Cayley) -> list[int]:
    """Return an abelian group's cyclic factors, largest first, by counting solutions of x^m = e."""
    factors: list[int] = []
    divisors = _divisors(group.order)
    solutions = {m: int(np.sum(m % group.element_orders == 0)) for m in divisors}
    while solutions[group.order] > 1:
        factors.append(next(m for m in divisors if solutions[m] == solutions[group.order]))
        solutions = {m: count // math.gcd(m, factors[-1]) for m, count in solutions.items()}
    return factors


def _candidates(order: int) -> Iterator[str]:
    """Yield names of non-abelian groups of this order, the best known first."""
    yield from _basic_names(order)
    if order > _SEARCH_ORDER:
        return
    for m in _divisors(order)[1:]:
        for factor in f"C{m}", *["V4"] * (m == 4), *_basic_names(m):
            yield from (f"{name}x{factor}" for name in _basic_names(order // m))
    for m in reversed(_divisors(order)[2:-1]):
        yield from _semidirect_names(m, order // m)


@lru_cache
def _basic_names(order: int) -> list[str]:
    names = [name for name in _WELL_KNOWN if parse_name(name).order == order]
    if order % 2 == 0 and 8 <= order <= _SEARCH_ORDER:
        names.append(f"D{order // 2}")
    if order % 4 == 0 and order >= 8:
        names.append(parse_name(f"Q{order}").name)
    return names


def _semidirect_names(m: int, k: int) -> Iterator[str]:
    for r in range(2, m):
        if pow(r, k, m) == 1:
            yield parse_name(f"C{m}:C{k}[{r}]").name


def _divisors(n: int) -> list[int]:
    return [m for m in range(1, n + 1) if n % m == 0]


def _build(name: str) -> Cayley:
    return parse_name(name).build()


@lru_cache(maxsize=4096)
def _sorted_invariants(name: str) -> Int[np.ndarray, "n"]:
    return np.sort(_invariants(_build(name)))
