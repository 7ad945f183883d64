"""Finding the smallest state machine that a recurrent network follows.

All examples start in one state and wait at the first transition that is not yet known. The hidden
states at which most of them wait either belong to a known state or make a new one. Two hidden
states are the same state if the network answers alike from both (Myhill and Nerode), which is tried
by putting each in the other's place. So any two states of the result differ in some answer.
"""

from typing import NamedTuple

import numpy as np

from grokscope.analyses.programs.machines.machine import Machine, nearest
from grokscope.analyses.programs.machines.traces import NO_ANSWER, Traces
from grokscope.results import SOLVED

MOST_STATES = 64
"""Beyond one for each different answer."""

_TOLERANCES = 0.02, 0.15
"""The share of continuations that may differ within a state."""
_CONTINUATIONS = 64
_MOST_TRIED = 8  # known states, the nearest first
_MOST_TOKENS = 600_000  # that the network reads in all, which bounds the time
_UNKNOWN = -1


def learn(traces: Traces, vocabulary: int) -> list[Machine]:
    """Return candidates, of which the last is the first that agrees well, if any does."""
    machines, early = [], traces.early_answers()
    searches: list[tuple[np.ndarray, float | None]] = [
        (traces.answers if early is None else early, None)
    ]
    for answers, tolerance in searches + [(traces.answers, one) for one in _TOLERANCES]:
        if (table := _Search(traces, answers, vocabulary, tolerance).transitions()) is not None:
            machines.append(_tidied(table, traces))
            if machines[-1].agreement >= SOLVED:
                break
    return machines


class _State(NamedTuple):
    """The moments at which a state was first seen."""

    answer: int
    mean: np.ndarray
    hidden: np.ndarray
    rows: np.ndarray
    positions: np.ndarray
    """With `rows`, those of the moments that have a continuation."""


class _Search:
    """State 0 is the one before the first token, and no transition leads back to it.

    With no `tolerance`, no continuation is tried, and only the `answers` tell states apart.
    """

    def __init__(
        self, traces: Traces, answers: np.ndarray, vocabulary: int, tolerance: float | None
    ) -> None:
        self._given = answers
        self._traces, self._tolerance, self._tokens_read = traces, tolerance, 0
        self._next = np.full((1 + len(traces.kinds) + MOST_STATES, vocabulary), _UNKNOWN)
        self._answers = np.full(len(self._next), NO_ANSWER)
        self._found: dict[int, _State] = {}
        self._state, self._position = np.zeros((2, len(traces.tokens)), int)
        self._waiting = traces.tokens[:, 0].copy()  # at a cell of `_next`, or `_UNKNOWN` if done

    def transitions(self) -> np.ndarray | None:
        """Return None if there are too many states, or it takes too long."""
        while (counts := np.bincount(self._waiting + 1)[1:]).any():
            rows = np.flatnonzero(self._waiting == (cell := counts.argmax()))
            new = self._describe(rows, self._position[rows])
            if (state := self._recognise(new)) is None:
                self._found[state := len(self._found) + 1] = new
                if state == len(self._next):
                    return None
                self._answers[state] = new.answer
            if self._tokens_read > _MOST_TOKENS:
                return None
            self._next.flat[cell] = state
            self._advance(rows)
        return self._next[: len(self._found) + 1]

    def _describe(self, rows: np.ndarray, positions: np.ndarray) -> _State:
        traces = self._traces
        votes = np.bincount(self._given[rows, positions] + 1)[1:]
        hidden = traces.hidden[rows[:_CONTINUATIONS], positions[:_CONTINUATIONS]]
        goes_on = np.flatnonzero(positions + 1 < traces.lengths[rows])[:_CONTINUATIONS]
        answer = int(votes.argmax()) if votes.any() else NO_ANSWER
        return _State(answer, hidden.mean(0), hidden, rows[goes_on], positions[goes_on])

    def _recognise(self, new: _State) -> int | None:
        answers = self._answers[1 : len(self._found) + 1]
        is_possible = answers == new.answer
        if self._tolerance is not None and len(new.rows):
            is_possible |= (answers == NO_ANSWER) | (new.answer == NO_ANSWER)
        possible = [(i, self._found[i]) for i in (np.flatnonzero(is_possible) + 1).tolist()]
        possible.sort(key=lambda one: np.square(one[1].mean - new.mean).sum())
        del possible[_MOST_TRIED:]
        alike = (
            i for i, old in possible if self._stands_in(old, new) and self._stands_in(new, old)
        )
        return next(alike, None)

    def _stands_in(self, one: _State, other: _State) -> bool:
        """Whether the network goes on from the hidden states of `one` as from those of `other`."""
        if self._tolerance is None or not (count := len(other.rows)):
            return True
        start = one.hidden[np.arange(count) % len(one.hidden)]
        self._tokens_read += max(count, 16) * self._traces.tokens.shape[1]  # a call costs that much
        is_alike = self._traces.goes_on_alike(other.rows, other.positions, start)
        return bool((~is_alike).sum() <= round(self._tolerance * count))

    def _advance(self, rows: np.ndarray) -> None:
        """Move these examples on until they end, or need a transition that is not known."""
        traces = self._traces
        while len(rows):
            self._state[rows] = self._next.flat[self._waiting[rows]]
            given = self._given[rows, self._position[rows]]
            expected = self._answers[self._state[rows]]
            self._position[rows] += 1
            self._waiting[rows] = _UNKNOWN
            # After a wrong answer, the network may be in another state than the machine.
            is_lost = (given != expected) & (given != NO_ANSWER) & (expected != NO_ANSWER)
            rows = rows[~is_lost & (self._position[rows] < traces.lengths[rows])]
            tokens = traces.tokens[rows, self._position[rows]]
            self._waiting[rows] = self._state[rows] * self._next.shape[1] + tokens
            rows = rows[self._next.flat[self._waiting[rows]] != _UNKNOWN]


