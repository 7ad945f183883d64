"""A one-layer model's logits, as a sum over the slots that its heads attend to.

A *slot* is a token at a position. With attention a_hj from head h to slot j, the final residual is
r = e + sum_hj a_hj o_hj, where e is the query's embedding plus b_O, and o_hj is the head's output
if it attends to j alone. The logits are N(r) / sigma(r) + b, where N is linear and sigma is the
final LayerNorm's divisor. So y beats z if

    N(r)[y] - N(r)[z] + sigma(r) min(b[y] - b[z], 0) > 0.

Since sigma is convex, sigma(r) is at most sum_hj a_hj sigma(e + H o_hj) / H, for H heads. Every
part of the condition is then an attention-weighted sum, and so are the bounds on its rounding.
"""

import copy
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.proofs.sorters.rounding import Bounded, Rounding, check_range, scale
from grokscope.models.transformer import LN_EPS, LayerNorm
from grokscope.tasks.sequences.sorting.sorter import Sorter

_OWN_ERROR = 2.0**-30  # relative, in each weight: it covers the float64 sums of the proof


class Range(NamedTuple):
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, x: Bounded) -> "Range":
        return cls((x.value - x.error).numpy(), (x.value + x.error).numpy())


class Slots:
    """Bounds on what each slot adds to the scores and the logits, as the model computes them."""

    def __init__(self, sorter: Sorter, length: int, rounding: Rounding) -> None:
        model = copy.deepcopy(sorter.model).double().requires_grad_(False)
        for weights in model.parameters():
            check_range(weights)
        (block,) = model.layers
        attn, width = block.attn, sorter.offset + 2 * length
        self.sorter, self.length, self._rounding = sorter, length, rounding
        self.inputs = slice(sorter.offset, sorter.offset + length)
        self.heads, d_head, d_model = attn.W_O.shape

        positions = Bounded.exact(model.positions(width)[:, None])
        x = embedded = rounding.add(Bounded.exact(model.W_E), positions)
        if isinstance(block.ln1, LayerNorm):
            x = rounding.layer_norm(x, block.ln1.w, block.ln1.b, LN_EPS)
        queries = self._per_head(x, attn.W_Q, attn.b_Q)
        self._queries = Bounded(queries.value * attn.scale, queries.error * attn.scale)
        self._keys = self._per_head(x, attn.W_K, attn.b_K)
        values = self._per_head(x, attn.W_V, attn.b_V)
        values = rounding.rounded(values, rounding.softmax_steps(width) + width)

        steps = self.heads * d_head + 2  # the sum over all heads, b_O, and the residual connection
        outputs = rounding.matmul(values, Bounded.exact(attn.W_O[:, None]), steps)
        b_o = rounding.rounded(Bounded.exact(_or_zeros(attn.b_O, d_model)), steps)
        direct = rounding.add(embedded, b_o)
        self._outputs, self._direct = outputs.value, direct.value

        w_u, b_u = model.W_U, _or_zeros(model.unembed.b_U, model.W_U.shape[1])
        gain, shift = torch.ones_like(b_o.value), torch.zeros_like(b_o.value)
        self.is_normed = isinstance(norm := model.ln_final, LayerNorm)
        if isinstance(norm, LayerNorm):
            self._output_scale_error = rounding.scale_error(outputs, 0)
            self._direct_scale_error = rounding.scale_error(direct, LN_EPS)
            outputs, direct = rounding.centred(outputs), rounding.centred(direct)
            gain, shift = norm.w, norm.b
        unembed = Bounded.exact(gain[:, None] * w_u)
        self.logits = Range.of(rounding.matmul(outputs, unembed, d_model + 2))
        """N(o), by head, position, token and logit."""
        self.direct = Range.of(rounding.matmul(direct, unembed, d_model + 2))
        """N(e), by position, token and logit."""
        self.bias = Range.of(rounding.affine(rounding.rounded(Bounded.exact(shift), 1), w_u, b_u))

    def scores(self, position: int, token: int) -> Range:
        """Return a query's attention scores, by head, position and token."""
        query = Bounded(*(part[:, position, token, None, :, None] for part in self._queries))
        keys = Bounded(*(part[:, : position + 1] for part in self._keys))
        scores = self._rounding.matmul(keys, query, keys.value.shape[-1] + 2)  # and the scaling
        return Range.of(Bounded(scores.value[..., 0], scores.error[..., 0] + _OWN_ERROR))

    def scales(self, position: int, token: int) -> Float[np.ndarray, "head pos token"]:
        """Return each slot's part in the upper bound on sigma, for one query."""
        outputs = self._outputs[:, : position + 1]
        if not self.is_normed:
            return np.full(outputs.shape[:-1], 1 / self.heads)
        exact = scale(self._direct[position, token] + self.heads * outputs, LN_EPS)
        shared = (exact + self._direct_scale_error[position, token]) / self.heads
        return (shared + self._output_scale_error[:, : position + 1])[..., 0].numpy()

    def _per_head(self, x: Bounded, weights: Tensor, bias: Tensor | None) -> Bounded:
        """Apply each head's projection. The result is by head, position, token and d_head."""
        biases = _or_zeros(bias, len(weights), weights.shape[-1])
        heads = [self._rounding.affine(x, w, b) for w, b in zip(weights, biases, strict=True)]
        return Bounded(*map(torch.stack, zip(*heads, strict=True)))


def _or_zeros(bias: Tensor | None, *shape: int) -> Tensor:
    return torch.zeros(shape, dtype=torch.float64, device="cpu") if bias is None else bias
