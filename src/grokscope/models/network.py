"""Any model of a group, seen as a function of pairs of elements. Analyses see nothing else."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from jaxtyping import Float, Int
from torch import Tensor

from grokscope.errors import GrokscopeError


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

    def with_embeddings(self, w_a: Tensor, w_b: Tensor) -> "Network":
        raise GrokscopeError("This model's embeddings cannot be edited, as it is a black box.")
