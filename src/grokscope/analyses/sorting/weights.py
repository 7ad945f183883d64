"""The QK circuit, the OV circuit and the direct path, as maps between tokens.

Raw, each is a bare product of weights, as in the paper. Otherwise it has LayerNorm, biases and
scaling, and is the mean over the positions at which its tokens occur.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.models.transformer import LN_EPS, Block, LayerNorm
from grokscope.tasks.sequences.sorting.lists import ListSampler
from grokscope.tasks.sequences.sorting.sorter import Sorter


def qk(sorter: Sorter, sampler: ListSampler, block: Block, head: int, raw: bool) -> Tensor:
    attn, w_e = block.attn, sorter.model.W_E
    if raw:
        return (w_e @ attn.W_Q[head]) @ (w_e @ attn.W_K[head]).T
    queries = attn.query(block.ln1(_in_answer(sorter, sampler)).mean(0))[:, head]
    keys = attn.key(block.ln1(_in_list(sorter, sampler)).mean(0))[:, head]
    return _centred(queries @ keys.T * attn.scale)


def ov(sorter: Sorter, sampler: ListSampler, block: Block, head: int, raw: bool) -> Tensor:
    attn, model = block.attn, sorter.model
    if raw:
        return model.W_E @ attn.W_V[head] @ attn.W_O[head] @ model.W_U
    values = attn.value(block.ln1(_in_list(sorter, sampler)).mean(0))[:, head]
    return _as_logits(sorter, sampler, values @ attn.W_O[head])


def direct(sorter: Sorter, sampler: ListSampler, raw: bool) -> Tensor:
    if raw:
        return sorter.model.W_E @ sorter.model.W_U
    return _as_logits(sorter, sampler, _in_answer(sorter, sampler).mean(0))


def _in_list(sorter: Sorter, sampler: ListSampler) -> Float[Tensor, "pos vocab d_model"]:
    return _embedded(sorter, sampler, sorter.offset)


def _in_answer(sorter: Sorter, sampler: ListSampler) -> Float[Tensor, "pos vocab d_model"]:
    return _embedded(sorter, sampler, sorter.offset + sampler.length + 1)


def _embedded(
    sorter: Sorter, sampler: ListSampler, first: int
) -> Float[Tensor, "pos vocab d_model"]:
    """Embed each value at the positions from `first` on, and START and MID at their own."""
    model, last = sorter.model, sorter.offset + 2 * sampler.length - 1
    places = torch.arange(min(first, last), min(first + sampler.length, last + 1), device="cpu")
    places = places[:, None].repeat(1, len(model.W_E))
    places[:, sorter.mid] = sorter.offset + sampler.length
    if sorter.start is not None:
        places[:, sorter.start] = 0
    return model.W_E + model.positions(last + 1)[places]


def _as_logits(sorter: Sorter, sampler: ListSampler, resid: Tensor) -> Tensor:
    """Unembed `resid`, with the final LayerNorm's scale fixed at its mean on test lists."""
    model = sorter.model
    if isinstance(norm := model.ln_final, LayerNorm):
        scales, lists = [], torch.from_numpy(sampler.sample("test", 64)[-1])

        def record_scale(_: object, inputs: tuple[Tensor]) -> None:
            written = inputs[0][:, -sampler.length :]
            scales.append((written.var(-1, correction=0) + LN_EPS).rsqrt().mean())

        with norm.register_forward_pre_hook(record_scale):
            model(sorter.sequence(lists))
        resid = _centred(resid) * scales[0] * norm.w
    return _centred(resid @ model.W_U)


def _centred(rows: Tensor) -> Tensor:
    return rows - rows.mean(-1, keepdim=True)
