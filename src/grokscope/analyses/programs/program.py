"""A program as data. Its Python, its JavaScript and its checks are all made from this."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from pydantic import field_validator

from grokscope.analyses.programs.expressions import evaluate, leaves, parse
from grokscope.results import Result

Input: TypeAlias = Sequence[int] | np.ndarray


class Constant(Result):
    name: str
    """In capitals."""
    value: Any
    """A finite number or an array of them, rounded to the digits that matter."""
    comment: str = ""
    is_understood: bool = True
    """False for a table that was copied from the network because it has no simple form."""

    @field_validator("value")
    @classmethod
    def _as_lists(cls, value: Any) -> Any:
        if not np.isfinite(array := np.asarray(value)).all():
            raise ValueError("A program's constants must be finite.")
        return array.tolist()


class Step(Result):
    """One line, `name = expression`. `expressions.py` has the language."""

    name: str
    expression: str
    comment: str = ""
    """What the value is, in plain words."""
    place: str | None = None
    """Where the network holds the value, as in "head 0.1". None if it only serves another line."""
    hook: str | None = None
    """The activation at that place, as in `blocks.0.attn.hook_z`, from which the page reads it."""
    head: int | None = None


class Program(Result):
    """Lines that compute `answer`, which is the name of the last one. A name may be set again.

    For a table, each input is an index, and so is the answer. For a sequence, `token` and
    `position` are arrays over its positions. So is the answer: a token at each position, or for
    `"sets"` a row that says whether each token may follow.
    """

    kind: Literal["table", "tokens", "sets"]
    summary: str
    """A sentence or two on how the network answers, for a reader who knows none of our terms."""
    steps: list[Step]
    constants: tuple[Constant, ...] = ()
    inputs: tuple[str, ...] = ("token", "position")
    """For a table, its own names, such as `("a", "b")`."""

    def __eq__(self, other: object) -> bool:
        """Compare the fields alone, as the cached arrays have no truth value."""
        return isinstance(other, Program) and self.model_dump() == other.model_dump()

    @cached_property
    def stored(self) -> dict[str, Any]:
        """The constants' values, with lists as arrays."""
        values = {one.name: one.value for one in self.constants}
        return {k: np.array(v) if isinstance(v, list) else v for k, v in values.items()}

    @cached_property
    def _fixed(self) -> dict[str, Any]:
        """The values of the steps that depend on no input, which need computing only once."""
        values, names = dict(self.stored), [step.name for step in self.steps]
        for step in self.steps:
            tree = parse(step.expression)
            if names.count(step.name) == 1 and values.keys() >= {*leaves(tree, "name")}:
                values[step.name] = evaluate(tree, values)
        return values

    @property
    def numbers(self) -> int:
        """How many constants and table entries it stores, including those inside its lines."""
        inside = sum(len([*leaves(parse(step.expression), "number")]) for step in self.steps)
        return inside + sum(np.size(value) for value in self.stored.values())

    def run(self, given: Input, swapped: Mapping[str, Any] = {}) -> Iterator[Any]:
        """Yield each step's value on one input. The variables in `swapped` are set instead."""
        is_table = self.kind == "table"
        inputs = map(int, given) if is_table else (np.asarray(given, int), np.arange(len(given)))
        values = self.stored | dict(zip(self.inputs, inputs, strict=True))
        for step in self.steps:
            if step.name in swapped:
                values[step.name] = swapped[step.name]
            elif step.name in self._fixed and self._fixed.keys().isdisjoint(swapped):
                values[step.name] = self._fixed[step.name]
            else:
                values[step.name] = evaluate(parse(step.expression), values)
            yield values[step.name]

    def values(self, given: Input, swapped: Mapping[str, Any] = {}) -> dict[str, Any]:
        """Return the last value of each variable."""
        return dict(zip((one.name for one in self.steps), self.run(given, swapped), strict=True))

    def answer(self, given: Input, swapped: Mapping[str, Any] = {}) -> Any:
        return self.values(given, swapped)["answer"]
