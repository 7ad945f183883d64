"""The model that a run's settings describe."""

from typing import TypeAlias

from grokscope.models.mlp import MLP
from grokscope.models.parts import Arrays
from grokscope.models.transformer import Transformer
from grokscope.spec import RunSpec

Model: TypeAlias = MLP | Transformer

_SHARED = {"d_model", "d_mlp", "activation", "bias", "seed"}


def new_model(spec: RunSpec, order: int) -> Model:
    """Return an untrained model from two of `order` symbols to one. A transformer reads `a b =`."""
    if spec.model == "mlp":
        return MLP(order, **spec.model_dump(include=_SHARED))
    return new_transformer(spec, order + 1, n_ctx=3, classes=order)


def new_transformer(spec: RunSpec, tokens: int, *, n_ctx: int | None, classes: int) -> Transformer:
    sizes = spec.model_dump(include=_SHARED | {"layers", "heads", "d_head", "layer_norm"})
    return Transformer(tokens, n_ctx=n_ctx, d_vocab_out=classes, **sizes)


def model_with(spec: RunSpec, weights: Arrays) -> Model:
    kind = MLP if spec.model == "mlp" else Transformer
    return kind.from_weights(weights, activation=spec.activation)
