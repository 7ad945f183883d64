"""What hooks show about a network's layers, as typed values. See docs/own-model.md."""

from typing import Literal

import pandas as pd

from grokscope.results import Result


class Shares(Result):
    """The shares of an activation's variance that are a function of a, of b, and of the answer."""

    a: float
    b: float
    answer: float


class Layer(Shares):
    """The output of one submodule or activation function, at one position."""

    name: str
    position: str | None
    is_neurons: bool
    irreps: dict[str, Shares]
    """For the used irreps, and for any other with 2% of the variance or more."""
    without_used: float | None = None
    """The accuracy once the used irreps' ρ(ab) is removed here. None if no answer shows here."""
    without_others: float | None = None
    """The accuracy once all other irreps' ρ(ab) is removed instead."""

    @property
    def label(self) -> str:
        return self.name if self.position is None else f"{self.name} at {self.position}"


class Layers(Result):
    layers: list[Layer]
    """In the order of the forward pass."""
    first_answer: int | None
    """The first of `layers` at which removing the used irreps costs a quarter of the accuracy."""
    answer_layer: int | None
    """The first at which that destroys the accuracy."""
    accuracy: float
    """With no ablation, on the sample of pairs that the ablations use."""
    sample: int

    def table(self) -> pd.DataFrame:
        """One row for each layer and position."""
        rows = [layer.model_dump(exclude={"irreps"}) for layer in self.layers]
        return pd.DataFrame(rows).set_index(["name", "position"])


class ClockOrPizza(Result):
    """The three measures of Zhong et al. (2023), for a cyclic group."""

    gradient_symmetricity: float | None
    """The mean cosine between a logit's gradients by the two inputs' shared embedding."""
    distance_irrelevance: float | None
    """The spread of the right logit for a fixed a - b, over its spread on all pairs."""
    circularity: float | None
    """The share of their best frequency in the embedding's first four principal components."""
    call: Literal["clock", "pizza", "mixed"] | None
    reason: str | None
    """Why there is no call."""
