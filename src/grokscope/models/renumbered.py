"""A network of two inputs whose tokens and logits are picked out in another order."""

from collections.abc import Sequence

import torch
from jaxtyping import Int
from torch import Tensor

from grokscope.groups.latin import Numbering
from grokscope.models.mlp import MLP
from grokscope.models.network import Activations, FoldedLayer, Network, Readout
from grokscope.models.parts import NeuronLayer


class Renumbered(Network):
    """Element g is the inner network's token `left[g]` or `right[g]`, and its logit `out[g]`.

    Tokens and logits that stand for no element are left out.
    """

    def __init__(self, inner: Network, numbering: Numbering) -> None:
        self.inner, self.numbering = inner, numbering
        *self.tokens, self.outputs = (torch.from_numpy(one.copy()) for one in numbering)
        self.sizes, self.classes = tuple(map(len, self.tokens)), len(self.outputs)
        self.positions, self.squared_weights = inner.positions, inner.squared_weights
        if inner.embeddings:
            self.embeddings = self._pick(inner.embeddings)

    def run(self, *inputs: Int[Tensor, "pairs"]) -> Activations:
        activations = self.inner.run(*self._as_tokens(inputs))
        return activations._replace(logits=activations.logits[:, self.outputs])

    def neurons(self, *inputs: Int[Tensor, "pairs"]) -> NeuronLayer:
        return self.inner.neurons(*self._as_tokens(inputs))

    def plain_float32(self) -> Network | None:
        inner = self.inner.plain_float32()
        return self if inner is self.inner else inner and Renumbered(inner, self.numbering)

    def folded_layer(self) -> FoldedLayer | None:
        if not (inner := self.inner.folded_layer()):
            return None
        left, right = self._pick(inner[:2])
        return inner._replace(left=left, right=right)

    def readout(self) -> Readout | None:
        inner = self.inner.readout()
        return inner and inner._replace(W_U=inner.W_U[:, self.outputs], b_U=inner.b_U[self.outputs])

    def mlp(self) -> MLP | None:
        if not (model := self.inner.mlp()):
            return None
        weights = dict(model.state_dict())
        weights["W_left"], weights["W_right"] = self._pick((model.W_left, model.W_right))
        weights |= {k: w[..., self.outputs] for k, w in weights.items() if k in ("W_U", "b_U")}
        return model.with_weights(weights).requires_grad_(False)

    def with_embeddings(self, *embeddings: Tensor) -> Network:
        edited = [one.clone() for one in self.inner.embeddings or ()]
        for whole, tokens, rows in zip(edited, self.tokens, embeddings, strict=False):
            whole[tokens] = rows.to(whole)
        return Renumbered(self.inner.with_embeddings(*edited), self.numbering)

    def _as_tokens(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [own[elements] for own, elements in zip(self.tokens, inputs, strict=True)]

    def _pick(self, embeddings: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(one[tokens] for one, tokens in zip(embeddings, self.tokens, strict=True))
