"""Carrying a state along a sequence."""

import numpy as np


def follow(next_state: np.ndarray, token: np.ndarray) -> np.ndarray:
    """The state after each token, starting from state 0."""
    state, states = 0, []
    for one in token:
        state = next_state[state, one]
        states.append(state)
    return np.array(states)


def running_maximum(values: np.ndarray) -> np.ndarray:
    """The largest value up to each position."""
    return np.maximum.accumulate(values)


def running_product(permutations: np.ndarray) -> np.ndarray:
    """Where each item is after each permutation. p sends the item at place i to p[i]."""
    places, products = np.arange(permutations.shape[1]), []
    for permutation in permutations:
        places = permutation[places]
        products.append(places)
    return np.array(products)


def row_number(rows: np.ndarray, table: np.ndarray) -> np.ndarray:
    """For each row, the number of the first row of the table that equals it."""
    return np.asarray(np.argmax(np.all(rows[:, None] == table, axis=2), axis=1))
