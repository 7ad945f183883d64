"""Split a formula into tokens, with one spelling for each symbol."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from grokscope.tables.formula.expression import Mistake

MAX_DIGITS = 40
ALPHABETS = ("abcd", "xyzw")

_SPELLINGS = {
    "^": ["^", "**"],
    "*": ["*", "·", "⋅", "∙", "×", "\N{ASTERISK OPERATOR}", "∘", r"\cdot", r"\times"],
    "/": ["/", "÷", "\N{DIVISION SLASH}", "\N{FRACTION SLASH}"],
    "+": ["+"],
    "-": ["-", "−", "\N{EN DASH}"],
    "(": ["(", "{", "["],
    ")": [")", "}", "]"],
    "%": ["%"],
    ",": [","],
    "==": ["==", "="],
    "!=": ["!=", "≠"],
    "<=": ["<=", "≤"],
    ">=": [">=", "≥"],
    "<": ["<"],
    ">": [">"],
    "mod": ["mod", "modulo", r"\mod", r"\bmod", r"\pmod"],
    "else": ["else", "otherwise"],
    **{word: [word] for word in ("if", "is", "odd", "even")},
}
_KINDS = {spelling: kind for kind, spellings in _SPELLINGS.items() for spelling in spellings}
_SYMBOL = "|".join(map(re.escape, sorted(_KINDS, key=len, reverse=True)))
_WORD = "|".join(filter(str.isalpha, _KINDS))
_TOKEN = re.compile(
    r"(?P<space>[\s$]+)|(?P<number>[0-9]+)|(?P<raised>⁻?[⁰¹²³⁴-⁹]+)"
    rf"|(?P<input>[abcdxyzw](?=[abcdxyzw]*(?:{_WORD})?(?![a-z])))"
    rf"|(?P<unknown>(?!(?:{_WORD})(?![a-z]))[a-z]+)|(?P<symbol>{_SYMBOL})"
)


class Token(NamedTuple):
    kind: str
    text: str
    place: int


def tokenise(text: str) -> list[Token]:
    """Return the tokens of a formula. The last has the kind "end"."""
    lowered = "".join(c.lower() if c.isascii() else c for c in text)  # keeps every place
    tokens: list[Token] = []
    place = 0
    while place < len(text):
        if not (match := _TOKEN.match(lowered, place)):
            hint = "Numbers must be whole." if text[place] == "." else "Use + - * / ^ and brackets."
            raise Mistake(f"A formula cannot hold {text[place]!r}. {hint}", place)
        tokens.extend(_read(match.lastgroup, match[0], place))
        place = match.end()
    return [*tokens, Token("end", "", len(text.rstrip()))]


def _read(kind: str | None, text: str, place: int) -> Iterator[Token]:
    if kind in ("number", "raised") and len(text) > MAX_DIGITS:
        raise Mistake(f"This number has more than {MAX_DIGITS} digits, which is the limit.", place)
    if kind == "unknown":
        hint = "The inputs are a, b, c, d or x, y, z, w. For other functions, use gs.task."
        if text in ("p", "n", "m", "q"):
            hint = "Write the number itself, as in 'a+b mod 97'."
        raise Mistake(f"{text[:20]!r} has no meaning in a formula. {hint}", place)
    if kind == "raised":
        yield Token("^", "^", place)
        if text.startswith("⁻"):
            yield Token("-", "-", place)
        yield Token("number", unicodedata.normalize("NFKC", text.lstrip("⁻")), place)
    elif kind == "symbol":
        yield Token(_KINDS[text], text, place)
    elif kind in ("number", "input"):
        yield Token(kind, text, place)
