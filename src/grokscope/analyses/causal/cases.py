"""A task's examples for experiments, and the way between them and the user's own labels."""

import ast
import re
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.subject import SequenceSubject, Subject, TableSubject
from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.models.folded import INPUT_NAMES
from grokscope.tasks.sequences.examples import NOT_ASKED, SequenceExamples
from grokscope.tasks.sequences.given.task import GivenTask

MOST_CELLS, MOST_SEQUENCES = 2**16, 1024
_MOST_QUESTIONS = 4096
_STARTS, _SEPARATORS = ("START",), ("SEP", "MID")


class Vocabulary:
    """Labels as Python values, so that the label `3` is a number.

    A group's elements go by their numbers, which index its table.
    """

    def __init__(self, labels: Sequence[str], noun: str, *, is_group: bool) -> None:
        self.labels, self._noun = labels, noun
        self.values = [i if is_group else _value(label) for i, label in enumerate(labels)]
        self._numbers: dict[Hashable, int] = {label: i for i, label in enumerate(labels)}
        self._numbers |= {value: i for i, value in enumerate(self.values)}

    def find(self, given: Any) -> int | None:
        plain = given.item() if isinstance(given, np.generic | Tensor) else given
        keys = [plain] * isinstance(plain, Hashable) + [str(plain), repr(plain)]
        with suppress(TypeError):  # a tuple that holds a list
            return next((self._numbers[key] for key in keys if key in self._numbers), None)
        return None

    def number(self, given: Any) -> int:
        if (found := self.find(given)) is None:
            some = ", ".join(self.labels[:12]) + ", ..." * (len(self.labels) > 12)
            raise GrokscopeError(f"{reprlib.repr(given)} is not {self._noun}. They are {some}.")
        return found


class Questions(NamedTuple):
    """Distinct inputs, each of which ends where its answer is first asked."""

    inputs: tuple[Tensor, ...]
    arguments: list[tuple[Any, ...]]
    """What a user's function is called with."""
    answers: list[Any]
    """The task's, as `Cases.answer` gives them."""
    lengths: Int[Tensor, "questions"] | None = None
    """Of sequences."""


class Cases(ABC):
    examples: Examples
    """To score on."""
    lengths: Int[Tensor, "examples"] | None = None
    """Of those examples, if they are sequences."""
    questions: Questions
    outputs: Vocabulary
    parameters: str
    """Those of a user's function of the input."""

    @abstractmethod
    def encode(self, given: Any) -> tuple[Tensor, ...]:
        """Return one input of the user's as a batch."""

    @abstractmethod
    def answer(self, given: Any) -> Hashable:
        """Return an answer of the user's in numbers."""

    @abstractmethod
    def posed(self, rows: Sequence[int], answers: Sequence[Any]) -> Examples:
        """Return these questions, with these answers as their targets."""


def cases_of(subject: Subject) -> Cases:
    if isinstance(subject, SequenceSubject):
        return subject.shared(SequenceCases, lambda: SequenceCases(subject))
    assert isinstance(subject, TableSubject)
    return subject.shared(TableCases, lambda: TableCases(subject))


class TableCases(Cases):
    def __init__(self, subject: TableSubject) -> None:
        self._table, self._train_mask = subject.task.table, subject.train_mask
        names = INPUT_NAMES[: len(self._table.shape)]
        vocabulary = partial(Vocabulary, is_group=subject.task.is_group)
        each = zip(self._table.input_labels, names, strict=True)
        self._inputs = [vocabulary(labels, f"a value of {name}") for labels, name in each]
        self.outputs = vocabulary(self._table.value_labels, "one of the task's answers")
        self.parameters = ", ".join(names)

    @cached_property
    def examples(self) -> Examples:  # type: ignore[override]
        cells = self._cells(MOST_CELLS)
        is_train = None if self._train_mask is None else torch.from_numpy(self._train_mask[cells])
        targets = torch.from_numpy(self._table.values[cells])
        return Examples(tuple(map(torch.from_numpy, cells)), targets, is_train)

    @cached_property
    def questions(self) -> Questions:  # type: ignore[override]
        cells = self._cells(_MOST_QUESTIONS)
        columns = ([own.values[i] for i in x] for own, x in zip(self._inputs, cells, strict=True))
        answers = self._table.values[cells].tolist()
        return Questions(
            tuple(map(torch.from_numpy, cells)), [*zip(*columns, strict=True)], answers
        )

    def encode(self, given: Any) -> tuple[Tensor, ...]:
        if len(values := _as_list(given)) != len(self._inputs):
            raise GrokscopeError(f"An input is ({self.parameters}), not {reprlib.repr(given)}.")
        each = zip(self._inputs, values, strict=True)
        return tuple(torch.tensor([own.number(value)], device="cpu") for own, value in each)

    def answer(self, given: Any) -> int:
        return self.outputs.number(given)

    def posed(self, rows: Sequence[int], answers: Sequence[Any]) -> Examples:
        inputs = tuple(one[[*rows]] for one in self.questions.inputs)
        return Examples(inputs, torch.tensor(answers, device="cpu"))

    def _cells(self, most: int) -> tuple[np.ndarray, ...]:
        """Return defined cells in a random order, the same ones every time."""
        defined = np.flatnonzero(self._table.values >= 0)
        chosen = np.random.default_rng(0).choice(len(defined), min(most, len(defined)), False)
        return tuple(one.copy() for one in np.unravel_index(defined[chosen], self._table.shape))


