"""Drawing sequences of a group's elements, with their running products."""

from collections.abc import Sequence

import numpy as np

from grokscope.groups import Group
from grokscope.training.data import Sequences


def draw_elements(group: Group, length: int, count: int, seed: Sequence[int]) -> np.ndarray:
    return np.random.default_rng([*map(int, seed)]).integers(group.order, size=(count, length))


def draw_sequences(group: Group, length: int, count: int, seed: Sequence[int]) -> Sequences:
    """Draw elements uniformly. The label at position t is x_1 x_2 ... x_t."""
    tokens = draw_elements(group, length, count, seed)
    products = tokens.copy()
    for t in range(1, length):
        products[:, t] = group.table[products[:, t - 1], tokens[:, t]]
    return Sequences(tokens, products)
