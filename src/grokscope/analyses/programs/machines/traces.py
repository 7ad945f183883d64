"""What a recurrent network does on some inputs: its hidden states and its own answers."""

from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float, Int

from grokscope.analyses.programs.machines.recurrence import Recurrence
from grokscope.tasks.sequences.examples import SequenceExamples

NO_ANSWER = -1


class Traces:
    """A *moment* is an example and a position, and stands for the state after that token."""

    def __init__(self, network: Recurrence, examples: SequenceExamples) -> None:
        self.network, self.examples = network, examples.trimmed()
        self.tokens, self.lengths = self.examples.tokens.astype(np.int64), self.examples.lengths
        self.hidden = network.states(self.tokens)

    @cached_property
    def given(self) -> np.ndarray:
        """The network's answers, in the form of the targets."""
        with torch.no_grad():
            return self.choose(self.network.model(torch.from_numpy(self.tokens)).float().numpy())

    @cached_property
    def kinds(self) -> np.ndarray:
        """The different answers that it gives."""
        return self._numbered[0]

    @cached_property
    def answers(self) -> Int[np.ndarray, "examples pos"]:
        """Its answers as indices into `kinds`, or `NO_ANSWER` where none is asked."""
        answers = np.full(self.tokens.shape, NO_ANSWER)
        answers[self.examples.is_asked] = self._numbered[1].ravel()
        return answers

    @cached_property
    def is_inside(self) -> Bool[np.ndarray, "examples pos"]:
        """False in the padding."""
        return np.arange(self.tokens.shape[1]) < self.lengths[:, None]

    @cached_property
    def _numbered(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.given[self.examples.is_asked], axis=0, return_inverse=True)

    def early_answers(self) -> Int[np.ndarray, "examples pos"] | None:
        """Return what it would answer if the separator came next, where a separator ends a prompt.

        That often tells the states in a prompt apart, at the cost of one more token each.
        """
        is_asked = self.examples.is_asked
        if len(separators := np.unique(self.tokens[is_asked])) > 1:
            return None
        is_early = self.is_inside & ~is_asked
        is_early[:, 0] &= np.ptp(self.tokens[:, 0]) > 0  # no prompt is empty
        if not is_early.any():
            return None
        answers = self.answers.copy()
        answers[is_early] = self.answers_after(
            self.hidden[is_early], separators.repeat(is_early.sum())
        )
        return answers

    def answers_after(
        self, start: Float[np.ndarray, "n state"], tokens: Int[np.ndarray, "n"]
    ) -> Int[np.ndarray, "n"]:
        """Read one token from each state. An answer that is not in `kinds` is `NO_ANSWER`."""
        given = self.choose(self.network.logits(tokens[:, None], start))
        is_kind = (given == self.kinds).reshape(len(given), len(self.kinds), -1).all(-1)
        return np.where(is_kind.any(1), is_kind.argmax(1), NO_ANSWER)

    def choose(self, logits: Float[np.ndarray, "examples pos vocabulary"]) -> np.ndarray:
        width = self.examples.targets.shape[2] if self.examples.has_sets else None
        return self.examples.answers(logits[..., :width])

    def goes_on_alike(
        self, rows: np.ndarray, positions: np.ndarray, start: Float[np.ndarray, "moments state"]
    ) -> Bool[np.ndarray, "moments"]:
        """Whether the answers after each moment stay the same, if its state is replaced."""
        later = positions[:, None] + 1 + np.arange((self.lengths[rows] - positions).max() - 1)
        cells = rows[:, None], np.minimum(later, self.tokens.shape[1] - 1)
        answers = self.choose(self.network.logits(self.tokens[cells], start))
        differs = (answers != self.given[cells]).reshape(*later.shape, -1).any(-1)
        is_asked = self.examples.is_asked[cells] & (later < self.lengths[rows, None])
        return np.asarray(~(differs & is_asked).any(1))
