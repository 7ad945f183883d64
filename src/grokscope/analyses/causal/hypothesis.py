"""A user's idea of an intermediate value and of what follows from it, and pairs that test it."""

import inspect
import reprlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from grokscope.analyses.causal.cases import Cases
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.causal.inside import Inside
from grokscope.analyses.causal.scoring import is_right
from grokscope.errors import GrokscopeError

_TRIED = 32  # pairs drawn for each that is wanted


class Pairs(NamedTuple):
    """Questions by their numbers. Each base is to be given its donor's value of the variable."""

    bases: Int[Tensor, "pairs"]
    donors: Int[Tensor, "pairs"]
    expected: Examples
    """The bases, with the answers that should then follow."""


class Hypothesis:
    def __init__(self, cases: Cases, rows: Sequence[int], variable: Any, then: Any) -> None:
        """It is evaluated on the questions with these numbers."""
        self._cases, self._then = cases, then
        self._arguments, names = cases.questions.arguments, cases.parameters
        _check_signature("The variable", variable, names)
        _check_signature("`then`", then, f"value, {names}")
        self._values = {i: _call("The variable", variable, self._arguments[i]) for i in rows}
        numbers: dict[Hashable, int] = {}
        self.labels = torch.zeros(len(self._arguments), dtype=torch.long, device="cpu")
        """A number for the variable's value on each question."""
        self.labels[[*rows]] = torch.tensor(
            [numbers.setdefault(_key(value), len(numbers)) for value in self._values.values()],
            device="cpu",
        )
        if len(numbers) == 1:
            raise GrokscopeError(
                f"The variable is {reprlib.repr(self._values[rows[0]])} on all {len(rows):,} "
                "examples, so there is nothing to swap."
            )
        if len(numbers) > len(rows) / 2:
            raise GrokscopeError(
                f"The variable has {len(numbers):,} values on {len(rows):,} examples, which is too "
                "many for a probe to learn. Test a part of it, or round it."
            )
        self._own = {i: self._answer(i, i) for i in rows}
        self.agreement = float(np.mean([cases.questions.answers[i] == self._own[i] for i in rows]))
        """The share of the questions on which it gives the task's answer."""

    def pairs(
        self, inside: Inside, rows: Sequence[int], count: int, *, is_strict: bool
    ) -> Pairs | None:
        """Return pairs whose expected answer is not the base's, for the hypothesis or the model.

        If `is_strict` it is not the donor's either, so that swapping the answer itself fails.
        """
        size, found = len(rows), list[tuple[int, int, Hashable]]()
        for drawn in np.random.default_rng(0).choice(size**2, min(size**2, _TRIED * count), False):
            base, donor = rows[drawn // size], rows[drawn % size]
            if self.labels[base] != self.labels[donor] and len(found) < 2 * count:
                answer = self._answer(base, donor)
                if answer not in (None, self._own[base], *[self._own[donor]] * is_strict):
                    found.append((base, donor, answer))
        if not found:
            return None
        bases, donors, answers = zip(*found, strict=True)
        is_telling = torch.ones(len(found), dtype=torch.bool, device="cpu")
        for side in (bases, donors)[: 1 + is_strict]:
            posed = self._cases.posed(side, answers)
            is_telling &= ~is_right(inside.logits(posed.inputs), posed.targets)
        if not (kept := [one for one, x in zip(found, is_telling, strict=True) if x][:count]):
            return None
        bases, donors, answers = zip(*kept, strict=True)
        numbers = (torch.tensor(side, device="cpu") for side in (bases, donors))
        return Pairs(next(numbers), next(numbers), self._cases.posed(bases, answers))

    def _answer(self, base: int, donor: int) -> Hashable:
        arguments = self._values[donor], *self._arguments[base]
        if (answer := _call("`then`", self._then, arguments, may_be_none=True)) is None:
            return None
        try:
            return self._cases.answer(answer)
        except GrokscopeError as error:
            raise GrokscopeError(
                f"`then` returned {reprlib.repr(answer)} for {_shown(arguments)}. {error} Return "
                "the answer, or None where there is none."
            ) from None


def _check_signature(name: str, function: Any, parameters: str) -> None:
    remedy = f"a function such as `lambda {parameters}: ...`"
    if not callable(function):
        raise GrokscopeError(f"{name} must be {remedy}, not {reprlib.repr(function)}.")
    try:
        inspect.signature(function).bind(*parameters.split(", "))
    except TypeError:
        raise GrokscopeError(
            f"{name} must be {remedy}, but it takes {inspect.signature(function)}."
        ) from None
    except ValueError:  # a built-in function, such as `max`, need not tell
        pass


def _call(
    name: str, function: Callable[..., Any], arguments: Sequence[Any], *, may_be_none: bool = False
) -> Any:
    try:  # on copies, as it may sort a list in place
        value = function(*(one.copy() if isinstance(one, list) else one for one in arguments))
    except Exception as error:  # whatever the user's code raises
        raise GrokscopeError(f"{name} raised {error!r} for {_shown(arguments)}.") from error
    if value is None and not may_be_none:
        raise GrokscopeError(f"{name} returned None for {_shown(arguments)}. Return its value.")
    return value


def _key(value: Any) -> Hashable:
    """Return the value in a form that can be compared with the others."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(plain, list | tuple):
        return tuple(map(_key, plain))
    if isinstance(plain, dict | set):
        return frozenset(map(_key, plain.items() if isinstance(plain, dict) else plain))
    if not isinstance(plain, Hashable):
        raise GrokscopeError(
            f"The variable returned a {type(value).__name__}. Return a number, text or a tuple."
        )
    return plain


def _shown(arguments: Sequence[Any]) -> str:
    return f"({', '.join(map(reprlib.repr, arguments))})"
