"""Test pairs whose answer a network can copy from the mirrored training pair."""

import numpy as np
import torch
from jaxtyping import Bool, Int

from grokscope.models.network import Network


def unleaked_pairs(
    network: Network, table: Int[np.ndarray, "n n"], train_mask: Bool[np.ndarray, "n n"]
) -> Bool[np.ndarray, "n n"]:
    """Return the test pairs, less those whose mirror is a training pair with the same answer."""
    if (swap := _shared_tokens(network)) is None:
        return ~train_mask
    mirror = np.ix_(np.argsort(swap), swap)
    is_leaked = train_mask[mirror].T & (table == table[mirror].T)
    return np.asarray(~train_mask & ~is_leaked)


def _shared_tokens(network: Network) -> Int[np.ndarray, "n"] | None:
    """For each left element, return the right one with the same embedding. None if not shared.

    A network whose embeddings are unknown may share them, so it is taken to.
    """
    same = np.arange(network.classes)
    if not network.embeddings:
        return same
    candidates = [network.embeddings]
    # An MLP's `embeddings` include its first layer. One-hot inputs share nothing that is learned.
    if (model := network.mlp()) and model.W_left.count_nonzero() > len(model.W_left):
        candidates.append((model.W_left, model.W_right))
    for left, right in candidates:
        if torch.equal(left, right):
            return same
        if left.shape == right.shape:  # the two inputs may have been renumbered differently
            left_order, right_order = (np.lexsort(w[:, :8].T.numpy()) for w in (left, right))
            if torch.equal(left[left_order], right[right_order]):
                return np.asarray(right_order[np.argsort(left_order)])
    return None
