"""Choosing the pairs of a group to train on."""

import numpy as np
from jaxtyping import Bool

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.training.data import random_split


def split_pairs(group: Group, fraction: float, seed: int) -> Bool[np.ndarray, "n n"]:
    """Return the mask of training pairs, which is the authors' for the same fraction and seed."""
    pairs = group.order**2
    if (count := int(fraction * pairs)) == 0:
        raise GrokscopeError(
            f"A train fraction of {fraction:g} leaves none of {group.name}'s {pairs:,} pairs to "
            "train on. Raise train_fraction."
        )
    return random_split(group.table.shape, count, seed)
