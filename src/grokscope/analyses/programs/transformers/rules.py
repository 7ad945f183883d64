"""The rules that a head may follow, each with its code and its description."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from grokscope.analyses.programs.transformers.variables import Variable, Variables, all_of

PERIODS = (2, 3, 4, 5, 6)

_LISTED = 8  # tokens, in a comment
_TESTED = 5  # variables, whose being one token or another a rule may ask
_RELATIONS = {">": "larger", "<": "smaller", "!=": "different"}
_ORDINALS = {0: "own", 1: "before", 2: "two_back", 3: "three_back", -1: "after"}


class Clause(NamedTuple):
    """A condition on a query and a key."""

    code: str
    words: str
    """Follows "the position"."""
    name: str = "found"
    """For the token that is fetched from there."""
    is_single: bool = False
    """Whether at most one key can meet it."""
    cost: float = 1


class Preference(NamedTuple):
    """Which key a head takes, when several meet its clauses."""

    code: str
    words: str


EARLIEST, LATEST = Preference("", "earliest"), Preference("position", "latest")
SMALLEST, LARGEST = Preference("-token", "smallest"), Preference("token", "largest")
PREFERENCES = (EARLIEST, LATEST, SMALLEST, LARGEST)

SO_FAR = Clause("key(position) <= query(position)", "so far", cost=0)
ANYWHERE = Clause("key(position) >= 0", "in the input", cost=0)
EARLIER = Clause("key(position) < query(position)", "before this one")


class Rule(NamedTuple):
    clauses: tuple[Clause, ...]
    preference: Preference | None = None
    """None if the head averages over all the keys that meet the clauses."""

    @property
    def code(self) -> str:
        return all_of(one.code for one in self.clauses)

    @property
    def cost(self) -> float:
        return sum(one.cost for one in self.clauses) + 0.5 * bool(
            (self.preference or EARLIEST).code
        )

    @property
    def is_idle(self) -> bool:
        """Whether its preference chooses nothing, or is a fixed offset by another name."""
        if self.preference in (SMALLEST, LARGEST):
            return any(one.code.startswith("key(token) ==") for one in self.clauses)
        return self.preference == LATEST and {*self.clauses} <= {SO_FAR, EARLIER}

    def fetch(self, variables: Variables, value: Variable) -> Variable:
        """Return the variable that a head computes if it follows this rule and moves `value`."""
        where = " and ".join(one.words for one in self.clauses)
        ahead, cost = ", ahead=True" * variables.ahead, 0.1 * (1 + self.cost)
        if not self.preference:
            expression = f"count({self.code}, {value}, TOKENS{ahead})"
            comment = f"how often each {value} occurs, over the positions {where}"
            return variables.add("counts", "counts", expression, comment, cost)
        prefer = f", prefer={self.preference.code}" if self.preference.code else ""
        expression = f"attend({self.code}, {value}{prefer}{ahead})"
        if any(one.is_single for one in self.clauses):
            comment = f"the {value} at the position {where}"
        elif self.preference in (SMALLEST, LARGEST):
            is_said = variables.ahead or {*self.clauses} & {SO_FAR, EARLIER}
            where = where if is_said else f"so far {where}"
            comment = f"the {self.preference.words} token of the positions {where}"
            comment = comment if value.key == "token" else f"the {value} of {comment}"
        else:
            comment = f"the {value} at the {self.preference.words} position {where}"
        comment = comment.replace("the position at the ", "the ")
        return variables.add(self._name(value), value.kind, expression, comment, cost)

    def _name(self, value: Variable) -> str:
        name = next((one.name for one in self.clauses if one.name != "found"), "found")
        if (name, self.preference) in (("larger", SMALLEST), ("smaller", LARGEST)):
            name = f"next_{name}"
        elif self.preference and self.preference.code:
            name = self.preference.words + ("" if name == "found" else f"_{name}")
        return name if value.key == "token" else f"{value.name}_of_{name}"


def content_clauses(variables: Variables, known: Sequence[Variable]) -> Iterator[Clause]:
    """Yield the clauses that compare tokens: the input's, and those that earlier heads fetched."""
    vocabulary = variables.vocabulary
    tokens = [variables.token, *(one for one in known if one.kind == "token")]
    for at_key, at_query in product(tokens, tokens):
        name = "after_match" if (at_key.name, at_query.name) == ("before", "token") else "match"
        words = f"whose {at_key} equals the {at_query} here"
        cost = 1 + at_key.cost + at_query.cost
        yield Clause(f"key({at_key}) == query({at_query})", words, name, cost=cost)
    for (sign, name), other in product(_RELATIONS.items(), tokens):
        words, cost = f"whose token is {name} {'from' if sign == '!=' else 'than'}", 1 + other.cost
        yield Clause(
            f"key(token) {sign} query({other})", f"{words} the {other} here", name, cost=cost
        )
        if other.name == "before":
            yield Clause(f"key(token {sign} {other})", f"{words} its {other}", name, cost=cost)
    for at_key, token in product(tokens[:_TESTED], vocabulary.notable):
        yield _has(variables, at_key, "==", token)
        if token in vocabulary.symbols:
            yield _has(variables, at_key, "!=", token)
    yield from (*ordinary(variables), *_seen(variables, known))