class SequenceCases(Cases):
    """Where a separator comes before the answer, a prompt is what lies before it.

    Otherwise it is the whole input, and the answer is that at its last position.
    """

    parameters = "prompt"

    def __init__(self, subject: SequenceSubject) -> None:
        samples = self._samples = subject.samples
        fresh, is_group = samples.fresh, isinstance(getattr(subject.task, "group", None), Group)
        order = np.random.default_rng(0).permutation(len(fresh))[:MOST_SEQUENCES]
        self.sequences = chosen = fresh[order].trimmed()
        self.examples = Examples(
            (torch.from_numpy(chosen.tokens).long(),), torch.from_numpy(chosen.targets)
        )
        self.lengths = torch.from_numpy(chosen.lengths)
        most = fresh.targets.shape[2] if fresh.has_sets else 1 + int(fresh.targets.max())
        most = max(most, *(1 + int(one.tokens.max()) for one in (fresh, samples.fit)))
        labels = samples.labels or [*map(str, range(most))]
        self.outputs = Vocabulary(labels, "one of the task's tokens", is_group=is_group)

        def constant(tokens: np.ndarray, names: Sequence[str]) -> list[int]:
            return [int(tokens[0])] * bool(
                labels[tokens[0]] in names and (tokens == tokens[0]).all()
            )

        firsts = chosen.tokens[np.arange(len(chosen)), chosen.is_asked.argmax(1)]
        self._end = [] if fresh.has_sets else constant(firsts, _SEPARATORS)
        is_ours = not isinstance(subject.task, GivenTask)  # which adds no START
        self._start = constant(chosen.tokens[:, 0], _STARTS) if is_ours else []

    @cached_property
    def questions(self) -> Questions:  # type: ignore[override]
        found: dict[tuple[int, ...], Any] = {}
        for examples in self._samples.fresh, self._samples.fit:
            found |= self._questions_in(examples[:_MOST_QUESTIONS])
        order = np.random.default_rng(0).permutation(len(found))[:_MOST_QUESTIONS]
        every = [*found]
        rows = [every[i] for i in order]
        inner = slice(len(self._start), -len(self._end) or None)
        prompts = [([self.outputs.values[token] for token in row[inner]],) for row in rows]
        lengths = torch.tensor([*map(len, rows)], device="cpu")
        return Questions((_padded(rows, 0),), prompts, [found[row] for row in rows], lengths)

    def encode(self, given: Any) -> tuple[Tensor, ...]:
        if isinstance(given, Tensor):  # as the model takes it
            if not (given.ndim == 1 and len(given) and not given.is_floating_point()):
                raise GrokscopeError("A tensor must hold a row of token numbers for each input.")
            if unknown := [i for i in given.tolist() if not 0 <= i < len(self.outputs.labels)]:
                raise GrokscopeError(f"The task has no token with the number {unknown[0]}.")
            return (given.cpu().long()[None],)
        tokens = [*map(self.outputs.number, _as_list(given))]
        if not tokens:
            raise GrokscopeError("An input needs at least one token.")
        start, end = ([x for x in own if x not in tokens] for own in (self._start, self._end))
        return (torch.tensor([start + tokens + end], device="cpu"),)

    def answer(self, given: Any) -> Hashable:
        if self.sequences.has_sets:
            if not isinstance(given, Iterable):
                raise GrokscopeError(f"An answer is a set of tokens, not {reprlib.repr(given)}.")
            return frozenset(map(self.outputs.number, given))
        is_one = self.outputs.find(given) is not None or not np.iterable(given)
        tokens = [given] if is_one or isinstance(given, str) else _as_list(given)
        if not tokens:
            raise GrokscopeError("An answer needs at least one token.")
        return tuple(map(self.outputs.number, tokens if self._end else tokens[-1:]))

    def posed(self, rows: Sequence[int], answers: Sequence[Any]) -> Examples:
        (tokens,), _, _, lengths = self.questions
        assert lengths is not None
        prompts = [tokens[i, : lengths[i]].tolist() for i in rows]
        if self.sequences.has_sets:
            inputs = _padded(prompts, 0)
            sets = np.zeros((*inputs.shape, self.sequences.targets.shape[2]), bool)
            for i, (prompt, allowed) in enumerate(zip(prompts, answers, strict=True)):
                sets[i, len(prompt) - 1, [*allowed]] = True
            return Examples((inputs,), torch.from_numpy(sets))
        pairs = [*zip(prompts, answers, strict=True)]
        inputs = _padded([[*prompt, *answer[:-1]] for prompt, answer in pairs], 0)
        targets = [[NOT_ASKED] * (len(prompt) - 1) + [*answer] for prompt, answer in pairs]
        return Examples((inputs,), _padded(targets, NOT_ASKED))

    def _questions_in(self, examples: SequenceExamples) -> dict[tuple[int, ...], Any]:
        stops = examples.is_asked.argmax(1) + 1 if self._end else examples.lengths
        each = zip(examples.tokens, examples.targets, stops, examples.lengths, strict=True)
        return {
            tuple(tokens[:stop].tolist()): (
                frozenset(np.flatnonzero(targets[stop - 1]).tolist())
                if examples.has_sets
                else tuple(targets[stop - 1 : length].tolist())
            )
            for tokens, targets, stop, length in each
        }


def _padded(rows: Sequence[Sequence[int]], filler: int) -> Int[Tensor, "rows pos"]:
    width = max(map(len, rows))
    return torch.tensor([[*row, *[filler] * (width - len(row))] for row in rows], device="cpu")


def _as_list(given: Any) -> list[Any]:
    plain = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(plain, str):
        return plain.split() if " " in plain else [*plain]
    return [*plain] if isinstance(plain, Iterable) else [plain]


def _value(label: str) -> Hashable:
    """Return the number, tuple or string that a label spells, or else the label."""
    if re.match(r"-?\d|\(.+\)|'|(True|False|None)$", label):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            value: Hashable = ast.literal_eval(label)
            return value if repr(value) == label and hash(value) is not None else label
    return label
