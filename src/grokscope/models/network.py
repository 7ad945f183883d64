"""Any model of a group, seen as a function of pairs of elements. Analyses see nothing else."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

from jaxtyping import Float, Int
from torch import Tensor

from grokscope.errors import GrokscopeError
from grokscope.models.mlp import MLP
from grokscope.models.parts import ACTIVATIONS, plus


class Activations(NamedTuple):
    logits: Float[Tensor, "pairs n"]
    hidden: Float[Tensor, "pairs neurons"]
    """With no columns, if no hidden layer is known."""
    pre: Float[Tensor, "pairs neurons"]
    """The neurons' inputs or, if those are not known, `hidden` again."""
    pattern: Float[Tensor, "pairs layer head pos"] | None = None
    """Attention from the last position."""


class Readout(NamedTuple):
    """logits = hidden @ W_U + b_U, plus whatever goes round the neurons if `has_skip`."""

    W_U: Float[Tensor, "neurons n"]
    b_U: Float[Tensor, "n"]
    has_skip: bool


class Layer(NamedTuple):
    """An MLP as logits = activation(left[a] + right[b]) @ unembed + bias."""

    left: Float[Tensor, "n neurons"]
    right: Float[Tensor, "n neurons"]
    unembed: Float[Tensor, "neurons n"]
    bias: Float[Tensor, "n"]
    activation: str

    @classmethod
    def of(cls, model: MLP) -> Self:
        left, bias = plus(model.W_a, model.b_in), plus(0 * model.W_U[0], model.b_U)
        return cls(left, model.W_b, model.W_U, bias, model.activation)

    def hidden(self, a: Int[Tensor, "pairs"], b: Int[Tensor, "pairs"]) -> Tensor:
        return ACTIVATIONS[self.activation](self.left[a] + self.right[b])

    def logits(self, a: Int[Tensor, "pairs"], b: Int[Tensor, "pairs"]) -> Tensor:
        return self.hidden(a, b) @ self.unembed + self.bias


class Network(ABC):
    """What is not known about a model is None."""

    order: int
    embeddings: tuple[Float[Tensor, "n d"], Float[Tensor, "n d"]] | None = None
    """W_a and W_b."""
    squared_weights: float | None = None
    positions: tuple[str, ...] = ()
    """A name for each position of `Activations.pattern`."""

    @abstractmethod
    def run(self, a: Int[Tensor, "pairs"], b: Int[Tensor, "pairs"]) -> Activations: ...

    def readout(self) -> Readout | None:
        return None

    def mlp(self) -> MLP | None:
        """A copy in float64, with the group's numbering, if it is an MLP with one hidden layer."""
        return None

    def with_embeddings(self, w_a: Tensor, w_b: Tensor) -> "Network":
        raise GrokscopeError("This model's embeddings cannot be edited, as it is a black box.")
