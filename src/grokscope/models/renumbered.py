"""A network whose tokens are not numbered as the group's elements are."""

import torch
from jaxtyping import Int
from torch import Tensor

from grokscope.groups.latin import Numbering
from grokscope.models.mlp import MLP
from grokscope.models.network import Activations, Network, Readout


class Renumbered(Network):
    def __init__(self, inner: Network, numbering: Numbering) -> None:
        self._inner, self._numbering = inner, numbering
        self._left, self._right, self._out = (torch.from_numpy(one.copy()) for one in numbering)
        self.sizes, self.classes, self.positions = inner.sizes, inner.classes, inner.positions
        self.squared_weights = inner.squared_weights
        if inner.embeddings:
            self.embeddings = inner.embeddings[0][self._left], inner.embeddings[1][self._right]

    def run(self, *inputs: Int[Tensor, "pairs"]) -> Activations:
        a, b = inputs
        activations = self._inner.run(self._left[a], self._right[b])
        return activations._replace(logits=activations.logits[:, self._out])

    def readout(self) -> Readout | None:
        inner = self._inner.readout()
        return inner and inner._replace(W_U=inner.W_U[:, self._out], b_U=inner.b_U[self._out])

    def mlp(self) -> MLP | None:
        if model := self._inner.mlp():
            model.W_left.copy_(model.W_left[self._left])
            model.W_right.copy_(model.W_right[self._right])
            for weights in model.W_U, model.b_U:
                if weights is not None:
                    weights.copy_(weights[..., self._out])
        return model

    def with_embeddings(self, *embeddings: Tensor) -> Network:
        w_a, w_b = embeddings
        edited = self._inner.with_embeddings(w_a[self._left.argsort()], w_b[self._right.argsort()])
        return Renumbered(edited, self._numbering)
