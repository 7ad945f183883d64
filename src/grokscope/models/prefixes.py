"""A causal transformer's forward pass that computes each distinct prefix once.

On all pairs `a op b =`, the first two positions have as many prefixes as a has values.
"""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from grokscope.models.layers import Attention, Block


def attend_by_prefix(
    blocks: Sequence[Block], table: Float[Tensor, "rows d_model"], rows: Int[Tensor, "batch pos"]
) -> tuple[Float[Tensor, "batch d_model"], Float[Tensor, "batch layer head pos"]]:
    """Return the last position's residual stream before the last MLP, and its attention.

    `table[rows]` is the embedded input.
    """
    prefix = np.zeros(len(rows), np.int64)
    prefixes, ancestors, resid = [], [], []  # by position
    for column in rows.T.numpy():
        keys = prefix * len(table) + column
        _, example, prefix = np.unique(keys, return_index=True, return_inverse=True)
        prefixes.append(prefix)
        ancestors.append([torch.from_numpy(earlier[example]) for earlier in prefixes])
        resid.append(table[column[example]])

    patterns = []
    for block in blocks:
        attn, is_last = block.attn, block is blocks[-1]
        inputs = [block.ln1(x) if block.norm_first else x for x in resid]
        keys_and_values = [(attn.key(x), attn.value(x)) for x in inputs]
        for p in range(len(resid) - 1 if is_last else 0, len(resid)):
            pairs = zip(keys_and_values, ancestors[p], strict=False)
            added, pattern = _attend(attn, inputs[p], [(k[i], v[i]) for (k, v), i in pairs])
            x = resid[p] + added if block.norm_first else block.ln1(resid[p] + added)
            resid[p] = x if is_last else block.feed_forward(x)
        patterns.append(pattern)
    return resid[-1][prefix], torch.stack(patterns, 1)[prefix]


def _attend(
    attn: Attention, x: Float[Tensor, "n d_model"], earlier: Sequence[tuple[Tensor, Tensor]]
) -> tuple[Float[Tensor, "n d_model"], Float[Tensor, "n head pos"]]:
    """Return one position's output and pattern, given the keys and values up to it."""
    query, rate = attn.query(x) * attn.scale, attn.variant.attention_rate
    pattern = torch.stack([(query * key).sum(-1) for key, _ in earlier]).softmax(0)
    pattern = pattern if rate == 1 else rate * pattern + 1 - rate
    mixed = torch.zeros_like(earlier[0][1])
    for share, (_, value) in zip(pattern, earlier, strict=True):
        mixed.addcmul_(share[..., None], value)
    return attn.output(mixed), pattern.permute(1, 2, 0)
