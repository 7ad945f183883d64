"""Swapping the machine's state inside the network, part of the way through an input."""

import numpy as np
from jaxtyping import Float

from grokscope.analyses.programs.finder import Swapped
from grokscope.analyses.programs.machines.machine import Machine, walk
from grokscope.analyses.programs.machines.subspaces import directions, sizes, swapped_with_control
from grokscope.analyses.programs.machines.traces import NO_ANSWER, Traces

_PAIRS = 256
_WORKS = 0.98  # of the best interchange accuracy, for a smaller subspace to be preferred


def find_subspace(machine: Machine, traces: Traces) -> Float[np.ndarray, "hidden size"]:
    """Return a few directions whose swap moves the network to the donor's state."""
    states = machine.states(traces.tokens)[traces.is_inside]
    basis, rank = directions(traces.hidden[traces.is_inside], states)
    by_length = np.argsort(traces.lengths[: _PAIRS + 1], kind="stable")
    base, donors = (
        Traces(traces.network, traces.examples[x]) for x in (by_length[:-1], by_length[1:])
    )
    swap = StateSwap(machine, traces.kinds, base, donors)
    enough = _WORKS * swap.accuracy(basis)
    size = next(n for n in sizes(rank, len(basis)) if swap.accuracy(basis[:, :n]) >= enough)
    return basis[:, :size]


class StateSwap:
    """Each input takes its donor's state at a random position, and goes on with its own tokens.

    An answer counts only while the tokens could follow the donor's. After one that was never seen
    in that state, such as a closing bracket too many, the machine says nothing about the network.
    """

    def __init__(self, machine: Machine, kinds: np.ndarray, base: Traces, donors: Traces) -> None:
        self._base, rows = base, np.arange(len(base.tokens))
        width, known = base.tokens.shape[1], machine.next.shape[1] - 1
        cuts = np.random.default_rng(0).integers(
            np.maximum(1, np.minimum(base.lengths, donors.lengths) - 1)
        )
        later = cuts[:, None] + 1 + np.arange(max(1, width - 1))
        self._tokens = base.tokens[rows[:, None], later.clip(max=width - 1)]
        self._own, self._given = base.hidden[rows, cuts], donors.hidden[rows, cuts]
        own, given = (machine.states(x.tokens.clip(max=known)) for x in (base, donors))
        start, tokens = given[rows, cuts], self._tokens.clip(max=known)
        states = walk(machine.next, start, tokens)
        is_seen = machine.uses[np.c_[start, states[:, :-1]], tokens] > 0
        self._counts = is_seen.cumprod(1).astype(bool) & (later < base.lengths[:, None])
        self._counts &= machine.answers[states] != NO_ANSWER
        self._cells = np.nonzero(self._counts)[0], later[self._counts]
        self._before, self._expected = kinds[machine.answers[own]], kinds[machine.answers[states]]

    def __call__(self, basis: Float[np.ndarray, "hidden size"], before: np.ndarray) -> Swapped:
        """`before` has the program's answers with no swap, which stay wherever none counts."""
        network, control = map(self._run, swapped_with_control(self._own, self._given, basis))
        answers = [before.copy() for _ in range(3)]
        for whole, later in zip(answers, (network, control, self._expected), strict=True):
            whole[self._cells] = later[self._counts]
        return Swapped(*answers)

    def accuracy(self, basis: Float[np.ndarray, "hidden size"]) -> float:
        network = self._run(swapped_with_control(self._own, self._given, basis)[0])[self._counts]
        expected = self._expected[self._counts]
        is_changed = _differ(expected, self._before[self._cells])
        is_changed &= self._base.examples.is_asked[self._cells]
        return float((is_changed & ~_differ(network, expected)).sum() / max(1, is_changed.sum()))

    def _run(self, start: np.ndarray) -> np.ndarray:
        return self._base.choose(self._base.network.logits(self._tokens, start))


def _differ(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.asarray((one != other).any(axis=tuple(range(1, one.ndim))))
