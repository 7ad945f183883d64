"""Parsing names of groups. A name is checked, and its order known, before the table is built.

product = power ("x" power)*
power   = atom ["^" number] | cyclic ":" cyclic ["[" number "]"]
atom    = family number... | "(" product ")"
"""

import difflib
import re
from collections.abc import Callable
from functools import partial

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import check_order
from grokscope.groups.named import FAMILIES, TWO_NUMBERS, Parsed, direct_product, semidirect
from grokscope.groups.spellings import simplify


class UnknownName(GrokscopeError):
    """The text is not a name at all, as opposed to the name of a group that cannot be built."""


def parse_name(text: str) -> Parsed:
    if len(text) > 200:
        raise UnknownName(f"{text[:40]!r}... is too long for the name of a group.")
    parser = _Parser(text)
    parsed = parser.product()
    if parser.rest:
        raise parser.unknown()
    if parser.faults:
        raise parser.faults[0]
    check_order(parsed.order, text)
    return parsed


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.rest = text, simplify(text)
        self.faults: list[GrokscopeError] = []

    def later(self, make: Callable[[], Parsed]) -> Parsed:
        """Hold back a part's fault until all of the text is a name. `v2_table.csv` is none."""
        try:
            return make()
        except GrokscopeError as fault:
            self.faults.append(fault)
            return FAMILIES["V K"](4)

    def take(self, pattern: str) -> re.Match[str] | None:
        if match := re.match(pattern, self.rest):
            self.rest = self.rest[match.end() :]
        return match

    def product(self) -> Parsed:
        factors = self.power()
        while self.take(r"[x*]"):
            factors += self.power()
        return direct_product(factors)

    def power(self) -> list[Parsed]:
        base = self.atom()
        if exponent := self.take(r"\^([1-9][0-9]*)"):
            count = int(exponent[1]) if base.order > 1 else 1
            return [base] * min(count, 13)  # 2^13 is past the limit on the order
        if self.take(":"):
            acting, twist = self.atom(), self.take(r"\[(-?[0-9]+)\]")
            return [self.later(partial(self.twisted, base, acting, twist))]
        return [base]

    def twisted(self, base: Parsed, acting: Parsed, twist: re.Match[str] | None) -> Parsed:
        check_order(base.order * acting.order, self.text)
        return semidirect(base, acting, int(twist[1]) if twist else None)

    def atom(self) -> Parsed:
        if self.take(r"\("):
            inner = self.product()
            if not self.take(r"\)"):
                raise self.unknown()
            return inner
        for spellings in FAMILIES:
            word = "|".join(spellings.lower().split())
            if match := self.take(rf"({word})(group)?(?P<numbers>{_NUMBERS})"):
                numbers = [int(number) for number in re.findall(r"[0-9]+", match["numbers"])]
                return self.later(partial(self.member, spellings, numbers))
        raise self.unknown()

    def member(self, spellings: str, numbers: list[int]) -> Parsed:
        if len(numbers) != (2 if spellings in TWO_NUMBERS else 1) or 0 in numbers:
            example = "(2,5)" if spellings in TWO_NUMBERS else "(4)"
            raise GrokscopeError(
                f"The numbers in {self.text!r} do not fit. Write positive ones, as in "
                f"{spellings.split()[0]}{example}."
            )
        check_order(max(numbers[0] // 10, 1), self.text)  # before any slow arithmetic
        return FAMILIES[spellings](*numbers)

    def unknown(self) -> UnknownName:
        words = {word.lower(): word for spellings in FAMILIES for word in spellings.split()}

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


_NUMBERS = r"\([0-9]+(,[0-9]+)*\)|[0-9]+(\([0-9]+\))?"
_EXAMPLES = (
    "Give a name such as S5, C113, D59, Q8, SL(2,5), C3xS4 or C7:C3, generators such as "
    "'(1 2 3), (1 2)', or a table file."
)
