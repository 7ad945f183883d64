"""A decoder-only transformer, with TransformerLens's classic names for weights and activations."""

import math
from typing import Any, Self

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn import functional

from grokscope.errors import GrokscopeError
from grokscope.models.hooks import HookedModule, HookPoint
from grokscope.models.layers import (
    LN_EPS,
    Attention,
    Block,
    FeedForward,
    LayerNorm,
    TiedUnembed,
    Unembed,
    Variant,
)
from grokscope.models.lens import lens_transformer
from grokscope.models.parts import (
    Arrays,
    check_activation,
    load,
    noise,
)

__all__ = ["LN_EPS", "Block", "LayerNorm", "Transformer"]

_ANY_LENGTH = 1024  # positions to give TransformerLens, which needs some


class Transformer(HookedModule):
    """A transformer from tokens to logits at every position. With `d_mlp=0` it is attention-only.

    The defaults are the group paper's: one causal layer, and neither LayerNorm nor biases.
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
        mlp_bias: bool | None = None,
        final_norm: bool | None = None,
        causal: bool = True,
        norm_first: bool = True,
        attention_rate: float = 1.0,
        attention_scale: float | None = None,
        sinusoidal: bool = False,
        rotary: bool = False,
        norm_eps: float = LN_EPS,
        tied_embeddings: bool = False,
        embed_std: float | None = None,
        position_std: float | None = None,
    ) -> None:
        """`n_ctx` is the number of learned positions, or None. docs/reference.md has the rest."""
        super().__init__()
        self.activation = check_activation(activation)
        self.variant = Variant(
            causal, norm_first, attention_rate, attention_scale, sinusoidal, rotary, norm_eps
        )
        mlp_bias = bias if mlp_bias is None else mlp_bias
        final_norm = layer_norm and norm_first if final_norm is None else final_norm
        generator = torch.Generator().manual_seed(seed)

        def draw(*shape: int, std: float | None = None) -> nn.Parameter:
            return nn.Parameter(noise(generator, *shape) * (std or 0.8 / math.sqrt(d_model)))

        def norm() -> nn.Module:
            return LayerNorm(d_model, norm_eps) if layer_norm else nn.Identity()

        # Beside sinusoids, tokens need entries of the same size.
        embed_std = embed_std or (1.0 if sinusoidal else None)
        self.embed = nn.ParameterDict({"W_E": draw(d_vocab, d_model, std=embed_std)})
        self.pos_embed = nn.ParameterDict(
            {"W_pos": draw(n_ctx, d_model, std=position_std)} if n_ctx else {}
        )
        self.hook_embed, self.hook_pos_embed = HookPoint(), HookPoint()
        self.blocks = nn.ModuleList(
            Block(
                Attention(draw, d_model, heads, d_head, bias, self.variant),
                FeedForward(draw, d_model, d_mlp, activation, mlp_bias) if d_mlp else None,
                norm,
            )
            for _ in range(layers)
        )
        self.ln_final = LayerNorm(d_model, norm_eps) if final_norm else nn.Identity()
        if tied_embeddings and d_vocab_out not in (None, d_vocab):
            raise GrokscopeError(
                f"Tied embeddings give a logit for each token, and this model has {d_vocab} tokens "
                f"but {d_vocab_out} answers. Leave out tied_embeddings."
            )
        self.unembed: Unembed | TiedUnembed = (
            TiedUnembed(self.embed, bias)
            if tied_embeddings
            else Unembed(draw, d_model, d_vocab_out or d_vocab, bias)
        )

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
        if self.variant.sinusoidal:
            return sinusoids(count, self.W_E.shape[1]).to(self.W_E)
        if self.n_ctx is None:
            return self.W_E.new_zeros(count, self.W_E.shape[1])
        if count > self.n_ctx:
            raise GrokscopeError(f"The model takes up to {self.n_ctx} tokens, not {count}.")
        rows: Tensor = self.pos_embed["W_pos"][:count]
        return rows

    @classmethod
    def from_weights(cls, weights: Arrays, *, activation: str = "relu", **options: Any) -> Self:
        """A model with a copy of these weights. `options` are those that they do not show."""
        load(model := cls.like(weights, activation=activation, **options), weights)
        return model

    def with_weights(self, weights: Arrays) -> Self:
        """Return a model with the same forward pass and other weights."""
        return self.from_weights(weights, activation=self.activation, **self.variant._asdict())

    @classmethod
    def like(cls, weights: Arrays, *, activation: str = "relu", **options: Any) -> Self:
        """An untrained model with the parts and sizes that these weights have."""

        def shape(name: str, otherwise: tuple[int, ...] = (0, 0, 0)) -> tuple[int, ...]:
            return tuple(weights[name].shape) if name in weights else otherwise

        heads, _, d_head = shape("blocks.0.attn.W_Q")
        return cls(
            shape("embed.W_E")[0],
            n_ctx=shape("pos_embed.W_pos")[0] or None,
            d_vocab_out=shape("unembed.W_U")[1] or None,
            tied_embeddings="unembed.W_U" not in weights,
            d_model=shape("embed.W_E")[1],
            layers=sum(name.endswith(".attn.W_Q") for name in weights),
            heads=heads,
            d_head=d_head,
            d_mlp=shape("blocks.0.mlp.W_in")[1],
            activation=activation,
            layer_norm="ln_final.w" in weights or "blocks.0.ln1.w" in weights,
            final_norm="ln_final.w" in weights,
            mlp_bias="unembed.b_U" in weights or "blocks.0.mlp.b_in" in weights,
            bias="unembed.b_U" in weights,
            **options,
        )

    def to_transformer_lens(self) -> Any:
        """An equal model on the CPU: a `HookedTransformer` in version 3, a bridge in version 4."""
        has_all_norms = (
            "ln_final.w" in self.state_dict()
        ) or "blocks.0.ln1.w" not in self.state_dict()
        eps = self.variant.norm_eps
        if self.variant != Variant(norm_eps=eps) or not has_all_norms:
            raise GrokscopeError(
                "Only the usual causal transformer, with LayerNorm first or none and no rotary "
                "positions, converts. "
                "This model has the same hooks: use its run_with_cache or run_with_hooks."
            )
        weights = {name: w.cpu().float() for name, w in self.state_dict().items()}
        weights["unembed.W_U"], d_model = self.W_U.detach().cpu().float(), self.W_E.shape[1]
        weights.setdefault("pos_embed.W_pos", torch.zeros(_ANY_LENGTH, d_model))
        if not self.blocks:  # version 4 needs a layer, so it gets one that writes nothing
            weights |= {f"blocks.0.attn.W_{x}": torch.zeros(1, d_model, 1) for x in "QKV"}
            weights["blocks.0.attn.W_O"] = torch.zeros(1, 1, d_model)
        blank = self.like({"unembed.b_U": torch.zeros(0)} | weights)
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
            "eps": eps,
        }
        return lens_transformer(config, dict(blank.state_dict()) | weights)


def sinusoids(count: int, d_model: int) -> Float[Tensor, "pos d_model"]:
    """Return the fixed positional encoding of Vaswani et al. (2017)."""
    columns = torch.arange(d_model, dtype=torch.float64, device="cpu")
    angles = torch.arange(count, device="cpu")[:, None] / 10_000 ** (columns // 2 * 2 / d_model)
    return torch.where(columns % 2 == 0, angles.sin(), angles.cos())
