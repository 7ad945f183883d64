"""A state machine: each token leads from one state to the next, and each state has an answer."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from grokscope.analyses.programs.machines.traces import NO_ANSWER, Traces


@dataclass(frozen=True, eq=False)
class Machine:
    next: Int[np.ndarray, "states tokens"]
    start: int
    answers: Int[np.ndarray, "states"]
    """The network's commonest in each state, as an index into `Traces.kinds`, or `NO_ANSWER`."""
    uses: Int[np.ndarray, "states tokens"]
    """How often the traces take each transition. Nothing is known of one that they never take."""
    agreement: float
    """The share of the traces in which it gives all of the network's answers."""

    @classmethod
    def fitted(cls, next: np.ndarray, start: int, traces: Traces) -> Self:
        """Give these transitions the answers that suit the traces best."""
        states = walk(next, np.full(len(traces.tokens), start), traces.tokens)
        before = np.c_[np.full(len(states), start), states[:, :-1]]
        inside, asked = traces.is_inside, traces.examples.is_asked
        votes = tally(states[asked], traces.answers[asked], (len(next), len(traces.kinds)))
        answers = np.where(votes.any(1), votes.argmax(1), NO_ANSWER)
        agreement = ((answers[states] == traces.answers) | ~asked).all(1).mean()
        uses = tally(before[inside], traces.tokens[inside], next.shape)
        return cls(next, start, answers, uses, float(agreement))

    def __len__(self) -> int:
        return len(self.next)

    def states(self, tokens: Int[np.ndarray, "batch pos"]) -> Int[np.ndarray, "batch pos"]:
        return walk(self.next, np.full(len(tokens), self.start), tokens)

    def mean_states(self, traces: Traces) -> Float[np.ndarray, "states hidden"]:
        inside = traces.is_inside
        return mean_by_state(traces.hidden[inside], self.states(traces.tokens)[inside], len(self))


def mean_by_state(
    hidden: Float[np.ndarray, "n hidden"], states: Int[np.ndarray, "n"], count: int
) -> Float[np.ndarray, "count hidden"]:
    """A state that does not occur gets NaN."""
    is_in = (states == np.arange(count)[:, None]).astype(np.float32)
    with np.errstate(invalid="ignore"):
        return np.asarray(is_in @ hidden / is_in.sum(1)[:, None])


def walk(
    next: Int[np.ndarray, "states tokens"],
    start: Int[np.ndarray, "batch"],
    tokens: Int[np.ndarray, "batch pos"],
) -> Int[np.ndarray, "batch pos"]:
    """Return the state after each token."""
    states = [start]
    for column in tokens.T:
        states.append(next[states[-1], column])
    return np.stack(states[1:], 1)


def nearest(
    hidden: Float[np.ndarray, "n hidden"], means: Float[np.ndarray, "states hidden"]
) -> Int[np.ndarray, "n"]:
    distances = np.square(means).sum(1) - 2 * hidden @ means.T
    return np.asarray(np.nan_to_num(distances, nan=np.inf).argmin(1))


def tally(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Count how often each pair occurs."""
    return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)
