"""The layers of a transformer, with TransformerLens's classic names for weights and activations."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional

from grokscope.models.hooks import HookPoint
from grokscope.models.parts import ACTIVATIONS, NeuronLayer, plus, zeros

Residual: TypeAlias = Float[Tensor, "batch pos d_model"]
Draw: TypeAlias = Callable[..., nn.Parameter]

LN_EPS = 1e-5
ROTARY_BASE = 10_000


class Variant(NamedTuple):
    """The details of a transformer's forward pass that its weights do not show."""

    causal: bool = True
    norm_first: bool = True
    """Whether LayerNorm comes before attention and the MLP, or after each residual sum."""
    attention_rate: float = 1.0
    """The pattern is r softmax + (1 - r), as in Zhong et al. (2023). With 0 it is constant."""
    attention_scale: float | None = None
    """What the scores are multiplied by, in place of 1 / sqrt(d_head)."""
    sinusoidal: bool = False
    """Whether positions are fixed sinusoids, in place of a learned embedding."""
    rotary: bool = False
    """Whether queries and keys are rotated by their positions (Su et al., 2021)."""
    norm_eps: float = LN_EPS
    """What LayerNorm adds to the variance."""


class Block(nn.Module):
    def __init__(
        self, attn: "Attention", mlp: "FeedForward | None", norm: Callable[[], nn.Module]
    ) -> None:
        super().__init__()
        self.norm_first = attn.variant.norm_first
        self.hook_resid_pre, self.ln1, self.attn = HookPoint(), norm(), attn
        self.hook_attn_out, self.mlp = HookPoint(), mlp
        if mlp:
            self.hook_resid_mid, self.ln2, self.hook_mlp_out = HookPoint(), norm(), HookPoint()
        self.hook_resid_post = HookPoint()

    def forward(self, resid: Residual) -> Residual:
        return self.feed_forward(self.attend(resid))

    def feed_forward(self, resid: Residual) -> Residual:
        """Return the block's output, given the residual stream after attention."""
        if self.mlp:
            resid = self.hook_resid_mid(resid)
            resid = resid + self.hook_mlp_out(
                self.mlp(self.ln2(resid) if self.norm_first else resid)
            )
            resid = resid if self.norm_first else self.ln2(resid)
        output: Tensor = self.hook_resid_post(resid)
        return output

    def attend(self, resid: Residual) -> Residual:
        """Return the residual stream after attention, and before the MLP."""
        resid = self.hook_resid_pre(resid)
        resid = resid + self.hook_attn_out(self.attn(self.ln1(resid) if self.norm_first else resid))
        output: Tensor = resid if self.norm_first else self.ln1(resid)
        return output


class Attention(nn.Module):
    def __init__(
        self, draw: Draw, d_model: int, heads: int, d_head: int, bias: bool, variant: Variant
    ) -> None:
        super().__init__()
        self.variant = variant
        self.W_Q, self.W_K, self.W_V = (draw(heads, d_model, d_head) for _ in range(3))
        self.W_O = draw(heads, d_head, d_model)
        self.b_Q, self.b_K, self.b_V = (zeros(heads, d_head, wanted=bias) for _ in range(3))
        self.b_O = zeros(d_model, wanted=bias)
        self.hook_q, self.hook_k, self.hook_v = HookPoint(), HookPoint(), HookPoint()
        self.hook_attn_scores, self.hook_pattern = HookPoint(), HookPoint()
        self.hook_z = HookPoint()

    def forward(self, x: Residual) -> Residual:
        q, k, v = self.hook_q(self.query(x)), self.hook_k(self.key(x)), self.hook_v(self.value(x))
        scores = torch.einsum("bqhd,bkhd->bhqk", self.rotate(q), self.rotate(k)) * self.scale
        masked = scores.new_full(scores.shape[-2:], self.variant.causal, dtype=torch.bool).triu(1)
        pattern = self.hook_attn_scores(scores.masked_fill(masked, -torch.inf)).softmax(-1)
        if (rate := self.variant.attention_rate) != 1:
            pattern = (rate * pattern + 1 - rate).masked_fill(masked, 0)
        pattern = self.hook_pattern(pattern)
        return self.output(self.hook_z(torch.einsum("bhqk,bkhd->bqhd", pattern, v)))

    @property
    def scale(self) -> float:
        return self.variant.attention_scale or 1 / math.sqrt(self.W_Q.shape[-1])

    def query(self, x: Float[Tensor, "... d_model"]) -> Float[Tensor, "... head d_head"]:
        return plus(torch.einsum("...m,hmd->...hd", x, self.W_Q), self.b_Q)

    def key(self, x: Float[Tensor, "... d_model"]) -> Float[Tensor, "... head d_head"]:
        return plus(torch.einsum("...m,hmd->...hd", x, self.W_K), self.b_K)

    def value(self, x: Float[Tensor, "... d_model"]) -> Float[Tensor, "... head d_head"]:
        return plus(torch.einsum("...m,hmd->...hd", x, self.W_V), self.b_V)

    def rotate(
        self, x: Float[Tensor, "... pos head d_head"], start: int = 0
    ) -> Float[Tensor, "... pos head d_head"]:
        """Apply rotary positions, if there are any, to queries or keys from position `start` on.

        As in GPT-NeoX, entry i of a head's first half turns with entry i of its second half.
        """
        if not self.variant.rotary:
            return x
        half = x.shape[-1] // 2
        angles = rotary_angles(start + x.shape[-3], half)[start:, None]
        cos, sin = angles.cos().to(x), angles.sin().to(x)
        first, second, rest = x[..., :half], x[..., half : 2 * half], x[..., 2 * half :]
        return torch.cat([first * cos - second * sin, second * cos + first * sin, rest], -1)

    def output(self, z: Float[Tensor, "... head d_head"]) -> Float[Tensor, "... d_model"]:
        return plus(z.flatten(-2) @ self.W_O.flatten(0, 1), self.b_O)


