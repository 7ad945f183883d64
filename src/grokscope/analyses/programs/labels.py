"""What users call the numbers that a program takes and returns."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from grokscope.analyses.subject import SequenceSubject, Subject, TableSubject


class Labels(NamedTuple):
    answers: Sequence[str]
    """Empty if only the numbers are known."""
    inputs: Sequence[Sequence[str]] = ()
    """For each input of a table. A sequence's tokens have the labels of its answers."""

    @classmethod
    def of(cls, subject: Subject) -> Self:
        if isinstance(subject, TableSubject):
            table = subject.task.table
            return cls(table.value_labels, table.input_labels)
        assert isinstance(subject, SequenceSubject)
        return cls(subject.samples.labels)

    def of_input(self, row: np.ndarray) -> list[str]:
        each = self.inputs or [self.answers] * len(row)
        return [_label(labels, int(i)) for labels, i in zip(each, row, strict=True)]

    def of_answer(self, answer: np.ndarray) -> str:
        """`answer` is one number, or says of each token whether it may follow."""
        if not answer.ndim:
            return _label(self.answers, int(answer))
        return f"{{{', '.join(_label(self.answers, int(i)) for i in np.flatnonzero(answer))}}}"


def _label(labels: Sequence[str], index: int) -> str:
    return labels[index] if 0 <= index < len(labels) else str(index)
