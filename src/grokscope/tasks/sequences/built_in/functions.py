"""Each function draws up to `count` examples of one length. Special tokens follow the values."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from grokscope.training.data import Sequences

DEPTH, HIDDEN_BITS = 3, 3


class Shared(NamedTuple):
    """What all the examples of a run have in common."""

    values: int
    split_seed: int


def copy(rng: Generator, count: int, length: int, spec: Shared) -> Sequences:
    """Repeat a list of different values."""
    lists = _different(rng, count, length, spec.values)
    return _answered(lists, lists, spec.values)


def reverse(rng: Generator, count: int, length: int, spec: Shared) -> Sequences:
    """Write a list of different values backwards."""
    lists = _different(rng, count, length, spec.values)
    return _answered(lists, lists[:, ::-1], spec.values)


def induction(rng: Generator, count: int, length: int, spec: Shared) -> Sequences:
    """One value of a list comes again at the end. Give the value that followed it before."""
    lists, rows = _different(rng, count, length, spec.values), np.arange(count)
    places = rng.integers(length - 1, size=count)
    tokens = np.column_stack([np.full(count, spec.values), lists, lists[rows, places]])
    return Sequences(tokens, lists[rows, places + 1, None])


def majority(rng: Generator, count: int, length: int, spec: Shared) -> Sequences:
    """Give the commonest value in a list. There are no ties."""
    lists = rng.integers(spec.values, size=(count, length))
    lists[:, -1] = lists[:, 0]  # or else, with many values, nearly every list would be a tie
    counts = (lists[..., None] == np.arange(spec.values)).sum(1)
    is_clear = (counts == counts.max(1, keepdims=True)).sum(1) == 1
    lists = rng.permuted(lists[is_clear], axis=1)
    return _answered(lists, counts[is_clear].argmax(1)[:, None], spec.values)


def maximum(rng: Generator, count: int, length: int, spec: Shared) -> Sequences:
    """Give the largest value in a list."""
    bounds = rng.integers(spec.values, size=(count, 1))  # so that small answers are common too
    lists = rng.integers(np.maximum(bounds, rng.permutation(bounds)) + 1, size=(count, length))
    return _answered(lists, lists.max(1, keepdims=True), spec.values)


def counting(rng: Generator, count: int, length: int, spec: Shared) -> Sequences:
    """Count from one number up to another, and then write END. After the last value comes 0."""
    numbers = (rng.integers(spec.values, size=(count, 1)) + np.arange(length)) % spec.values
    answers = np.column_stack([numbers, np.full(count, spec.values + 2)])
    return _answered(numbers[:, [0, -1]], answers, spec.values)


def dyck(rng: Generator, count: int, length: int, spec: Shared) -> Sequences:
    """In balanced brackets, at most three deep, give the set of tokens that may come next."""
    start, rows = (
        2 * spec.values,
        np.arange(count),
    )  # bracket k opens with 2k, and closes with 2k + 1
    tokens, allowed = (
        np.full((count, length + 1), start),
        np.zeros((count, length + 1, start + 2), bool),
    )
    depth, closers = np.zeros(count, int), np.full((count, DEPTH + 1), start + 1)  # END closes all
    for t in range(length + 1):
        if t:
            opens = (depth == 0) | ((depth < DEPTH) & (rng.random(count) < 0.5))
            tokens[:, t] = np.where(
                opens, 2 * rng.integers(spec.values, size=count), closers[rows, depth]
            )
            depth += 2 * opens - 1
            closers[opens, depth[opens]] = tokens[opens, t] + 1
        allowed[:, t, :start:2] = (depth < DEPTH)[:, None]
        allowed[rows, t, closers[rows, depth]] = True
    return Sequences(tokens, allowed)


def parity(rng: Generator, count: int, length: int, spec: Shared) -> Sequences:
    """At each position, give the sum so far, modulo the number of values."""
    bits = rng.integers(spec.values, size=(count, length))
    return Sequences(
        np.column_stack([np.full(count, spec.values), bits]), bits.cumsum(1) % spec.values
    )


def addition(rng: Generator, count: int, length: int, spec: Shared) -> Sequences:
    """Add two numbers of many digits. Each number is written with its lowest digit first."""
    a, b = rng.integers(spec.values, size=(2, count, length))
    total = np.pad(a + b, [(0, 0), (0, 1)])
    for place in range(length):
        total[:, place + 1] += total[:, place] // spec.values
    prompts = np.column_stack([a, np.full(count, spec.values + 2), b])
    return _answered(prompts, total % spec.values, spec.values)


def sparse_parity(rng: Generator, count: int, length: int, spec: Shared) -> Sequences:
    """Give the parity of three of the bits. The seed decides which three."""
    places = np.random.default_rng(spec.split_seed).choice(length, HIDDEN_BITS, replace=False)
    bits = rng.integers(spec.values, size=(count, length))
    return Sequences(bits, bits[:, places].sum(1, keepdims=True) % spec.values)


def _different(rng: Generator, count: int, length: int, values: int) -> np.ndarray:
    return rng.random((count, values), np.float32).argsort(1)[:, :length]


def _answered(prompts: np.ndarray, answers: np.ndarray, start: int) -> Sequences:
    """Lay out START, the prompt, a separator, and the answer as the model reads it back."""
    first = np.full((len(prompts), 1), start)
    return Sequences(np.hstack([first, prompts, first + 1, answers[:, :-1]]), answers)
