"""Parsing names of groups. A name is checked, and its order known, before the table is built.

product = power ("x" power)*
power   = atom ["^" number] | cyclic ":" cyclic ["[" number "]"]
atom    = family number... | "(" product ")"
"""

import difflib
import math
import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from grokscope.errors import GrokscopeError
from grokscope.groups import families
from grokscope.groups.cayley import Cayley, check_order
from grokscope.groups.gap import small_group
from grokscope.groups.permutations import symmetric_or_alternating


class UnknownName(GrokscopeError):
    """The text is not a name at all, as opposed to the name of a group that cannot be built."""


class Parsed(NamedTuple):
    name: str
    order: int
    build: Callable[[], Cayley]


def parse_name(text: str) -> Parsed:
    if len(text) > 200:
        raise UnknownName(f"{text[:40]!r}... is too long for the name of a group.")
    parser = _Parser(text)
    parsed = parser.product()
    if parser.rest:
        raise parser.unknown()
    check_order(parsed.order, text)
    return parsed


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.rest = text, _simplify(text)

    def take(self, pattern: str) -> re.Match[str] | None:
        if match := re.match(pattern, self.rest):
            self.rest = self.rest[match.end() :]
        return match

    def product(self) -> Parsed:
        factors = self.power()
        while self.take(r"[x*]"):
            factors += self.power()
        return _direct_product(factors)

    def power(self) -> list[Parsed]:
        base = self.atom()
        if exponent := self.take(r"\^([1-9][0-9]*)"):
            count = int(exponent[1]) if base.order > 1 else 1
            check_order(base.order ** min(count, 13), self.text)
            return [base] * count
        if self.take(":"):
            acting, twist = self.atom(), self.take(r"\[(-?[0-9]+)\]")
            check_order(base.order * acting.order, self.text)
            return [_semidirect(base, acting, int(twist[1]) if twist else None)]
        return [base]

    def atom(self) -> Parsed:
        if self.take(r"\("):
            inner = self.product()
            if not self.take(r"\)"):
                raise self.unknown()
            return inner
        for spellings, make in _FAMILIES.items():
            word = "|".join(spellings.lower().split())
            if match := self.take(rf"({word})(group)?(?P<numbers>{_NUMBERS})"):
                numbers = [int(number) for number in re.findall(r"[0-9]+", match["numbers"])]
                if len(numbers) != (2 if spellings in _TWO_NUMBERS else 1) or 0 in numbers:
                    example = "(2,5)" if spellings in _TWO_NUMBERS else "(4)"
                    raise GrokscopeError(
                        f"The numbers in {self.text!r} do not fit. Write positive ones, as in "
                        f"{spellings.split()[0]}{example}."
                    )
                check_order(max(numbers[0] // 10, 1), self.text)  # before any slow arithmetic
                return make(*numbers)
        raise self.unknown()

    def unknown(self) -> UnknownName:
        words = {word.lower(): word for spellings in _FAMILIES for word in spellings.split()}

        def respell(match: re.Match[str]) -> str:
            typed = match[0].lower()
            close = difflib.get_close_matches(typed, words, 1, 0.5) if typed != "x" else []
            return words[close[0]] if close and close[0] != typed else match[0]

        guess = re.sub(r"[A-Za-z]+", respell, self.text)
        hint = f"Did you mean {guess}?" if guess != self.text and _is_name(guess) else _EXAMPLES
        return UnknownName(f"{self.text!r} is not a group that grokscope knows. {hint}")


def _is_name(text: str) -> bool:
    try:
        parse_name(text)
    except GrokscopeError:
        return False
    return True


def _simplify(text: str) -> str:
    """Convert a name to lower case, strip LaTeX and spaces, and spell each symbol one way."""
    text = re.sub(r"[⁰¹²³⁴-⁹]+", r"^\g<0>", text)
    text = unicodedata.normalize("NFKC", text).lower()
    for pattern, plain in [
        (r"\\rtimes|⋊|x\|", ":"),
        (r"\\times|\\oplus|[×⊕]", "x"),
        (r"(?<=[0-9])\s+(?=[0-9])", ","),
        (r"\\math[a-z]+|[\s_{}$]", ""),
        (r"(?<=group)\[([0-9]+)\]", r"(\1)"),  # Mathematica
        (r"aff\((?:gf|f)\(?([0-9]+)\)?\)", r"agl(1,\1)"),
        (r"(?<=aff\()z/?([0-9]+)z?", r"\1"),
        (r"(?<=[,(])(gf|f|z)\(([0-9]+)\)", r"\2"),
        (r"(?<=[0-9][,(])(gf|f|z/?)([0-9]+)z?", r"\2"),
        (r"z/([0-9]+)z?|z/\(([0-9]+)\)", r"z\1\2"),
        (r"(\(z([0-9]+)\)|z([0-9]+))(\^[x*]|[x*](?![a-z(]))", r"u\2\3"),
        (r"^klein-?(four|4)?-?(group)?(\(\))?$", "v4"),
        (r"^quaternions?(group)?(\(\))?$", "q8"),
    ]:
        text = re.sub(pattern, plain, text)
    return text


def _direct_product(factors: list[Parsed]) -> Parsed:
    if len(factors) == 1:
        return factors[0]
    names = [f"({f.name})" if re.search(r"[x:^]", f.name) else f.name for f in factors]
    name = (
        f"{names[0]}^{len(names)}" if len(set(names)) == 1 and len(names) > 2 else "x".join(names)
    )
    order = math.prod(factor.order for factor in factors)
    return Parsed(name, order, lambda: families.direct_product([f.build() for f in factors]))


def _semidirect(normal: Parsed, acting: Parsed, twist: int | None) -> Parsed:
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
    return Parsed(f"Aff({n})", n * _units(n).order, partial(families.affine, n))


def _affine_over_field(d: int, p: int) -> Parsed:
    check_order(p, f"AGL({d},{p})")
    if d != 1 or _units(p).order != p - 1:
        raise GrokscopeError(
            f"Only AGL(1,p) with a prime p is built in, not AGL({d},{p}). For the maps ax + b mod "
            "n, write Aff(n). Otherwise give generators."
        )
    return _affine(p)


def _linear(family: str, d: int, p: int) -> Parsed:
    name, special, projective = f"{family}({d},{p})", "S" in family, "P" in family
    check_order(max(p - 1, 2 ** min(d, 13)), name)
    if p < 2 or any(p % q == 0 for q in range(2, p)):
        raise GrokscopeError(
            f"{name} needs a prime, and {p} is not one. Use SmallGroup(n,i) or generators instead."
        )
    order = math.prod(p**d - p**i for i in range(d)) // (p - 1 if special or projective else 1)
    order //= math.gcd(d, p - 1) if special and projective else 1
    return Parsed(
        name, order, partial(families.linear, d, p, special=special, projective=projective)
    )


_FAMILIES: dict[str, Callable[..., Parsed]] = {
    "C Z Cyc Cyclic Zmod": lambda n: Parsed(f"C{n}", n, partial(families.cyclic, n)),
    "D Dih Dihedral": lambda m: Parsed(f"D{m}", 2 * m, partial(families.dihedral, m)),
    "S Sym Symmetric": partial(_permutations, "S"),
    "A Alt Alternating": partial(_permutations, "A"),
    "Dic Dicyclic": _dicyclic,
    "Q Quaternion": _quaternion,
    "V K": _klein,
    "U Units UnitsMod": _units,
    "Heis H He Heisenberg": lambda n: Parsed(f"Heis({n})", n**3, partial(families.heisenberg, n)),
    **{family: partial(_linear, family) for family in ("GL", "SL", "PGL", "PSL")},
    "Aff Affine": _affine,
    "AGL": _affine_over_field,
    "SmallGroup": lambda n, i: Parsed(f"SmallGroup({n},{i})", n, partial(small_group, n, i)),
}
_TWO_NUMBERS = ("GL", "SL", "PGL", "PSL", "AGL", "SmallGroup")
_NUMBERS = r"\([0-9]+(,[0-9]+)*\)|[0-9]+(\([0-9]+\))?"
_EXAMPLES = (
    "Give a name such as S5, C113, D59, Q8, SL(2,5), C3xS4 or C7:C3, generators such as "
    "'(1 2 3), (1 2)', or a table file."
)
