"""A one-head model's choice of the next value, as a sum over the slots that it attends to.

Fix the query. Let slot j have the weight w_j = exp(score), and let r_j be the centred residual that
the query would have if it attended to j alone. With N_j = r_j (gain * W_U), the logits are

    mean(N_j) / sigma(mean(r_j)) + b

with means weighted by w. The LayerNorm's scale sigma is convex, so it is at most mean(sigma(r_j)).
Hence y beats z if the sum over the slots of

    w_j (N_j[y] - N_j[z] + sigma(r_j) min(b[y] - b[z], 0))

is positive. The softmax's denominator has gone, so each slot can be bounded by itself.
"""

import copy

import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.models.parts import plus
from grokscope.models.transformer import LN_EPS, LayerNorm
from grokscope.tasks.sorting.sorter import Sorter

ALLOWANCE = 1e-5
"""The relative error allowed in each score and logit: about 170 roundings of float32."""

_HUGE = 1e260  # a term that overflows is at least this, so sums stay finite and below the truth


class Slots:
    """What each token at each position offers to the head. In float64."""

    def __init__(self, sorter: Sorter, length: int) -> None:
        model = copy.deepcopy(sorter.model).double()
        (block,) = model.layers
        self.sorter, self.length, attn = sorter, length, block.attn
        self.resid = model.positions(sorter.offset + 2 * length)[:, None] + model.W_E
        x = block.ln1(self.resid)
        self.queries, self.keys = attn.query(x)[..., 0, :] * attn.scale, attn.key(x)[..., 0, :]
        self.outputs = attn.output(attn.value(x))
        self.w_u, self.b = model.W_U, plus(torch.zeros_like(model.W_U[0]), model.unembed.b_U)
        self.is_normed = isinstance(norm := model.ln_final, LayerNorm)
        if isinstance(norm, LayerNorm):
            self.w_u, self.b = norm.w[:, None] * self.w_u, self.b + norm.b @ self.w_u
            self.resid, self.outputs = (
                part - part.mean(-1, keepdim=True) for part in (self.resid, self.outputs)
            )
        self.logits, self.norms = self.outputs @ self.w_u, self.outputs.norm(dim=-1)


class Margins:
    """The terms of the sum for one query and some candidates y, less the allowance for rounding."""

    def __init__(self, slots: Slots, position: int, token: int, ys: range) -> None:
        query, resid = slots.queries[position, token], slots.resid[position, token]
        self._scores = slots.keys @ query
        self._logits = slots.logits + resid @ slots.w_u
        squares = slots.norms**2 + 2 * slots.outputs @ resid + resid @ resid
        sigma = (squares.clamp(min=0) / len(resid) + LN_EPS).sqrt()
        self._sigma = sigma if slots.is_normed else torch.ones_like(sigma)
        self._ys = slice(ys.start, ys.stop)
        margin = slots.b[self._ys, None] - slots.b
        self._bias_margin = margin.clamp(max=0) if slots.is_normed else margin

        bias = self._sigma * slots.b.abs().max()
        in_logits = ALLOWANCE * ((slots.norms + resid.norm()) * slots.w_u.norm(dim=0).max() + bias)
        in_weights = (ALLOWANCE * (1 + slots.keys.norm(dim=-1) * query.norm())).expm1()
        self._slack = 2 * (
            in_logits + in_weights * (self._logits.abs().amax(-1) + bias + in_logits)
        )

        # Weights are taken relative to y's own, which keeps those that matter in range.
        inputs = slice(slots.sorter.offset, slots.sorter.offset + slots.length)
        self._reference = self._scores[inputs, self._ys].amax(0)
        self._inputs = range(inputs.start, inputs.stop)

    def at(self, position: int, tokens: slice) -> Float[Tensor, "token y z"]:
        place = position, tokens
        logits = self._logits[place]
        weights = (self._scores[place][:, None] - self._reference).exp()
        ours = logits[:, self._ys] - self._slack[place][:, None]
        terms: Tensor = ours[..., None] - logits[:, None]
        terms.addcmul_(self._sigma[place][:, None, None], self._bias_margin)
        return terms.mul_(weights[..., None]).clamp_(max=_HUGE)

    def anywhere(self, tokens: slice) -> Float[Tensor, "token y z"]:
        """The least over the places in the list."""
        least = self.at(self._inputs[0], tokens)
        for position in self._inputs[1:]:
            torch.minimum(least, self.at(position, tokens), out=least)
        return least
