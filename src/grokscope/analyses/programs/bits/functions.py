"""The answer as a function of a few tokens: of their parity or their sum, or else a table."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from grokscope.analyses.programs.labels import Labels
from grokscope.analyses.programs.machines.machine import tally
from grokscope.analyses.programs.program import Constant, Program, Step

_LARGEST_TABLE = 64
_SLACK = 0.005  # of agreement, which a shorter program may lose


class Function(NamedTuple):
    program: Program
    """Its first step has the tokens that are read, and its second what is made of them."""
    agreement: float


def best_function(
    tokens: Int[np.ndarray, "examples pos"],
    answers: Int[np.ndarray, "examples"],
    choices: Sequence[Sequence[int]],
    answer_at: int,
    labels: Labels,
) -> Function | None:
    """Return the first that agrees about as well as any. `choices` of positions grow in size."""
    writers = (_Writer(tokens, answers, sorted(one), answer_at, labels) for one in choices)
    found = [function for writer in writers for function in writer.functions()]
    best = max((one.agreement for one in found), default=0)
    return next((one for one in found if one.agreement >= best - _SLACK), None)


class _Writer:
    def __init__(
        self, tokens: np.ndarray, answers: np.ndarray, positions: list[int], at: int, labels: Labels
    ) -> None:
        self._answers, self._positions, self._at, self._labels = answers, positions, at, labels
        self._seen = seen = np.unique(tokens[:, positions])
        names, self._value = labels.of_input(seen), np.zeros(seen[-1] + 1, int)
        self._value[seen] = np.arange(len(seen))
        if sorted(names) == sorted(map(str, range(len(seen)))):  # they are digits, in any order
            self._value[seen] = [*map(int, names)]
        self._digits = self._value[tokens[:, positions]]
        self._name = "bits" if len(seen) == 2 else "digits"

    def functions(self) -> Iterator[Function]:
        """Yield the simplest first."""
        name, base, count = self._name, len(self._seen), len(self._positions)
        total, most = self._digits.sum(1), (base - 1) * count
        # One token's answers must repeat in full, or a remainder would fit them by luck.
        value, largest = ("their sum", most) if count > 1 else ("its value", base // 2)
        for modulus in range(2, min(largest, _LARGEST_TABLE) + 1):
            what = f"whether {value} is odd" if modulus == 2 else f"{value} modulo {modulus}"
            variable = "parity" if modulus == 2 else "remainder"
            step = Step(name=variable, expression=f"np.sum({name}) % {modulus}", comment=what)
            yield self._function(step, total % modulus, modulus)
        if most < _LARGEST_TABLE:
            variable = "total" if count > 1 else "value"
            step = Step(name=variable, expression=f"np.sum({name})", comment=value)
            yield self._function(step, total, most + 1)
        if base**count <= _LARGEST_TABLE:
            weights = base ** np.arange(count)[::-1]
            rows = self._digits @ weights
            table = self._fitted(rows, base**count)
            comment = f"the answer for each value of the {name}, as a number in base {base}"
            step = Step(
                name="entry",
                expression=f"TABLE[np.sum({name} * np.array({weights.tolist()}))]",
                comment="their entry in a table",
            )
            stored = Constant(name="TABLE", value=table, comment=comment, is_understood=False)
            program = self._program(step, "entry", [stored], "")
            yield Function(program, float(np.mean(table[rows] == self._answers)))

    def _fitted(self, values: np.ndarray, count: int) -> np.ndarray:
        return np.asarray(tally(values, self._answers, (count, self._answers.max() + 1)).argmax(1))

    def _function(self, step: Step, values: np.ndarray, count: int) -> Function:
        table, answer, constants = self._fitted(values, count), step.name, []
        if (table != np.arange(count)).any():
            comment = f"the token that is given for each {step.name}"
            answer = f"ANSWER[{answer}]"
            constants = [Constant(name="ANSWER", value=table, comment=comment)]
        cases = (f"“{label}” if it is {i}" for i, label in enumerate(self._labels.of_input(table)))
        reading = f" It answers by that {step.name}: {', '.join(cases)}."
        program = self._program(step, answer, constants, reading * (count <= 5))
        return Function(program, float(np.mean(table[values] == self._answers)))

    def _program(self, step: Step, answer: str, constants: list[Constant], reading: str) -> Program:
        positions, read = self._positions, "token[POSITIONS]"
        stored = [Constant(name="POSITIONS", value=positions, comment="counted from 0")]
        if (self._value[self._seen] != self._seen).any():
            read = f"VALUE[{read}]"
            stored.append(Constant(name="VALUE", value=self._value, comment="of each token"))
        what = f"{self._name} at positions" if len(positions) > 1 else "token at position"
        method = "uses" if step.name == "value" else "works out"
        summary = (
            f"The network reads only the {what} {', '.join(map(str, positions))} (counted from 0), "
            f"and {method} {step.comment}.{reading}"
        )
        steps = [
            Step(name=self._name, expression=read, comment="all that it reads"),
            step,
            Step(
                name="answer",
                expression=f"np.where(position == {self._at}, {answer}, 0)",
                comment="nothing is asked elsewhere",
            ),
        ]
        return Program(kind="tokens", summary=summary, constants=(*stored, *constants), steps=steps)
