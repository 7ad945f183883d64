"""Fresh inputs of either kind of task, and the answers that a network and a program give them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch

from grokscope.analyses.behaviour.confidence import answer_logits
from grokscope.analyses.programs.program import Program
from grokscope.analyses.subject import SequenceSubject, TableSubject
from grokscope.tasks.sequences.examples import SequenceExamples

_BATCH = 512


class Trials(ABC):
    """Each array of answers has the axes [example, position], and for sets a third, [token]."""

    inputs: Any
    """In the form that finders take."""
    rows: list[np.ndarray]
    """In the form that a program takes."""
    is_asked: np.ndarray
    targets: np.ndarray

    @abstractmethod
    def pick(self, rows: np.ndarray) -> Self: ...

    @abstractmethod
    def with_inputs(self, inputs: Any) -> Self: ...

    @abstractmethod
    def network_answers(self) -> np.ndarray: ...

    def __len__(self) -> int:
        return len(self.rows)

    def program_answers(
        self, program: Program, swapped: Sequence[Mapping[str, Any]] = ()
    ) -> np.ndarray:
        answers = np.zeros_like(self.targets)
        for i, row in enumerate(self.rows):
            answer = np.atleast_1d(program.answer(row, swapped[i] if swapped else {}))
            answers[i, : len(answer)] = answer
        return answers

    def differ(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Return the asked positions at which two arrays of answers differ."""
        one, other = (each.reshape(*self.is_asked.shape, -1) for each in (one, other))
        return np.asarray((one != other).any(-1) & self.is_asked)

    def agree(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.asarray(~self.differ(one, other).any(1))


class TableTrials(Trials):
    def __init__(self, subject: TableSubject, cells: np.ndarray) -> None:
        self._subject, self.inputs, self.rows = subject, cells, [*cells]
        self.targets = subject.task.values[tuple(cells.T)].astype(np.int64)[:, None]
        self.is_asked = np.ones_like(self.targets, bool)

    def pick(self, rows: np.ndarray) -> Self:
        return self.with_inputs(self.inputs[rows])

    def with_inputs(self, inputs: np.ndarray) -> Self:
        return type(self)(self._subject, inputs)

    @torch.no_grad()
    def network_answers(self) -> np.ndarray:
        parts = torch.split(torch.from_numpy(self.inputs), _BATCH)
        logits = (self._subject.network.run(*part.T).logits for part in parts)
        return torch.cat([one.argmax(-1, keepdim=True) for one in logits]).numpy()


class SequenceTrials(Trials):
    def __init__(self, subject: SequenceSubject, examples: SequenceExamples) -> None:
        self._subject, self.inputs = subject, examples
        self.is_asked, self.targets = examples.is_asked, examples.targets
        pairs, is_padded = zip(examples.tokens, examples.lengths, strict=True), examples.is_padded
        self.rows = [row[:length] if is_padded else row for row, length in pairs]

    def pick(self, rows: np.ndarray) -> Self:
        return self.with_inputs(self.inputs[rows])

    def with_inputs(self, inputs: SequenceExamples) -> Self:
        return type(self)(self._subject, inputs)

    def network_answers(self) -> np.ndarray:
        answers = np.zeros_like(self.targets)
        for rows, logits in answer_logits(self._subject, self.inputs):
            chosen = self.inputs.answers(logits.numpy())
            answers[rows, : chosen.shape[1]] = (
                chosen[..., : answers.shape[2]] if chosen.ndim == 3 else chosen
            )
        return answers
