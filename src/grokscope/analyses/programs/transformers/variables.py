"""The variables from which a program may be built, with their values on some examples."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from grokscope.analyses.programs.expressions import evaluate, parse
from grokscope.analyses.programs.transformers.vocabulary import Vocabulary

Kind: TypeAlias = Literal["token", "position", "number", "flag", "counts"]

_KEY = re.compile(r"\bv_\d+_\b")


class Head(NamedTuple):
    layer: int
    number: int

    def __str__(self) -> str:
        return f"{self.layer}.{self.number}"


class Support(NamedTuple):
    """How well a variable's rule describes a head."""

    share: float
    """Of the head's attention, how much falls where the rule puts it."""
    scope: str = ""
    """Where that is so, if it is not so at the other positions."""


@dataclass(eq=False)
class Variable:
    """In expressions and comments it appears as its `key`, until the program is written."""

    key: str
    name: str
    kind: Kind
    value: np.ndarray = field(repr=False)
    expression: str = ""
    comment: str = ""
    cost: float = 0
    """Of variables that serve equally well, the cheapest is used."""
    heads: dict[Head, Support] = field(default_factory=dict)
    """The heads that may compute it."""
    parts: tuple["Variable", ...] = ()
    """The variables that only serve to write it, as when its head follows several rules."""
    gist: str = ""
    """What it is, without naming its parts."""
    needs: tuple["Variable", ...] = field(default=(), repr=False)
    """All from which it is computed, each after those that it needs itself."""

    @property
    def share(self) -> float:
        """The most of any head's attention that its rule covers."""
        return max((one.share for one in self.heads.values()), default=1)

    @property
    def layer(self) -> int:
        """That of the head which it describes best."""
        return max(self.heads, key=self.heads.__getitem__).layer

    @property
    def doubt(self) -> float:
        """How much of their attention is left unexplained, over all the heads that it needs."""
        return sum(1 - one.share for one in (self, *self.needs) if one not in self.parts)

    def __str__(self) -> str:
        return self.key


class Variables:
    def __init__(
        self, tokens: np.ndarray, is_input: np.ndarray, vocabulary: Vocabulary, *, ahead: bool
    ) -> None:
        """`ahead` is whether a position can attend to later ones."""
        self.vocabulary, self.is_input, self.ahead = vocabulary, is_input, ahead
        positions = np.broadcast_to(np.arange(tokens.shape[1], dtype=np.int16), tokens.shape)
        self.token = Variable("token", "token", "token", tokens.astype(np.int16))
        self.position = Variable("position", "position", "position", positions)
        self._by_key = {"token": self.token, "position": self.position}
        self._numbers = count()
        self._by_expression: dict[str, Variable] = {}
        self._values: dict[str, Any] = {one.name: one.value for one in vocabulary.constants}
        self._values |= {key: one.value for key, one in self._by_key.items()}

    def add(self, name: str, kind: Kind, expression: str, comment: str, cost: float) -> Variable:
        """Return the variable with this expression, which is computed only once."""
        if expression not in self._by_expression:
            key, value = f"v_{next(self._numbers)}_", self.evaluate(expression)
            value = value if kind == "flag" else value.astype(np.int16)
            cost += max((one.cost for one in self.named_in(expression)), default=0)
            variable = Variable(key, name, kind, value, expression, comment, cost)
            variable.needs = tuple(self.needed_by([expression]))
            self._keep(variable)
        return self._by_expression[expression]

    def on_inputs(self, tokens: np.ndarray, given: Mapping[Variable, np.ndarray]) -> "Variables":
        """Return these variables under their own keys, with the given values on other inputs."""
        other = Variables(tokens, np.ones(tokens.shape, bool), self.vocabulary, ahead=self.ahead)
        other._numbers = self._numbers
        for one, value in given.items():
            needs, parts = (tuple(other[x.key] for x in some) for some in (one.needs, one.parts))
            other._keep(replace(one, value=value, needs=needs, parts=parts))
        return other

    def __getitem__(self, key: str) -> Variable:
        return self._by_key[key]

    def _keep(self, variable: Variable) -> None:
        self._by_key[variable.key] = self._by_expression[variable.expression] = variable
        self._values[variable.key] = variable.value

    def evaluate(self, expression: str, rows: int | None = None) -> np.ndarray:
        """Return an expression's value on all the examples, or on the first `rows`."""
        values = self._values
        if rows is not None:
            used = [self.token, self.position, *self.named_in(expression)]
            values = values | {one.key: one.value[..., :rows, :] for one in used}
        return np.asarray(evaluate(parse(expression), values))

    def named_in(self, text: str) -> list[Variable]:
        return [self._by_key[key] for key in _KEY.findall(text) if key in self._by_key]

    def needed_by(self, expressions: Iterable[str]) -> list[Variable]:
        """Return all that these need, each after those that it needs itself."""
        named = (one for text in expressions for one in self.named_in(text))
        return [*dict.fromkeys(x for one in named for x in (*one.needs, one))]

    def heads_read_by(self, expression: str) -> set[Variable]:
        """Return the heads' variables that reach it through no other head."""
        named = self.named_in(expression)
        return {
            x for one in named for x in ([one] if one.heads else self.heads_read_by(one.expression))
        }

    def is_constant(self, variable: Variable) -> bool:
        values = variable.value[..., self.is_input]
        return bool((values == values[..., :1]).all())


def all_of(conditions: Iterable[str]) -> str:
    """Join conditions by `&`, with the brackets that comparisons need."""
    first, *rest = conditions
    bracketed = (f"({one})" if " " in one else one for one in (first, *rest))
    return " & ".join(bracketed) if rest else first


def renamed(text: str, names: Mapping[str, str]) -> str:
    return _KEY.sub(lambda key: names.get(key[0], key[0]), text)
