"""Examples of any sequence task, as two arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from grokscope.training.data import Sequences

NOT_ASKED = -100


@dataclass(frozen=True, eq=False)
class SequenceExamples:
    """Sequences of tokens, padded at the end, with what the model should give at each position."""

    tokens: Int[np.ndarray, "examples pos"]
    targets: Int[np.ndarray, "examples pos"] | Bool[np.ndarray, "examples pos vocabulary"]
    """A token or `NOT_ASKED`. In a formal language, whether each token may come next."""

    @classmethod
    def of_batches(cls, batches: Sequence[Sequences]) -> Self:
        """Join batches of any widths."""
        width, first = max(one.tokens.shape[1] for one in batches), batches[0].labels
        ends = np.cumsum([len(one.tokens) for one in batches])
        tokens = np.zeros((ends[-1], width), np.int64)
        blank = False if first.ndim == 3 else NOT_ASKED
        targets = np.full((*tokens.shape, *first.shape[2:]), blank)
        for end, batch in zip(ends, batches, strict=True):
            rows, stop = slice(end - len(batch.tokens), end), batch.tokens.shape[1]
            tokens[rows, :stop] = batch.tokens
            targets[rows, stop - batch.labels.shape[1] : stop] = batch.labels
        return cls(tokens, targets)

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.tokens[rows], self.targets[rows])

    @property
    def has_sets(self) -> bool:
        """Whether an answer is the set of tokens that may follow, and not one token."""
        return self.targets.ndim == 3

    @cached_property
    def is_asked(self) -> Bool[np.ndarray, "examples pos"]:
        return np.asarray(self.targets.any(-1) if self.has_sets else self.targets >= 0)

    @cached_property
    def lengths(self) -> Int[np.ndarray, "examples"]:
        """The number of tokens up to the last asked position. A causal model needs no others."""
        return np.asarray(self.is_asked.shape[1] - self.is_asked[:, ::-1].argmax(1))

    def trimmed(self) -> Self:
        """Drop the positions after the last one that any example asks about."""
        width = self.lengths.max()
        return type(self)(self.tokens[:, :width], self.targets[:, :width])

    def answers(self, logits: Float[np.ndarray, "examples pos vocabulary"]) -> np.ndarray:
        """Return what a model with these logits answers, in the form of `targets`."""
        return np.asarray(logits > 0 if self.has_sets else logits.argmax(-1))

    def agree(self, one: np.ndarray, other: np.ndarray) -> Bool[np.ndarray, "examples"]:
        """Whether two arrays in the form of `targets` are equal at every asked position."""
        is_equal = (one == other).all(-1) if self.has_sets else one == other
        return np.asarray((is_equal | ~self.is_asked).all(1))


class Samples(NamedTuple):
    """The examples that an analysis of a model works with."""

    fit: SequenceExamples
    """To search and to fit on."""
    fresh: SequenceExamples
    """To check on. None of them is in `fit`, unless the task has too few to divide."""
    longer: SequenceExamples | None = None
    """Longer than any that the model was trained on, if there are any that it can take."""
    labels: Sequence[str] = ()
    """What users call each token, by its number. Empty if only the numbers are known."""
