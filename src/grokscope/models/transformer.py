"""A decoder-only transformer, with TransformerLens's classic names for weights and activations."""

import math
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional

from grokscope.errors import GrokscopeError
from grokscope.models.hooks import HookedModule, HookPoint
from grokscope.models.lens import lens_transformer
from grokscope.models.parts import (
    ACTIVATIONS,
    Arrays,
    NeuronLayer,
    check_activation,
    load,
    noise,
    plus,
    zeros,
)

Residual: TypeAlias = Float[Tensor, "batch pos d_model"]
Draw: TypeAlias = Callable[..., nn.Parameter]

LN_EPS = 1e-5
_ANY_LENGTH = 1024  # positions to give TransformerLens, which needs some


class Transformer(HookedModule):
    """Causal attention and pre-LayerNorm. With `d_mlp=0` it is attention-only.

    The defaults are the group paper's: one layer, and neither LayerNorm nor biases.
    """

    def __init__(
        self,
        d_vocab: int,
        *,
        n_ctx: int | None,
        d_vocab_out: int | None = None,
        d_model: int = 128,
        layers: int = 1,
        heads: int = 4,
        d_head: int = 32,
        d_mlp: int = 512,
        activation: str = "relu",
        layer_norm: bool = False,
        bias: bool = False,
        seed: int = 1,
    ) -> None:
        """`n_ctx` is the number of positions, or None for no positional embedding."""
        super().__init__()
        self.activation = check_activation(activation)
        generator = torch.Generator().manual_seed(seed)

        def draw(*shape: int) -> nn.Parameter:
            return nn.Parameter(noise(generator, *shape) * (0.8 / math.sqrt(d_model)))

        def norm() -> nn.Module:
            return LayerNorm(d_model) if layer_norm else nn.Identity()

        self.embed = nn.ParameterDict({"W_E": draw(d_vocab, d_model)})
        self.pos_embed = nn.ParameterDict({"W_pos": draw(n_ctx, d_model)} if n_ctx else {})
        self.hook_embed, self.hook_pos_embed = HookPoint(), HookPoint()
        self.blocks = nn.ModuleList(
            Block(
                Attention(draw, d_model, heads, d_head, bias),
                FeedForward(draw, d_model, d_mlp, activation, bias) if d_mlp else None,
                norm,
            )
            for _ in range(layers)
        )
        self.ln_final = norm()
        self.unembed = Unembed(draw, d_model, d_vocab_out or d_vocab, bias)

    def forward(self, tokens: Int[Tensor, "batch pos"]) -> Float[Tensor, "batch pos d_vocab_out"]:
        resid = self.hook_embed(functional.embedding(tokens, self.W_E))
        resid = resid + self.hook_pos_embed(self.positions(tokens.shape[-1]).expand_as(resid))
        for block in self.blocks:
            resid = block(resid)
        logits: Tensor = self.unembed(self.ln_final(resid))
        return logits

    @property
    def W_E(self) -> Float[Tensor, "d_vocab d_model"]:
        weights: Tensor = self.embed["W_E"]
        return weights

    @property
    def W_U(self) -> Float[Tensor, "d_model d_vocab_out"]:
        return self.unembed.W_U

    @property
    def n_ctx(self) -> int | None:
        return len(self.pos_embed["W_pos"]) if self.pos_embed else None

    @property
    def layers(self) -> list["Block"]:
        """`blocks`, as a typed list."""
        return [block for block in self.blocks if isinstance(block, Block)]

    def positions(self, count: int) -> Float[Tensor, "pos d_model"]:
        """The first rows of the positional embedding. Zeros if there is none."""
        if self.n_ctx is None:
            return self.W_E.new_zeros(count, self.W_E.shape[1])
        if count > self.n_ctx:
            raise GrokscopeError(f"The model takes up to {self.n_ctx} tokens, not {count}.")
        rows: Tensor = self.pos_embed["W_pos"][:count]
        return rows

    @classmethod
    def from_weights(cls, weights: Arrays, *, activation: str = "relu") -> Self:
        """A model with a copy of these weights, by name."""
        load(model := cls._like(weights, activation=activation), weights)
        return model

    @classmethod
    def _like(cls, weights: Arrays, *, activation: str = "relu") -> Self:
        """An untrained model with the parts and sizes that these weights have."""

        def shape(name: str, otherwise: tuple[int, ...] = (0, 0, 0)) -> tuple[int, ...]:
            return tuple(weights[name].shape) if name in weights else otherwise

        heads, _, d_head = shape("blocks.0.attn.W_Q")
        return cls(
            shape("embed.W_E")[0],
            n_ctx=shape("pos_embed.W_pos")[0] or None,
            d_vocab_out=shape("unembed.W_U")[1],
            d_model=shape("embed.W_E")[1],
            layers=sum(name.endswith(".attn.W_Q") for name in weights),
            heads=heads,
            d_head=d_head,
            d_mlp=shape("blocks.0.mlp.W_in")[1],
            activation=activation,
            layer_norm="ln_final.w" in weights,
            bias="unembed.b_U" in weights,
        )

    def to_transformer_lens(self) -> Any:
        """An equal model on the CPU: a `HookedTransformer` in version 3, a bridge in version 4."""
        weights = {name: w.cpu().float() for name, w in self.state_dict().items()}
        d_model = self.W_E.shape[1]
        weights.setdefault("pos_embed.W_pos", torch.zeros(_ANY_LENGTH, d_model))
        if not self.blocks:  # version 4 needs a layer, so it gets one that writes nothing
            weights |= {f"blocks.0.attn.W_{x}": torch.zeros(1, d_model, 1) for x in "QKV"}
            weights["blocks.0.attn.W_O"] = torch.zeros(1, 1, d_model)
        blank = self._like({"unembed.b_U": torch.zeros(0)} | weights)
        attn, mlp = blank.layers[0].attn, blank.layers[0].mlp
        config = {
            "n_layers": len(blank.layers),
            "n_heads": attn.W_Q.shape[0],
            "d_model": d_model,
            "d_head": attn.W_Q.shape[2],
            "d_mlp": mlp.W_in.shape[1] if mlp else None,
            "attn_only": not mlp,
            "act_fn": self.activation if mlp else "relu",
            "n_ctx": blank.n_ctx,
            "d_vocab": len(self.W_E),
            "d_vocab_out": self.W_U.shape[1],
            "normalization_type": "LN" if "ln_final.w" in weights else None,
        }
        return lens_transformer(config, dict(blank.state_dict()) | weights)


