"""A transformer in which each edge has a gate. With all of them open, it is the same function."""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.nn import functional

from grokscope.analyses.paths.graph import stages
from grokscope.models.layers import Attention, LayerNorm
from grokscope.models.transformer import Transformer


class Batch(NamedTuple):
    tokens: Int[Tensor, "batch pos"]
    is_input: Bool[Tensor, "batch pos"]
    is_asked: Bool[Tensor, "batch pos"]


class Readers(nn.Module):
    """The inputs of one stage's parts. A closed edge gives its source's mean instead.

    To make up for those, each reader has a fitted constant and scale, and each edge a weight.
    """

    def __init__(self, count: int, sources: int, d_model: int, norm: nn.Module) -> None:
        super().__init__()
        self.count, self._norm = count, (norm,)  # in a tuple, as its weights are not to be fitted
        self.constant = nn.Parameter(torch.zeros(count, 1, d_model))
        self.log_scale = nn.Parameter(torch.zeros(count, 1, 1))
        self.log_weights = nn.Parameter(torch.zeros(count, sources))
        self._means: Tensor | None = None

    def forward(
        self,
        sources: Float[Tensor, "batch source pos d_model"],
        biases: Float[Tensor, "d_model"],
        gates: Float[Tensor, "batch edge"],
        is_read: Bool[Tensor, "batch pos"],
    ) -> Float[Tensor, "batch reader pos d_model"]:
        if self._means is None:  # on the first call, which has all gates open
            seen = sources.transpose(1, 2)[is_read].detach()
            self._means, self._variances = seen.mean(0), seen.var(0, correction=0).mean(-1)
            self._size = (seen.sum(1) + biases).square().mean().sqrt()
        gates = gates.reshape(len(gates), self.count, -1)
        weights = gates * (2 * self.log_weights).exp()  # which are fitted twice as fast
        stream = (weights @ sources.flatten(2)).view(*gates.shape[:2], *sources.shape[2:])
        rest = ((1 - weights) @ self._means + biases)[:, :, None] + self._size * self.constant
        stream, (norm,) = stream + rest, self._norm
        if not isinstance(norm, LayerNorm):
            return stream * self.log_scale.exp()
        # What closed edges added to the variance stays, or LayerNorm would magnify the others.
        missing = ((1 - gates) @ self._variances)[..., None, None]
        stream = stream - stream.mean(-1, keepdim=True)
        variance = stream.square().mean(-1, keepdim=True) + missing + norm.eps
        return torch.addcmul(norm.b, stream * (self.log_scale.exp() * variance.rsqrt()), norm.w)


class Gated:
    def __init__(self, model: Transformer, sample: Batch) -> None:
        """`sample` gives the means. The model's own weights must need no gradient."""
        self.model, self._stages = model, stages(model)
        self.edges = [edge for stage in self._stages for edge in stage.edges]
        norms = [x for one in model.layers for x in ([one.ln1, one.ln2] if one.mlp else [one.ln1])]
        self.readers = nn.ModuleList(
            Readers(
                len(stage.parts) * len(stage.roles), len(stage.sources), model.W_E.shape[1], norm
            )
            for stage, norm in zip(self._stages, [*norms, model.ln_final], strict=True)
        )
        with torch.no_grad():
            self.logits(sample, torch.ones(len(self.edges)))

    def logits(self, batch: Batch, gates: Float[Tensor, "*batch edge"]) -> Tensor:
        """Return the logits at the asked positions."""
        model, (tokens, is_input, is_asked) = self.model, batch
        sizes = [len(stage.edges) for stage in self._stages]
        each = zip(self.readers, torch.split(gates.expand(len(tokens), -1), sizes, 1), strict=True)
        sources = functional.embedding(tokens, model.W_E)[:, None]
        if "position" in self._stages[0].sources:
            sources = torch.cat([sources, model.positions(tokens.shape[1]).expand_as(sources)], 1)
        biases = torch.zeros(sources.shape[-1])

        def read(where: Tensor) -> Tensor:
            readers, open_ = next(each)
            stream: Tensor = readers(sources, biases, open_, where)
            return stream

        for block in model.layers:
            sources = torch.cat([sources, _heads(block.attn, read(is_input))], 1)
            biases = biases if block.attn.b_O is None else biases + block.attn.b_O
            if block.mlp:
                where = is_asked if block is model.layers[-1] else is_input
                written = torch.zeros_like(sources[:, 0])
                written[where] = block.mlp(read(where)[:, 0][where])
                sources = torch.cat([sources, written[:, None]], 1)
        logits: Tensor = model.unembed(read(is_asked)[:, 0][is_asked])
        return logits


def _heads(
    attn: Attention, inputs: Float[Tensor, "batch reader pos d_model"]
) -> Float[Tensor, "batch head pos d_model"]:
    """Return what each head writes, given its own inputs for the query, the key and the value."""

    def project(x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
        projected = torch.einsum("bhpm,hmd->bphd", x, weights)
        return projected if bias is None else projected + bias

    weights, biases = (attn.W_Q, attn.W_K, attn.W_V), (attn.b_Q, attn.b_K, attn.b_V)
    q, k, v = map(project, inputs.chunk(3, 1), weights, biases)
    scores = torch.einsum("bqhd,bkhd->bhqk", attn.rotate(q), attn.rotate(k)) * attn.scale
    masked = torch.full(scores.shape[-2:], attn.variant.causal).triu(1)
    pattern = scores.masked_fill(masked, -torch.inf).softmax(-1)
    if (rate := attn.variant.attention_rate) != 1:
        pattern = (rate * pattern + 1 - rate).masked_fill(masked, 0)
    return torch.einsum("bhqd,hdm->bhqm", pattern @ v.transpose(1, 2), attn.W_O)
