"""Attention as rules. A variable is an array over positions, and a rule a table [query, key].

All of them also take a batch of sequences, along leading axes.
"""

from typing import Any

import numpy as np


def key(variable: Any) -> Any:
    """The variable at the position that is looked at."""
    return variable[..., None, :]


def query(variable: Any) -> Any:
    """The variable at the position that looks."""
    return variable[..., :, None]


def visible(rule: Any, length: int, ahead: bool = False) -> Any:
    """Limit a rule to each position itself and those before it, unless it may look ahead."""
    return rule & (np.tri(length, dtype=bool) | ahead)


def attend(rule: Any, values: Any, prefer: Any = None, ahead: bool = False) -> Any:
    """For each position, the value at a position so far that meets the rule, or else -1.
    Of several, it takes the one where `prefer` is highest, and then the earliest.
    """
    meets = visible(rule, values.shape[-1], ahead)
    scores = meets if prefer is None else meets * key(prefer - prefer.min() + 1)
    chosen = np.take_along_axis(key(values), query(scores.argmax(-1)), -1)[..., 0]
    return np.where(meets.any(-1), chosen, -1)


def count(rule: Any, values: Any, size: int, ahead: bool = False) -> Any:
    """For each position, how many positions so far meet the rule. Row v counts the value v."""
    meets = visible(rule, values.shape[-1], ahead).astype(np.float32)
    return np.moveaxis(meets @ (query(values) == np.arange(size)), -1, 0).astype(np.int16)


def ranked(counts: Any, rank: Any) -> Any:
    """The counted value at this rank, where 0 is the smallest and -1 the largest."""
    so_far = np.cumsum(counts, axis=0)
    return np.argmax(so_far > rank % np.maximum(so_far[-1], 1), axis=0)


def only(tokens: Any, size: int) -> Any:
    """The set of these tokens, as a truth value for each of `size` tokens."""
    return np.isin(np.arange(size), tokens)
