"""An MLP that reads a sequence, with weights of its own for each position."""

import math

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.models.hooks import HookedModule, HookPoint
from grokscope.models.parts import ACTIVATIONS, check_activation, noise, plus, zeros


class FlatMLP(HookedModule):
    """logits[t] = activation(the sum over s <= t of W_E[s, tokens[s]] @ W_in[s], + b_in) @ W_U.

    That is the usual MLP on the embeddings side by side, in which later positions count as zero.
    With `shared_embedding`, W_E has one row for all positions. Further hidden layers have the
    weights W_mid[i] and b_mid[i].
    """

    def __init__(
        self,
        d_vocab: int,
        n_ctx: int,
        *,
        d_model: int = 16,
        d_mlp: int = 128,
        layers: int = 1,
        activation: str = "relu",
        bias: bool = True,
        shared_embedding: bool = False,
        seed: int = 1,
    ) -> None:
        super().__init__()
        self.n_ctx, self.activation = n_ctx, check_activation(activation)
        generator = torch.Generator().manual_seed(seed)

        def normal(*shape: int, fan: int) -> nn.Parameter:
            return nn.Parameter(noise(generator, *shape) / math.sqrt(fan))

        self.W_E = normal(1 if shared_embedding else n_ctx, d_vocab, d_model, fan=1)
        self.W_in = normal(n_ctx, d_model, d_mlp, fan=n_ctx * d_model)
        self.b_in = zeros(d_mlp, wanted=bias)
        self.W_mid = normal(layers - 1, d_mlp, d_mlp, fan=d_mlp) if layers > 1 else None
        self.b_mid = zeros(layers - 1, d_mlp, wanted=bias and layers > 1)
        self.W_U = normal(d_mlp, d_vocab, fan=d_mlp)
        for suffix in _suffixes(layers):
            setattr(self, f"hook_pre{suffix}", HookPoint())
            setattr(self, f"hook_post{suffix}", HookPoint())

    def forward(self, tokens: Int[Tensor, "batch pos"]) -> Float[Tensor, "batch pos d_vocab"]:
        return self.last_logits(tokens, tokens.shape[1])

    def last_logits(
        self, tokens: Int[Tensor, "batch pos"], count: int
    ) -> Float[Tensor, "batch count d_vocab"]:
        """Return the logits at the last `count` positions, without running the earlier ones."""
        if (length := tokens.shape[1]) > self.n_ctx:
            raise GrokscopeError(f"This MLP reads up to {self.n_ctx} tokens, not {length}.")
        embeddings = self.W_E.expand(self.n_ctx, -1, -1)
        embedded = embeddings[torch.arange(length, device=tokens.device), tokens]
        first, W_in = length - count, self.W_in[:length]
        before = embedded[:, :first].flatten(1) @ W_in[:first].flatten(0, 1)
        added = torch.einsum("bpe,pen->bpn", embedded[:, first:], W_in[first:])
        pre = plus(before[:, None] + added.cumsum(1), self.b_in)
        weights = [] if self.W_mid is None else [*self.W_mid]
        for i, suffix in enumerate(_suffixes(1 + len(weights))):
            pre = getattr(self, f"hook_pre{suffix}")(pre)
            post: Tensor = getattr(self, f"hook_post{suffix}")(ACTIVATIONS[self.activation](pre))
            if i < len(weights):
                pre = plus(post @ weights[i], None if self.b_mid is None else self.b_mid[i])
        return post @ self.W_U


def _suffixes(layers: int) -> list[str]:
    return ["", *(f"_{layer}" for layer in range(1, layers))]
