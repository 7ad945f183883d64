"""The families of groups that have names. A group's order is known before its table is built."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from grokscope.errors import GrokscopeError
from grokscope.groups import families, rings
from grokscope.groups.cayley import Cayley, check_order
from grokscope.groups.gap import small_group
from grokscope.groups.permutations import symmetric_or_alternating


class Parsed(NamedTuple):
    name: str
    order: int
    build: Callable[[], Cayley]


def direct_product(factors: list[Parsed]) -> Parsed:
    if len(factors) == 1:
        return factors[0]
    names = [f"({f.name})" if re.search(r"[x:^]", f.name) else f.name for f in factors]
    name = (
        f"{names[0]}^{len(names)}" if len(set(names)) == 1 and len(names) > 2 else "x".join(names)
    )
    order = math.prod(factor.order for factor in factors)
    return Parsed(name, order, lambda: families.direct_product([f.build() for f in factors]))


def semidirect(normal: Parsed, acting: Parsed, twist: int | None) -> Parsed:
    """C_m : C_k, where s r s⁻¹ = r^twist. By default, the action with the smallest kernel."""
    m, k, name = normal.order, acting.order, f"{normal.name}:{acting.name}"
    if name != f"C{m}:C{k}":
        raise GrokscopeError(
            f"{name} is not a semidirect product of two cyclic groups. Give generators instead."
        )
    # Twists that generate the same group of units give isomorphic products.
    actions: dict[frozenset[int], int] = {}
    for r in range(2, m):
        if pow(r, k, m) == 1:
            actions.setdefault(frozenset(pow(r, i, m) for i in range(k)), r)
    largest = [r for image, r in actions.items() if len(image) == max(map(len, actions))]
    if not actions:
        raise GrokscopeError(f"C{k} can only act trivially on C{m}. Write C{m}xC{k}.")
    if (len(largest) > 1) if twist is None else (pow(twist, k, m) != 1):
        problem = "can mean several groups" if twist is None else f"cannot have the twist {twist}"
        choices = ", ".join(f"{name}[{r}]" for r in actions.values())
        raise GrokscopeError(f"{name} {problem}. Choose t in s r s⁻¹ = r^t: {choices}.")
    twist = largest[0] if twist is None else twist % m
    name += "" if largest == [twist] else f"[{twist}]"
    return Parsed(name, m * k, partial(families.metacyclic, m, k, twist=twist))


def _permutations(letter: str, n: int) -> Parsed:
    order = math.factorial(min(n, 20)) // (2 if letter == "A" and n > 1 else 1)
    return Parsed(f"{letter}{n}", order, partial(symmetric_or_alternating, letter, n))


def _dicyclic(m: int) -> Parsed:
    name = f"Q{4 * m}" if m > 1 and m.bit_count() == 1 else f"Dic{m}"
    return Parsed(name, 4 * m, partial(families.dicyclic, m))


def _quaternion(order: int) -> Parsed:
    if order % 4:
        raise GrokscopeError(f"Q{order} does not exist: Qn has order n, a multiple of 4. Try Q8.")
    return _dicyclic(order // 4)


def _klein(order: int) -> Parsed:
    if order != 4:
        raise GrokscopeError(f"Klein's group has order 4, not {order}. Write V4.")
    return Parsed("V4", 4, lambda: Cayley(families.dihedral(2).table, ["e", "a", "b", "ab"]))


def _units(n: int) -> Parsed:
    return Parsed(f"U({n})", sum(math.gcd(a, n) == 1 for a in range(n)), partial(families.units, n))


def _affine(n: int) -> Parsed:
    return Parsed(f"Aff({n})", n * _units(n).order, partial(families.affine, rings.residues(n)))


def _affine_over_field(d: int, q: int) -> Parsed:
    _check_field(q, f"AGL({d},{q})")
    if d != 1:
        raise GrokscopeError(f"Only AGL(1,q) is built in, not AGL({d},{q}). Give generators.")
    if rings.is_prime(q):
        return _affine(q)
    return Parsed(f"AGL(1,{q})", q * (q - 1), lambda: families.affine(rings.field(q)))


def _frobenius(order: int) -> Parsed:
    """The maps ax + b of a field, with a in a subgroup of the units, by their number."""
    if rings.prime_power(order):
        raise GrokscopeError(
            f"F{order} can mean several groups. For the maps ax + b of the field with {order} "
            f"elements write AGL(1,{order}), for its multiplication GL(1,{order}), and for its "
            f"addition ElementaryAbelianGroup({order})."
        )
    check_order(order, f"F{order}")
    for p in range(3, order):
        if order % p == 0 and (p - 1) % (order // p) == 0 and rings.is_prime(p):
            return semidirect(_cyclic(p), _cyclic(order // p), None)
    if order == (q := math.isqrt(order) + 1) * (q - 1) and rings.prime_power(q):
        return _affine_over_field(1, q)
    raise GrokscopeError(
        f"F{order} is not built in: Fn needs n = pk, with a prime p and a k that divides p - 1. "
        "Give generators instead."
    )


def _semidihedral(order: int) -> Parsed:
    if order < 16 or order.bit_count() > 1:
        raise GrokscopeError(f"SD{order} does not exist: SDn has order n, a power of 2 from 16 up.")
    return semidirect(_cyclic(order // 2), _cyclic(2), order // 4 - 1)


def _cyclic(n: int) -> Parsed:
    return Parsed(f"C{n}", n, partial(families.cyclic, n))


def _check_field(q: int, name: str) -> None:
    check_order(max(q - 1, 1), name)
    if not rings.prime_power(q):
        raise GrokscopeError(
            f"{name} needs a field, and none has {q} elements. Give a prime or a power of one."
        )


def _linear(family: str, d: int, q: int) -> Parsed:
    name, special, projective = f"{family}({d},{q})", "S" in family, "P" in family
    check_order(2 ** min(d, 13), name)
    _check_field(q, name)
    order = math.prod(q**d - q**i for i in range(d)) // (q - 1 if special or projective else 1)
    order //= math.gcd(d, q - 1) if special and projective else 1
    return Parsed(
        name, order, partial(families.linear, d, q, special=special, projective=projective)
    )


FAMILIES: dict[str, Callable[..., Parsed]] = {
    "C Z Cyc Cyclic Zmod": _cyclic,
    "D Dih Dihedral": lambda m: Parsed(f"D{m}", 2 * m, partial(families.dihedral, m)),
    "S Sym Symmetric": partial(_permutations, "S"),
    "A Alt Alternating": partial(_permutations, "A"),
    "Dic Dicyclic": _dicyclic,
    "Q Quaternion": _quaternion,
    "V K": _klein,
    "U Units UnitsMod": _units,
    "Heis H He Heisenberg": lambda n: Parsed(f"Heis({n})", n**3, partial(families.heisenberg, n)),
    **{family: partial(_linear, family) for family in ("GL", "SL", "PGL", "PSL")},
    "F Frob Frobenius": _frobenius,
    "SD QD SemiDihedral QuasiDihedral": _semidihedral,
    "Aff Affine": _affine,
    "AGL": _affine_over_field,
    "SmallGroup": lambda n, i: Parsed(f"SmallGroup({n},{i})", n, partial(small_group, n, i)),
}
TWO_NUMBERS = ("GL", "SL", "PGL", "PSL", "AGL", "SmallGroup")
