"""Any model of a few finite inputs, as the analyses see it."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from jaxtyping import Float, Int
from torch import Tensor

from grokscope.errors import GrokscopeError
from grokscope.models.mlp import MLP
from grokscope.models.parts import NeuronLayer


class Activations(NamedTuple):
    logits: Float[Tensor, "batch classes"]
    layers: tuple[NeuronLayer, ...] = ()
    """The known hidden layers, in order. Where a layer's input is unknown, `pre` repeats `post`."""
    pattern: Float[Tensor, "batch layer head pos"] | None = None
    """Attention from the last position."""

    @property
    def hidden(self) -> Float[Tensor, "batch neurons"]:
        """The output of the last hidden layer. It has no columns if none is known."""
        return self.layers[-1].post if self.layers else self.logits[:, :0]

    @property
    def pre(self) -> Float[Tensor, "batch neurons"]:
        """The input of that layer's activation function."""
        return self.layers[-1].pre if self.layers else self.logits[:, :0]


class Readout(NamedTuple):
    """logits = hidden @ W_U + b_U, plus whatever bypasses the neurons if `has_skip`."""

    W_U: Float[Tensor, "neurons classes"]
    b_U: Float[Tensor, "classes"]
    has_skip: bool


class FoldedLayer(NamedTuple):
    """neurons = activation(left[a] + right[b])."""

    left: Float[Tensor, "size neurons"]
    right: Float[Tensor, "size neurons"]
    activation: str
    tolerance: float = 0
    """How far a logit from these neurons may be from that of `Network.run`."""


class Network(ABC):
    """A function from indices to logits and neurons. What is not known about it is None."""

    sizes: tuple[int, ...]
    """The number of values that each input can take."""
    classes: int
    embeddings: tuple[Float[Tensor, "size d"], ...] | None = None
    """One for each input."""
    squared_weights: float | None = None
    positions: tuple[str, ...] = ()
    """A name for each position of `Activations.pattern`."""

    @abstractmethod
    def run(self, *inputs: Int[Tensor, "batch"]) -> Activations: ...

    def neurons(self, *inputs: Int[Tensor, "batch"]) -> NeuronLayer:
        """Return the last hidden layer, without computing the logits where that is possible."""
        activations = self.run(*inputs)
        return NeuronLayer(activations.pre, activations.hidden)

    def plain_float32(self) -> "Network | None":
        """Return it in float32, if its logits are exactly the readout of its neurons."""
        return None

    def folded_layer(self) -> FoldedLayer | None:
        """Return the hidden layer, if it is the only one of an MLP with two inputs."""
        return None

    def readout(self) -> Readout | None:
        """Return the map from the last hidden layer to the logits, if it is known to be linear."""
        return None

    def mlp(self) -> MLP | None:
        """Return a float64 copy with the same numbering, if it is an MLP with one hidden layer."""
        return None

    def with_embeddings(self, *embeddings: Tensor) -> "Network":
        raise GrokscopeError("This model's embeddings cannot be edited, as it is a black box.")
