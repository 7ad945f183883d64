"""The one-hidden-layer MLP of Chughtai, Chan and Nanda (2023), appendix B.1."""

import math
from typing import Any, Self

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from grokscope.models.hooks import HookedModule, HookPoint
from grokscope.models.lens import lens_module
from grokscope.models.parts import ACTIVATIONS, Arrays, check_activation, load, noise, plus, zeros


class MLP(HookedModule):
    """logits = activation([W_left[a], W_right[b]] @ W_in + b_in) @ W_U + b_U.

    The paper's has a ReLU and neither bias. `bias` adds b_in, and `output_bias` b_U.
    """

    def __init__(
        self,
        order: int,
        *,
        d_model: int = 256,
        d_mlp: int = 128,
        activation: str = "relu",
        bias: bool = False,
        output_bias: bool = False,
        seed: int = 1,
    ) -> None:
        super().__init__()
        self.activation = check_activation(activation)
        generator = torch.Generator().manual_seed(seed)

        def normal(rows: int, columns: int, fan: int) -> nn.Parameter:
            return nn.Parameter(noise(generator, rows, columns) / math.sqrt(fan))

        # The authors' scales and order of drawing, so that a seed gives their initial weights.
        self.W_left = normal(order, d_model, fan=d_model)
        self.W_right = normal(order, d_model, fan=d_model)
        self.W_in = normal(2 * d_model, d_mlp, fan=2 * d_model)
        self.b_in = zeros(d_mlp, wanted=bias)
        self.W_U = normal(d_mlp, order, fan=d_mlp)
        self.b_U = zeros(order, wanted=output_bias)
        self.hook_embed, self.hook_pre, self.hook_post = HookPoint(), HookPoint(), HookPoint()

    def forward(self, pairs: Int[Tensor, "*batch 2"]) -> Float[Tensor, "*batch order"]:
        a, b = pairs.unbind(-1)
        embedded = self.hook_embed(torch.cat([self.W_left[a], self.W_right[b]], dim=-1))
        pre = self.hook_pre(plus(embedded @ self.W_in, self.b_in))
        return self._unembed(self._activate(pre))

    def _activate(self, pre: Float[Tensor, "*batch d_mlp"]) -> Float[Tensor, "*batch d_mlp"]:
        post: Tensor = self.hook_post(ACTIVATIONS[self.activation](pre))
        return post

    def _unembed(self, post: Float[Tensor, "*batch d_mlp"]) -> Float[Tensor, "*batch order"]:
        return plus(post @ self.W_U, self.b_U)

    @property
    def W_a(self) -> Float[Tensor, "order d_mlp"]:
        """What each left element adds to the neurons: the embedding folded into the first layer."""
        return self.W_left @ self.W_in.chunk(2)[0]

    @property
    def W_b(self) -> Float[Tensor, "order d_mlp"]:
        """As `W_a`, for the right element."""
        return self.W_right @ self.W_in.chunk(2)[1]

    @classmethod
    def from_weights(cls, weights: Arrays, *, activation: str = "relu") -> Self:
        """A model with a copy of these weights, by name. Its sizes come from their shapes."""
        order, d_model = weights["W_left"].shape
        model = cls(
            order,
            d_model=d_model,
            d_mlp=len(weights["W_U"]),
            activation=activation,
            bias="b_in" in weights,
            output_bias="b_U" in weights,
        )
        load(model, weights)
        return model

    def to_transformer_lens(self) -> Any:
        """An equal `HookedRootModule`, for TransformerLens's hooks and caches."""
        return lens_module(self, "activation", "b_in", "b_U")
