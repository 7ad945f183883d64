"""A transformer's logits at its last positions, which are all that training needs."""

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding

from grokscope.models.transformer import Transformer


def last_logits(
    model: Transformer, tokens: Int[Tensor, "batch pos"], count: int
) -> Float[Tensor, "batch count vocab"]:
    """Compute `model(tokens)[:, -count:]`, skipping the other positions in the last layer."""
    blocks, length = model.layers, tokens.shape[1]
    needed = slice(None if blocks else -count, None)
    resid = embedding(tokens[:, needed], model.W_E) + model.positions(length)[needed]
    for block in blocks[:-1]:
        resid = block(resid)
    if blocks:
        last, attn = blocks[-1], blocks[-1].attn
        x = last.ln1(resid)
        q, k, v = attn.query(x[:, -count:]) * attn.scale, attn.key(x), attn.value(x)
        future = resid.new_full((count, length), -torch.inf).triu(length - count + 1)
        pattern = (q.transpose(1, 2) @ k.permute(0, 2, 3, 1) + future).softmax(-1)
        resid = resid[:, -count:] + attn.output((pattern @ v.transpose(1, 2)).transpose(1, 2))
        if last.mlp:
            resid = resid + last.mlp(last.ln2(resid))
    logits: Tensor = model.unembed(model.ln_final(resid))
    return logits
