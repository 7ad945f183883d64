"""Guesses at a state machine as a counter or a maximum. Their agreement decides among them."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Int

from grokscope.analyses.programs.machines.machine import Machine


def counters(machine: Machine) -> Iterator[tuple[tuple[int, ...], int]]:
    """Take each token in turn to add 1, and yield what all tokens then add, and the modulus."""
    sources, tokens = np.nonzero(machine.uses)
    targets, weights = machine.next[sources, tokens], machine.uses[sources, tokens]
    for unit in np.unique(tokens):
        counts, modulus = _count_along(machine, unit)
        changes = counts[targets] - counts[sources]
        changes = changes % modulus if modulus else changes
        is_counted = ~np.isnan(changes)
        if np.isfinite(counts).sum() < 2 or weights[is_counted].sum() < weights.sum() / 2:
            continue
        options, which = np.unique(changes[is_counted], return_inverse=True)
        votes = np.zeros((machine.next.shape[1], len(options)))
        np.add.at(votes, (tokens[is_counted], which), weights[is_counted])
        if not modulus:  # the machine has ends, at which a step seems to change nothing
            votes[:, options == 0] /= 10
        steps = np.where(votes.any(1), options[votes.argmax(1)], 0).astype(int)
        if steps.any():
            yield tuple(steps.tolist()), modulus


def _count_along(machine: Machine, unit: int) -> tuple[np.ndarray, int]:
    """Number the states that repeating one token leads to from the start, or to the start from."""
    counts, following = np.full(len(machine), np.nan), machine.next[:, unit]
    state, count = machine.start, 0
    while np.isnan(counts[state]):
        counts[state], count, state = count, count + 1, following[state]
    if (period := int(count - counts[state])) > 1:
        return counts % period, period
    state = machine.start
    while (uses := machine.uses[:, unit] * (following == state) * np.isnan(counts)).any():
        counts[uses.argmax()], state = counts[state] - 1, uses.argmax()
    return counts, 0


def token_ranks(machine: Machine) -> Int[np.ndarray, "tokens"]:
    """Rank each token by the state that it leads to, as if states could only rise."""
    sources, tokens = np.nonzero(machine.uses)
    targets, first = machine.next[sources, tokens], machine.next[machine.start]
    moves = np.isin(np.arange(len(first)), tokens[targets != sources])
    first = np.where(moves, first, machine.start)
    is_below = np.eye(len(machine))
    is_below[sources, targets] = is_below[first[tokens], targets] = 1
    for _ in range(len(machine).bit_length()):
        is_below = np.minimum(is_below @ is_below, 1)
    order = is_below.sum(0).argsort(kind="stable").argsort()
    return np.unique(order[first], return_inverse=True)[1]
