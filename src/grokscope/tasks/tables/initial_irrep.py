"""Strengthening or removing one irrep in a network's initial weights."""

import torch
from torch import nn

from grokscope.groups import Group

# The weights that are functions on the group, and the axis of its elements in each.
_AXES = {"W_left": 0, "W_right": 0, "W_E": 0, "W_U": 1, "embed.W_E": 0, "unembed.W_U": 1}


def rescale_irrep(model: nn.Module, group: Group, irrep: str, scale: float) -> None:
    """Multiply the irrep's part of the embeddings and the unembedding by `scale`, in place."""
    for name, weights in model.named_parameters():
        if name in _AXES:
            rows = weights.detach().movedim(_AXES[name], 0)[: group.order]
            rows += (scale - 1) * torch.from_numpy(group.project(rows.numpy(), irrep)).to(rows)