def rotary_angles(positions: int, pairs: int) -> Float[Tensor, "pos pair"]:
    rates = ROTARY_BASE ** -(torch.arange(pairs, dtype=torch.float64, device="cpu") / pairs)
    angles: Tensor = torch.arange(positions, device="cpu")[:, None] * rates
    return angles


class FeedForward(nn.Module):
    def __init__(self, draw: Draw, d_model: int, d_mlp: int, activation: str, bias: bool) -> None:
        super().__init__()
        self.W_in, self.b_in = draw(d_model, d_mlp), zeros(d_mlp, wanted=bias)
        self.W_out, self.b_out = draw(d_mlp, d_model), zeros(d_model, wanted=bias)
        self.activate = ACTIVATIONS[activation]
        self.hook_pre, self.hook_post = HookPoint(), HookPoint()

    def forward(self, x: Residual) -> Residual:
        return plus(self.neurons(x).post @ self.W_out, self.b_out)

    def neurons(self, x: Residual) -> NeuronLayer:
        pre = self.hook_pre(plus(x @ self.W_in, self.b_in))
        return NeuronLayer(pre, self.hook_post(self.activate(pre)))


class LayerNorm(nn.Module):
    def __init__(self, d_model: int, eps: float = LN_EPS) -> None:
        super().__init__()
        self.eps = eps
        self.w = nn.Parameter(torch.ones(d_model, dtype=torch.float32, device="cpu"))
        self.b = nn.Parameter(torch.zeros_like(self.w))

    def forward(self, x: Residual) -> Residual:
        return functional.layer_norm(x, self.w.shape, self.w, self.b, self.eps)


class Unembed(nn.Module):
    def __init__(self, draw: Draw, d_model: int, d_vocab_out: int, bias: bool) -> None:
        super().__init__()
        self.W_U, self.b_U = draw(d_model, d_vocab_out), zeros(d_vocab_out, wanted=bias)

    def forward(self, x: Residual) -> Float[Tensor, "batch pos d_vocab_out"]:
        return plus(x @ self.W_U, self.b_U)


class TiedUnembed(nn.Module):
    """An unembedding whose matrix is the token embedding's, which is stored only there."""

    def __init__(self, embed: nn.ParameterDict, bias: bool) -> None:
        super().__init__()
        self._embed = (embed,)  # in a tuple, so that it does not become a submodule
        self.b_U = zeros(len(embed["W_E"]), wanted=bias)

    @property
    def W_U(self) -> Float[Tensor, "d_model d_vocab"]:
        weights: Tensor = self._embed[0]["W_E"].T
        return weights

    def forward(self, x: Residual) -> Float[Tensor, "batch pos d_vocab"]:
        return plus(x @ self.W_U, self.b_U)
