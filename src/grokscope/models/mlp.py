"""The MLP of Chughtai, Chan and Nanda (2023), appendix B.1, with optional depth and inputs."""

import math
from collections.abc import Sequence
from typing import Any, Self

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.models.hooks import HookedModule, HookPoint
from grokscope.models.lens import lens_module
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

EMBEDDINGS = ("W_left", "W_right", "W_third", "W_fourth")


class MLP(HookedModule):
    """logits = activation([W_left[a], W_right[b]] @ W_in + b_in) @ W_U + b_U.

    The paper's has a ReLU and neither bias. `bias` adds b_in, and `output_bias` b_U. Further inputs
    have the embeddings W_third and W_fourth, and with `shared_embedding` all use one, W_E. Further
    hidden layers have the weights W_mid[i] and b_mid[i].
    """

    W_left: nn.Parameter
    W_right: nn.Parameter

    def __init__(
        self,
        order: int,
        *,
        sizes: Sequence[int] | None = None,
        d_model: int = 256,
        d_mlp: int = 128,
        layers: int = 1,
        activation: str = "relu",
        bias: bool = False,
        output_bias: bool = False,
        shared_embedding: bool = False,
        seed: int = 1,
    ) -> None:
        """`order` counts the logits. `sizes` counts each input's values: by default, twice that."""
        super().__init__()
        sizes = (order, order) if sizes is None else sizes
        if not 1 <= len(sizes) <= len(EMBEDDINGS) or layers < 1:
            raise GrokscopeError("An MLP has from 1 to 4 inputs, and at least one hidden layer.")
        self.activation = check_activation(activation)
        generator = torch.Generator().manual_seed(seed)

        def normal(*shape: int, fan: int) -> nn.Parameter:
            return nn.Parameter(noise(generator, *shape) / math.sqrt(fan))

        # The authors' scales and order of drawing, so that a seed gives their initial weights.
        self.embedding_names = (
            ("W_E",) * len(sizes) if shared_embedding else EMBEDDINGS[: len(sizes)]
        )
        rows = (
            {"W_E": max(sizes)} if shared_embedding else dict(zip(EMBEDDINGS, sizes, strict=False))
        )
        for name, size in rows.items():
            setattr(self, name, normal(size, d_model, fan=d_model))
        self.W_in = normal(len(sizes) * d_model, d_mlp, fan=len(sizes) * d_model)
        self.b_in = zeros(d_mlp, wanted=bias)
        self.W_mid = normal(layers - 1, d_mlp, d_mlp, fan=d_mlp) if layers > 1 else None
        self.b_mid = zeros(layers - 1, d_mlp, wanted=bias and layers > 1)
        self.W_U = normal(d_mlp, order, fan=d_mlp)
        self.b_U = zeros(order, wanted=output_bias)
        self.hook_embed, self.hook_pre, self.hook_post = HookPoint(), HookPoint(), HookPoint()
        for layer in range(1, layers):
            setattr(self, f"hook_pre_{layer}", HookPoint())
            setattr(self, f"hook_post_{layer}", HookPoint())

    def forward(self, pairs: Int[Tensor, "*batch inputs"]) -> Float[Tensor, "*batch order"]:
        inputs = zip(self.embedding_names, pairs.unbind(-1), strict=True)
        embedded = self.hook_embed(torch.cat([getattr(self, name)[x] for name, x in inputs], -1))
        layers = self.hidden_layers(plus(embedded @ self.W_in, self.b_in))
        return self.unembed(layers[-1].post)

    def hidden_layers(self, pre: Float[Tensor, "*batch d_mlp"]) -> tuple[NeuronLayer, ...]:
        """Run all hidden layers, given the input of the first."""
        pre = self.hook_pre(pre)
        layers = [NeuronLayer(pre, self.hook_post(self.activate(pre)))]
        for i, weights in enumerate(() if self.W_mid is None else self.W_mid):
            pre = plus(layers[-1].post @ weights, None if self.b_mid is None else self.b_mid[i])
            pre = getattr(self, f"hook_pre_{i + 1}")(pre)
            layers.append(NeuronLayer(pre, getattr(self, f"hook_post_{i + 1}")(self.activate(pre))))
        return tuple(layers)

    def activate(self, pre: Float[Tensor, "*batch d_mlp"]) -> Float[Tensor, "*batch d_mlp"]:
        return ACTIVATIONS[self.activation](pre)

    def unembed(self, post: Float[Tensor, "*batch d_mlp"]) -> Float[Tensor, "*batch order"]:
        return plus(post @ self.W_U, self.b_U)

    def folded_input(self, index: int) -> Float[Tensor, "size d_mlp"]:
        """Return what each value of one input adds to the first layer's neurons."""
        embedding: Tensor = getattr(self, self.embedding_names[index])
        return embedding @ self.W_in.chunk(len(self.embedding_names))[index]

    @property
    def W_a(self) -> Float[Tensor, "order d_mlp"]:
        """What each left element adds to the neurons: the embedding folded into the first layer."""
        return self.folded_input(0)

    @property
    def W_b(self) -> Float[Tensor, "order d_mlp"]:
        """As `W_a`, for the right element."""
        return self.folded_input(1)

    @classmethod
    def from_weights(cls, weights: Arrays, *, activation: str = "relu") -> Self:
        """A model with a copy of these weights, by name. Its sizes come from their shapes."""
        is_shared = "W_E" in weights
        d_model = weights["W_E" if is_shared else "W_left"].shape[1]
        if is_shared:
            sizes = [len(weights["W_E"])] * (len(weights["W_in"]) // d_model)
        else:
            sizes = [len(weights[name]) for name in EMBEDDINGS if name in weights]
        model = cls(
            weights["W_U"].shape[1],
            sizes=sizes,
            d_model=d_model,
            d_mlp=len(weights["W_U"]),
            layers=1 + len(weights.get("W_mid", ())),
            activation=activation,
            bias="b_in" in weights,
            output_bias="b_U" in weights,
            shared_embedding=is_shared,
        )
        load(model, weights)
        return model

    def with_weights(self, weights: Arrays) -> Self:
        """Return a model of the same kind with other weights."""
        return self.from_weights(weights, activation=self.activation)

    def to_transformer_lens(self) -> Any:
        """An equal `HookedRootModule`, for TransformerLens's hooks and caches."""
        return lens_module(self, "activation", "embedding_names", "b_in", "W_mid", "b_mid", "b_U")
