"""Which tokens only mark a place in a sequence, and what a program calls each token."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grokscope.analyses.programs.program import Constant
from grokscope.tasks.sequences.examples import SequenceExamples

NOTHING = -1
"""What `attend` gives where no position meets its rule."""

_FEW = 10  # symbols, up to which each may have a rule of its own
_MOST_MARKS = 2


class Name(NamedTuple):
    name: str
    comment: str


class Vocabulary:
    def __init__(
        self,
        examples: SequenceExamples,
        is_input: np.ndarray,
        answers: np.ndarray,
        labels: Sequence[str],
    ) -> None:
        """`answers` are the network's, at the asked positions."""
        self._labels = labels
        present = np.unique(examples.tokens[is_input]).tolist()
        self._names = _markers(examples, is_input, present)
        self.markers = [*self._names]
        """The tokens that every sequence has once."""
        self.symbols = [one for one in present if one not in self._names]
        given = np.flatnonzero(answers.any(0)) if examples.has_sets else np.unique(answers)
        self._set_size = answers.shape[1] if examples.has_sets else 0
        self.size = max(int(max([examples.tokens.max(), *given])) + 1, self._set_size)
        if len(new := {*given.tolist()} - {*present}) == 1 and _ends(examples, answers, *new):
            self._names[new.pop()] = Name("END", "is only ever an answer, and nothing follows it")
        self._names[NOTHING] = Name("NOTHING", "what `attend` gives if no position meets its rule")

    @property
    def notable(self) -> list[int]:
        """The tokens that a rule may single out."""
        return self.markers + (self.symbols if len(self.symbols) <= _FEW else [])

    @property
    def values(self) -> int:
        """How many tokens there are up to the last symbol. Markers mostly come after those."""
        return max(self.symbols, default=0) + 1

    @property
    def constants(self) -> list[Constant]:
        named = [
            Constant(name=one.name, value=token, comment=one.comment)
            for token, one in self._names.items()
        ]
        return [
            *named,
            Constant(name="TOKENS", value=self.size, comment="how many different ones there are"),
            Constant(name="VALUES", value=self.values, comment="the tokens below this are values"),
            Constant(name="OUTPUTS", value=self._set_size, comment="how many a set may hold"),
        ]

    def set_code(self, members: Sequence[int]) -> str:
        size = "TOKENS" if self._set_size == self.size else "OUTPUTS"
        return f"only([{', '.join(map(self.code, members))}], {size})"

    def code(self, token: int) -> str:
        return self._names[token].name if token in self._names else str(token)

    def words(self, token: int) -> str:
        """Return the user's label, where that says more than the code does."""
        if token in self._names or token >= len(self._labels) or self._labels[token] == str(token):
            return self.code(token)
        return f'"{self._labels[token]}"'


def _ends(examples: SequenceExamples, answers: np.ndarray, token: int) -> bool:
    """Whether a token that no input has stands for the end of the sequence."""
    if examples.has_sets:
        return True
    rows, positions = examples.is_asked.nonzero()
    is_last = positions == examples.lengths[rows] - 1
    return bool(((answers == token) == is_last).mean() > 0.9 and not is_last.all())


def _markers(
    examples: SequenceExamples, is_input: np.ndarray, present: list[int]
) -> dict[int, Name]:
    tokens = np.where(is_input, examples.tokens, NOTHING)
    once = [one for one in present if ((tokens == one).sum(1) == 1).all()]
    first_asked = tokens[np.arange(len(tokens)), examples.is_asked.argmax(1)]
    names = {}
    for token in once:
        if (tokens[:, 0] == token).all():
            names[token] = Name("START", "begins every sequence")
        elif (first_asked == token).all():
            names[token] = Name("SEPARATOR", "ends the prompt, and the first answer is given at it")
    if len(others := [one for one in once if one not in names]) <= _MOST_MARKS:
        for token, name in zip(others, ("MARK", "OTHER_MARK"), strict=False):
            names[token] = Name(name, "occurs once in every sequence")
    return names
