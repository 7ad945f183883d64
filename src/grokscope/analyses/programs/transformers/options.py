"""What the last lines of a program may test, and what they may give as the answer."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from grokscope.analyses.programs.program import Constant
from grokscope.analyses.programs.transformers import derived
from grokscope.analyses.programs.transformers.bits import packed, size
from grokscope.analyses.programs.transformers.rules import PERIODS
from grokscope.analyses.programs.transformers.tables import usual_answers, vote_weights
from grokscope.analyses.programs.transformers.variables import Variable, Variables
from grokscope.analyses.programs.transformers.vocabulary import NOTHING

_COMPARED, _COUNTS = 8, 48  # how many variables of a kind are compared, and are taken apart
_THRESHOLDS = 40
_TABLE, _VOTERS = 400, 1000  # entries, and answers to fit weights to
_RARE, _OFTEN, _OFTEN_MODULO = 0.02, 0.2, 0.75  # shares of the answers
_OPPOSITES = {"==": "!=", ">": "<="}
_WORDS = {"==": "is", "!=": "is not", ">": "is above", "<=": "is at most"}


class Option(NamedTuple):
    code: str
    words: str
    cost: float
    bits: bytes
    """`holds`, as from `packed`."""
    positions: int
    names: str
    """A text with the variables that its code names. Many options share it."""
    table: Constant | None = None

    @classmethod
    def of(
        cls, code: str, words: str, cost: float, holds: np.ndarray, table: Constant | None = None
    ) -> Self:
        return cls(code, words, cost, packed(holds).tobytes(), len(holds), code, table)

    @property
    def holds(self) -> np.ndarray:
        """At each asked position, whether the test is true, or the answer is the network's."""
        return np.unpackbits(np.frombuffer(self.bits, np.uint8), count=self.positions).view(bool)


class _Side(NamedTuple):
    """What a variable is compared with."""

    code: str
    words: str
    costs: dict[str, float]
    """For each sign that is tried."""
    names: str = ""


