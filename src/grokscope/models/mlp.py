"""The one-hidden-layer MLP of Chughtai, Chan and Nanda (2023), appendix B.1."""

import math
from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn


class MLP(nn.Module):
    """logits = relu([W_left[a], W_right[b]] @ W_in) @ W_U, with no biases."""

    def __init__(self, order: int, *, d_model: int = 256, d_mlp: int = 128, seed: int = 1) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)

        def normal(rows: int, columns: int, fan: int) -> nn.Parameter:
            noise = torch.randn(
                rows, columns, generator=generator, dtype=torch.float32, device="cpu"
            )
            return nn.Parameter(noise / math.sqrt(fan))

        # The authors' scales and order of drawing, so that a seed gives their initial weights.
        self.W_left = normal(order, d_model, fan=d_model)
        self.W_right = normal(order, d_model, fan=d_model)
        self.W_in = normal(2 * d_model, d_mlp, fan=2 * d_model)
        self.W_U = normal(d_mlp, order, fan=d_mlp)

    def forward(self, pairs: Int[Tensor, "*batch 2"]) -> Float[Tensor, "*batch order"]:
        a, b = pairs.unbind(-1)
        embedded = torch.cat([self.W_left[a], self.W_right[b]], dim=-1)
        return torch.relu(embedded @ self.W_in) @ self.W_U

    @property
    def W_a(self) -> Float[Tensor, "order d_mlp"]:
        """What each left element adds to the neurons: the embedding folded into the first layer."""
        return self.W_left @ self.W_in.chunk(2)[0]

    @property
    def W_b(self) -> Float[Tensor, "order d_mlp"]:
        """As `W_a`, for the right element."""
        return self.W_right @ self.W_in.chunk(2)[1]

    @classmethod
    def from_weights(cls, weights: Mapping[str, np.ndarray | Tensor]) -> Self:
        """A model with a copy of these weights, by name. Its sizes come from their shapes."""
        (order, d_model), d_mlp = weights["W_left"].shape, len(weights["W_U"])
        model = cls(order, d_model=d_model, d_mlp=d_mlp)
        model.load_state_dict({name: torch.as_tensor(value) for name, value in weights.items()})
        return model