def ordinary(variables: Variables) -> list[Clause]:
    """Return the clause that leaves out the markers, if there are any."""
    codes = [f"token != {variables.vocabulary.code(one)}" for one in variables.vocabulary.markers]
    if not codes:
        return []
    flag = variables.add("is_ordinary", "flag", all_of(codes), "whether the token is no marker", 0)
    return [Clause(f"key({flag})", "with an ordinary token")]


def class_clauses(variables: Variables, tokens: Sequence[int]) -> list[Clause]:
    """Return the clause that the token is one of these, unless a simpler one says so."""
    if not 1 < len(tokens) < len(variables.vocabulary.symbols) - 1:
        return []
    code, comment = f"np.isin(token, {[*tokens]})", "whether the token is one of these"
    flag = variables.add("is_wanted", "flag", code, comment, 0)
    listed = ", ".join(map(variables.vocabulary.words, tokens))
    words = (
        f"whose token is one of {listed if len(tokens) <= _LISTED else f'the {len(tokens)} listed'}"
    )
    return [Clause(f"key({flag})", words, "wanted", cost=2)]


def filters(variables: Variables, known: Sequence[Variable]) -> Iterator[Clause]:
    """Yield simple clauses on what earlier heads have left at the key."""
    vocabulary = variables.vocabulary
    for at_key in [one for one in known if one.kind == "token"][:2]:
        yield from (_has(variables, at_key, "==", token) for token in vocabulary.notable)
    yield from _seen(variables, known)
    yield Clause("key(token) == query(token)", "whose token equals the token here")
    for before in (one for one in known if one.name == "before"):
        for sign, name in _RELATIONS.items():
            words = f"whose token is {name} {'from' if sign == '!=' else 'than'} its {before}"
            yield Clause(f"key(token {sign} {before})", words, name, cost=1 + before.cost)


def _has(variables: Variables, at_key: Variable, sign: str, token: int) -> Clause:
    code, words = variables.vocabulary.code(token), variables.vocabulary.words(token)
    name = f"not_{code}" if sign == "!=" else f"found_{code}" if code.isdigit() else code.lower()
    name = f"after_{name.removeprefix('found_')}" if at_key.name == "before" else name
    words = f"whose {at_key} is {'not ' * (sign == '!=')}{words}"
    cost = (0.4 if token in variables.vocabulary.markers else 1.1) + at_key.cost
    return Clause(f"key({at_key}) {sign} {code}", words, name, cost=cost)


def _seen(variables: Variables, known: Sequence[Variable]) -> Iterator[Clause]:
    """Yield the clauses on whether an earlier head had met some token by the key's position."""
    vocabulary = variables.vocabulary
    for counts in (one for one in known if one.kind == "counts"):
        for token in (one for one in vocabulary.notable if vocabulary.code(one) != "START"):
            row, words = f"key({counts}[{vocabulary.code(token)}])", vocabulary.words(token)
            yield Clause(f"{row} > 0", f"where {counts} has a {words}", cost=2)
            yield Clause(f"{row} == 0", f"where {counts} has no {words}", cost=2)


def position_clauses(
    variables: Variables, known: Sequence[Variable], attention: np.ndarray
) -> Iterator[Clause]:
    """Yield the clauses on positions, with the offsets on which most of this attention falls."""
    yield from (ANYWHERE if variables.ahead else SO_FAR, EARLIER)
    for period in PERIODS:
        for rest in range(period):
            code = f"(query(position) - key(position)) % {period} == {rest}"
            words = f"{rest}, {rest + period}, {rest + 2 * period} and so on back"
            yield Clause(code, words, cost=1.5)
    bases = ["query(position)", "", "-query(position)"]
    for anchor in [one for one in known if one.kind == "position"][:2]:
        bases += [f"query({x})" for x in (f"position - {anchor}", f"2 * {anchor} - position")]
        bases.append(f"query({anchor})")
    for base in bases:
        offsets = variables.evaluate(f"key(position) - ({base or 0})", len(attention))
        offsets = np.broadcast_to(offsets, attention.shape).ravel()
        shares = np.bincount(offsets - offsets.min(), attention.ravel())
        for index in np.argsort(-shares)[:4]:
            yield _offset(base, int(index + offsets.min()))


def _offset(base: str, offset: int) -> Clause:
    if not base:
        return Clause(
            f"key(position) == {offset}", f"numbered {offset}", f"token_at_{offset}", True
        )
    if base == "-query(position)":
        code, words = f"{offset} - query(position)", f"numbered {offset} minus this one"
        return Clause(f"key(position) == {code}", words, "mirrored", True, 1.5)
    shift = f" {'+' if offset > 0 else '-'} {abs(offset)}" if offset else ""
    code = f"key(position) == {base}{shift}"
    if base == "query(position)":
        words = f"{abs(offset)} {'ahead' if offset > 0 else 'back'}" if offset else "here"
        name = _ORDINALS.get(-offset, f"shifted_by_{abs(offset)}")
        return Clause(code, words, name, True, 0.5 if abs(offset) <= 2 else 1)
    words = f"numbered {base.removeprefix('query(')[:-1]}{shift}"
    return Clause(code, words, "mirrored" if "2 *" in base else "aligned", True, 2)