def _tidied(table: np.ndarray, traces: Traces) -> Machine:
    """Remove the states that only the format of the examples needs, and complete the table."""
    own = np.arange(len(table))[:, None]
    is_known = table != _UNKNOWN
    machine = Machine.fitted(np.where(is_known, table, own), 0, traces)
    is_end = ~is_known.any(1)
    # A state that only gives the answer after a separator can leave that to the one before it.
    is_folded = is_known & is_end[table] & (machine.answers == NO_ANSWER)[:, None]
    is_folded &= is_folded.sum(1, keepdims=True) == 1
    is_folded[0] = False
    table = np.where(is_folded, own, table)
    start, is_passing = 0, True
    while is_passing and (later := _same_as_start(table, start)) is not None:
        table[table == start] = later
        own_row, table[start] = table[start].copy(), _UNKNOWN
        # If nothing else leads there, that state may be just as needless.
        is_passing = later not in table and machine.answers[later] == NO_ANSWER
        table[later], start = np.where(own_row == _UNKNOWN, table[later], own_row), later
    return _completed(_reachable(table, start), traces)


def _same_as_start(table: np.ndarray, start: int) -> int | None:
    """Find a state that can stand in for the start, which has no answer and is never returned to.

    That is one with the same transitions, or else the one after a first token that never varies.
    """
    is_known = table[start] != _UNKNOWN
    is_shared = (table != _UNKNOWN) & is_known
    is_shared[start] = False
    overlap = is_shared.sum(1) * ((table == table[start]) | ~is_shared).all(1)
    if overlap.any():
        return int(overlap.argmax())
    return int(table[start].max()) if is_known.sum() == 1 and not is_shared.any() else None


def _reachable(table: np.ndarray, start: int) -> np.ndarray:
    """Number the states in the order in which they are reached from the start."""
    numbers, queue = {_UNKNOWN: _UNKNOWN, start: 0}, [start]
    for state in queue:
        for following in table[state].tolist():
            if following not in numbers:
                numbers[following] = len(queue)
                queue.append(following)
    return np.array([[numbers[one] for one in row] for row in table[queue].tolist()])


def _completed(table: np.ndarray, traces: Traces) -> Machine:
    """If some transitions were seen only once, others were missed. Ask the network for those."""
    is_unknown = table == _UNKNOWN
    machine = Machine.fitted(np.where(is_unknown, np.arange(len(table))[:, None], table), 0, traces)
    means = machine.mean_states(traces)
    states, tokens = np.nonzero(is_unknown & machine.uses.any(0) & ~np.isnan(means[:, :1]))
    if not len(states) or not (machine.uses == 1).any():
        return machine
    with traces.network.starting_from(means[states]):
        after = traces.network.states(tokens[:, None])[:, 0]
    machine.next[states, tokens] = nearest(after, means)
    # Where an answer is asked and only one state has it, that is surer than the nearest mean.
    is_its = traces.answers_after(means[states], tokens)[:, None] == machine.answers
    is_sure = (is_its.sum(1) == 1) & np.isin(tokens, traces.tokens[traces.examples.is_asked])
    machine.next[states[is_sure], tokens[is_sure]] = is_its[is_sure].argmax(1)
    return Machine.fitted(machine.next, 0, traces)
