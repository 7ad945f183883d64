"""A transformer's logits at its last positions, which are all that training needs."""

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding

from grokscope.models.transformer import Transformer


def last_logits(
    model: Transformer,
    tokens: Int[Tensor, "batch pos"],
    count: int,
    starts: Int[Tensor, "batch"] | None = None,
) -> Float[Tensor, "batch count vocab"]:
    """Compute `model(tokens)[:, -count:]`, skipping the other positions in the last layer.

    `starts` gives each sequence's first row of the positional embedding, if that is not 0.
    """
    blocks, length = model.layers, tokens.shape[1]
    needed = slice(None if blocks else -count, None)
    positions = model.positions(length)
    if starts is not None and model.n_ctx:
        rows = starts[:, None] + torch.arange(length, device=starts.device)
        # Only padding can lie beyond the last position.
        positions = embedding(rows.clamp(max=model.n_ctx - 1), model.positions(model.n_ctx))
    resid = embedding(tokens[:, needed], model.W_E) + positions[..., needed, :]
    for block in blocks[:-1]:
        resid = block(resid)
    if blocks:
        last, attn = blocks[-1], blocks[-1].attn
        x = last.ln1(resid)
        q = attn.rotate(attn.query(x[:, -count:]), length - count) * attn.scale
        k, v = attn.rotate(attn.key(x)), attn.value(x)
        future = resid.new_full((count, length), -torch.inf).triu(length - count + 1)
        pattern = (q.transpose(1, 2) @ k.permute(0, 2, 3, 1) + future).softmax(-1)
        resid = resid[:, -count:] + attn.output((pattern @ v.transpose(1, 2)).transpose(1, 2))
        if last.mlp:
            resid = resid + last.mlp(last.ln2(resid))
    logits: Tensor = model.unembed(model.ln_final(resid))
    return logits