class Block(nn.Module):
    def __init__(
        self, attn: "Attention", mlp: "FeedForward | None", norm: Callable[[], nn.Module]
    ) -> None:
        super().__init__()
        self.hook_resid_pre, self.ln1, self.attn = HookPoint(), norm(), attn
        self.hook_attn_out, self.mlp = HookPoint(), mlp
        if mlp:
            self.hook_resid_mid, self.ln2, self.hook_mlp_out = HookPoint(), norm(), HookPoint()
        self.hook_resid_post = HookPoint()

    def forward(self, resid: Residual) -> Residual:
        resid = self.attend(resid)
        if self.mlp:
            resid = self.hook_resid_mid(resid)
            resid = resid + self.hook_mlp_out(self.mlp(self.ln2(resid)))
        output: Tensor = self.hook_resid_post(resid)
        return output

    def attend(self, resid: Residual) -> Residual:
        """Return the residual stream after attention, and before the MLP."""
        resid = self.hook_resid_pre(resid)
        output: Tensor = resid + self.hook_attn_out(self.attn(self.ln1(resid)))
        return output


class Attention(nn.Module):
    def __init__(self, draw: Draw, d_model: int, heads: int, d_head: int, bias: bool) -> None:
        super().__init__()
        self.W_Q, self.W_K, self.W_V = (draw(heads, d_model, d_head) for _ in range(3))
        self.W_O = draw(heads, d_head, d_model)
        self.b_Q, self.b_K, self.b_V = (zeros(heads, d_head, wanted=bias) for _ in range(3))
        self.b_O = zeros(d_model, wanted=bias)
        self.hook_q, self.hook_k, self.hook_v = HookPoint(), HookPoint(), HookPoint()
        self.hook_attn_scores, self.hook_pattern = HookPoint(), HookPoint()
        self.hook_z = HookPoint()

    def forward(self, x: Residual) -> Residual:
        q, k, v = self.hook_q(self.query(x)), self.hook_k(self.key(x)), self.hook_v(self.value(x))
        scores = torch.einsum("bqhd,bkhd->bhqk", q, k) * self.scale
        future = scores.new_ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        scores = self.hook_attn_scores(scores.masked_fill(future, -torch.inf))
        pattern = self.hook_pattern(scores.softmax(-1))
        return self.output(self.hook_z(torch.einsum("bhqk,bkhd->bqhd", pattern, v)))

    @property
    def scale(self) -> float:
        return 1 / math.sqrt(self.W_Q.shape[-1])

    def query(self, x: Float[Tensor, "... d_model"]) -> Float[Tensor, "... head d_head"]:
        return plus(torch.einsum("...m,hmd->...hd", x, self.W_Q), self.b_Q)

    def key(self, x: Float[Tensor, "... d_model"]) -> Float[Tensor, "... head d_head"]:
        return plus(torch.einsum("...m,hmd->...hd", x, self.W_K), self.b_K)

    def value(self, x: Float[Tensor, "... d_model"]) -> Float[Tensor, "... head d_head"]:
        return plus(torch.einsum("...m,hmd->...hd", x, self.W_V), self.b_V)

    def output(self, z: Float[Tensor, "... head d_head"]) -> Float[Tensor, "... d_model"]:
        return plus(z.flatten(-2) @ self.W_O.flatten(0, 1), self.b_O)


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
    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.w = nn.Parameter(torch.ones(d_model, dtype=torch.float32, device="cpu"))
        self.b = nn.Parameter(torch.zeros_like(self.w))

    def forward(self, x: Residual) -> Residual:
        return functional.layer_norm(x, self.w.shape, self.w, self.b, LN_EPS)


class Unembed(nn.Module):
    def __init__(self, draw: Draw, d_model: int, d_vocab_out: int, bias: bool) -> None:
        super().__init__()
        self.W_U, self.b_U = draw(d_model, d_vocab_out), zeros(d_vocab_out, wanted=bias)

    def forward(self, x: Residual) -> Float[Tensor, "batch pos d_vocab_out"]:
        return plus(x @ self.W_U, self.b_U)
