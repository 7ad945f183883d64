"""What a model of sequences answers, and examples of that in the user's labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grokscope.analyses.subject import SequenceSubject
from grokscope.results import Rate, Result
from grokscope.tasks.sequences.examples import SequenceExamples
from grokscope.tasks.sequences.predicting import predict


class Shown(Result):
    """One example, as tokens' labels with spaces between them."""

    input: str
    expected: str
    answered: str
    """Where the answer has several tokens, each is given the right ones before it."""
    length: int


class Answers(NamedTuple):
    examples: SequenceExamples
    given: np.ndarray
    """The model's, in the form of the targets."""

    @property
    def is_right(self) -> np.ndarray:
        return self.examples.agree(self.given, self.examples.targets)

    @property
    def rate(self) -> Rate:
        return Rate.of(self.is_right)

    def show(self, row: int, labels: Sequence[str]) -> Shown:
        def word(token: np.ndarray) -> str:
            if token.ndim:
                return f"{{{', '.join(map(word, np.flatnonzero(token)))}}}"
            return labels[token] if token < len(labels) else str(token)

        tokens, targets = self.examples.tokens[row], self.examples.targets[row]
        asked = np.flatnonzero(self.examples.is_asked[row])
        # An answer that the model reads back is no part of the question.
        is_read_back = np.array_equal(tokens[asked[0] + 1 : asked[-1] + 1], targets[asked[:-1]])
        return Shown(
            input=" ".join(map(word, tokens[: asked[0 if is_read_back else -1] + 1])),
            expected=" ".join(map(word, targets[asked])),
            answered=" ".join(map(word, self.given[row, asked])),
            length=int(self.examples.task_lengths[row]),
        )

    def errors(self, count: int, labels: Sequence[str]) -> list[Shown]:
        """Return the shortest examples that it gets wrong."""
        wrong = np.flatnonzero(~self.is_right)
        shortest = wrong[np.argsort(self.examples.lengths[wrong], kind="stable")]
        return [self.show(row, labels) for row in shortest[:count]]


class _Known(dict[SequenceExamples, Answers]):
    pass


def answers(subject: SequenceSubject, examples: SequenceExamples) -> Answers:
    """Run the model once, however many analyses ask."""
    known = subject.shared(_Known, _Known)
    if examples not in known:
        # Someone else's model may read the tokens after the last answer.
        given = predict(subject.model, examples, is_causal=subject.setup is not None)
        known[examples] = Answers(examples, given)
    return known[examples]


def judged(subject: SequenceSubject) -> Answers:
    """Return its answers to the examples that are new to it or, if that is not known, to all."""
    samples = subject.samples
    return answers(subject, (not samples.is_unseen and samples.every) or samples.fresh)
