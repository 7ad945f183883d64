"""The weights of an MLP with one hidden layer, as functions on the group."""

from typing import NamedTuple, Self

import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.models.folded import FoldedMLP
from grokscope.models.mlp import MLP
from grokscope.models.parts import plus


class FoldedWeights(NamedTuple):
    """What each a and b adds to the neurons' inputs, and what the neurons add to each logit."""

    left: Float[Tensor, "n neurons"]
    right: Float[Tensor, "n neurons"]
    unembed: Float[Tensor, "neurons n"]
    bias: Float[Tensor, "n"]
    activation: str

    @classmethod
    def of(cls, model: MLP) -> Self:
        left, bias = plus(model.W_a, model.b_in), plus(0 * model.W_U[0], model.b_U)
        return cls(left, model.W_b, model.W_U, bias, model.activation)

    def network(self) -> FoldedMLP:
        """Return the network with these weights, to run it."""
        no_embedding = torch.zeros_like(self.left[:, :0])  # the folded ones take its place
        weights = {"W_left": no_embedding, "W_right": no_embedding, "W_in": self.left[:0]}
        weights |= {"W_U": self.unembed, "b_U": self.bias}
        model = MLP.from_weights(weights, activation=self.activation).requires_grad_(False)
        return FoldedMLP(model, (self.left, self.right))