class Options:
    def __init__(
        self,
        variables: Variables,
        offered: Sequence[Variable],
        is_asked: np.ndarray,
        *,
        is_wide: bool,
    ) -> None:
        """`is_wide` admits tables, arithmetic and more functions of the counts."""
        self._variables, self._is_wide = variables, is_wide
        self._costs = {one: one.cost + one.doubt for one in offered}
        asked = np.flatnonzero(is_asked)
        self._every = packed(np.ones(len(asked), bool))
        self._at = cache(lambda x: x.value.reshape(*x.value.shape[:-2], -1).take(asked, -1))
        for rank, counts in enumerate([one for one in offered if one.kind == "counts"][:_COUNTS]):
            is_leading = is_wide and rank < _COMPARED
            self._offer(derived.tallies(variables, counts, of_all=is_leading))
            self._offer(derived.statistics(variables, counts) if is_leading else ())
        self._costs = {variables.token: 0.0} | self._costs

    def tests(self) -> Iterator[Option]:
        vocabulary, position = self._variables.vocabulary, self._variables.position
        tokens, places = self._of_kind("token"), self._of_kind("position")
        named = [NOTHING, *vocabulary.notable]
        values = named + vocabulary.symbols
        sides = [
            _Side(vocabulary.code(x), vocabulary.words(x), {"==": 0.5 * (x not in named)})
            for x in values
        ]
        for rank, variable in enumerate(tokens):
            count = len(values if rank < _COMPARED else named)
            yield from self._compare(variable, values[:count], sides[:count])
        for some in (self._leading("token"), [position, *self._leading("position")]):
            for a, b in combinations(some, 2):
                cost = self._costs.get(b, 0)
                side = _Side(str(b), f"the {b}", {"==": cost + 0.2, ">": cost + 0.6}, str(b))
                yield from self._compare(a, [self._at(b)], [side])
        for variable in [*self._of_kind("number"), position, *places]:
            found, _ = _tally(self._at(variable))
            values = found[np.argsort(abs(found))][:_THRESHOLDS].tolist()
            # A test of a position is unlikely to hold at other lengths.
            costs = (0.05 * min(abs(x), 10) + 2 * (variable.kind == "position") for x in values)
            sides = [
                _Side(str(x), str(x), {">": cost, "==": cost + 0.01})
                for x, cost in zip(values, costs, strict=True)
            ]
            yield from self._compare(variable, values, sides)
        for period in PERIODS:
            comment = f"the position modulo {period}"
            phase = self._variables.add("phase", "number", f"position % {period}", comment, 0)
            sides = [_Side(str(x), str(x), {"==": 1 + period / 10}) for x in range(period)]
            yield from self._compare(phase, range(period), sides)

    def answers(self, given: np.ndarray) -> Iterator[Option]:
        """`given` are the network's answers at the asked positions."""
        vocabulary = self._variables.vocabulary
        if given.ndim == 2:
            rows, which, sizes = np.unique(given, axis=0, return_inverse=True, return_counts=True)
            for index in np.argsort(-sizes)[:_THRESHOLDS]:
                members = np.flatnonzero(rows[index]).tolist()
                words = " or ".join(map(vocabulary.words, members)) or "nothing"
                yield Option.of(vocabulary.set_code(members), words, 0, which.ravel() == index)
            return
        for token in np.unique(given).tolist():
            yield Option.of(vocabulary.code(token), vocabulary.words(token), 0.5, given == token)
        for variable in self._of_kind("token", "number", "position"):
            cost, value = self._costs[variable] + (variable.kind != "token"), self._at(variable)
            yield Option.of(str(variable), f"the {variable}", cost, given == value)
            yield from _shifted(str(variable), value, cost, given)
        if self._is_wide:
            yield from self._sums(given)
            yield from self._tables(given)

    def _sums(self, given: np.ndarray) -> Iterator[Option]:
        for a, b in combinations(self._leading("token"), 2):
            cost, (x, y) = 1 + self._costs[a] + self._costs[b], map(self._at, (a, b))
            values = {f"{a} + {b}": x + y, f"{a} - {b}": x - y, f"{b} - {a}": y - x}
            for code, value in values.items():
                yield Option.of(code, f"the {code}", cost, given == value)
                yield from _shifted(code, value, cost, given)

    def _tables(self, given: np.ndarray) -> Iterator[Option]:
        tokens, count = self._leading("token"), self._variables.vocabulary.size
        for some in [*combinations(tokens, 1), *combinations(tokens, 2)]:
            if count ** len(some) <= _TABLE:
                entries = usual_answers(indices := tuple(map(self._at, some)), given, count)
                table = _table("TABLE", entries, "the network's usual answer for each index")
                code = f"TABLE[{', '.join(map(str, some))}]"
                words = f"a table's entry for the {' and the '.join(map(str, some))}"
                cost = 2 + 2 * len(some) + sum(self._costs[one] for one in some)
                yield Option.of(code, words, cost, entries[indices] == given, table)
        for counts in self._of_kind("counts")[: 2 * (count**2 <= _TABLE)]:
            weights = vote_weights(self._at(counts)[:, :_VOTERS], given[:_VOTERS])
            table = _table("VOTES", weights.T, "what each token (row) adds to each answer (column)")
            code, holds = f"np.argmax(({counts}.T @ VOTES).T, axis=0)", weights @ self._at(counts)
            words = f"the token with the most weighted votes from the {counts}"
            yield Option.of(code, words, 4 + self._costs[counts], holds.argmax(0) == given, table)

    def _offer(self, some: Iterable[Variable]) -> None:
        self._costs |= {one: one.cost + one.doubt for one in some}

    def _leading(self, kind: str) -> list[Variable]:
        """Return the cheapest few that vary, no two of them equal."""
        distinct: dict[bytes, Variable] = {}
        for one in self._of_kind(kind):
            if np.ptp(value := self._at(one)):
                distinct.setdefault(value.tobytes(), one)
        return [*distinct.values()][:_COMPARED]

    def _compare(
        self, variable: Variable, values: Sequence[int | np.ndarray], sides: Sequence[_Side]
    ) -> Iterator[Option]:
        """Yield the tests of a variable against each side's value, and their opposites."""
        left, name, own = self._at(variable), str(variable), 1 + self._costs.get(variable, 0)
        right = np.array(values).astype(left.dtype).reshape(len(values), -1)
        equal, above, every = packed(left == right), packed(left > right), self._every
        rows = {"==": equal, "!=": equal ^ every, ">": above, "<=": above ^ every}
        is_rare = (size(equal) / len(left) <= _RARE).tolist()
        for i, side in enumerate(sides):
            names = f"{name} {side.names}"
            for sign, cost in side.costs.items():
                for relation, price in (sign, cost + own), (_OPPOSITES[sign], cost + own + 0.02):
                    if relation != "!=" or not is_rare[i]:
                        code, bits = f"{name} {relation} {side.code}", rows[relation][i].tobytes()
                        words = f"the {name} {_WORDS[relation]} {side.words}"
                        yield Option(code, words, price, bits, len(left), names)

    def _of_kind(self, *kinds: str) -> list[Variable]:
        return sorted((x for x in self._costs if x.kind in kinds), key=self._costs.__getitem__)


def _shifted(code: str, value: np.ndarray, cost: float, given: np.ndarray) -> Iterator[Option]:
    """Yield it plus a constant, also modulo the number of answers, where those often fit."""
    for modulus in (0, int(given.max()) + 1):
        shifts = (given - value) % modulus if modulus else given - value
        values, sizes = _tally(shifts)
        sizes = sizes if modulus else sizes * (values != 0)
        if sizes.max() > len(given) * (_OFTEN_MODULO if modulus else _OFTEN):
            shift = int(values[sizes.argmax()])
            text = f"{code} {'+' if shift > 0 else '-'} {abs(shift)}" if shift else code
            if modulus:
                text = f"({text}) % {modulus}" if " " in text else f"{text} % {modulus}"
            words = text if modulus else f"the {text}"
            yield Option.of(text, words, cost + bool(shift) + bool(modulus), shifts == shift)


def _tally(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct numbers and their counts, faster than `np.unique` for small ones."""
    lowest = int(numbers.min())
    counts = np.bincount(numbers.astype(np.intp) - lowest)
    return (np.flatnonzero(counts) + lowest).astype(numbers.dtype), counts[counts > 0]


def _table(name: str, entries: np.ndarray, comment: str) -> Constant:
    return Constant(name=name, value=entries, comment=comment, is_understood=False)
