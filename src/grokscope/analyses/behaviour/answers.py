"""What a model of sequences answers, and examples of that in the user's labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grokscope.analyses.subject import SequenceSubject
from grokscope.results import Rate, Result
from grokscope.tasks.sequences.examples import SequenceExamples
from grokscope.tasks.sequences.predicting import predict
from grokscope.tasks.sequences.showing import answer, question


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

    def errors(self, count: int, labels: Sequence[str]) -> list[Shown]:
        """Return the shortest examples that it gets wrong."""
        wrong = np.flatnonzero(~self.is_right)
        wrong = wrong[np.unique(self.examples.keys[wrong], return_index=True)[1]]
        shortest = wrong[np.argsort(self.examples.lengths[wrong], kind="stable")]
        return [
            Shown(
                input=question(self.examples, row, labels),
                expected=answer(self.examples, row, labels),
                answered=answer(self.examples, row, labels, self.given),
                length=self.examples.task_lengths[row],
            )
            for row in shortest[:count]
        ]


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
