"""The model that a run's settings describe."""

from grokscope.models.folded import Model
from grokscope.models.mlp import MLP
from grokscope.models.parts import Arrays
from grokscope.models.transformer import Transformer
from grokscope.spec import SortingSpec, Spec


def initial_model(spec: Spec, size: int) -> Model:
    """`size` is the number of elements, or of values."""
    shared = spec.model_dump(include={"d_model", "d_mlp", "activation", "bias", "seed"})
    if spec.model == "mlp":
        return MLP(size, **shared)
    own = spec.model_dump(include={"layers", "heads", "d_head", "layer_norm"})
    if isinstance(spec, SortingSpec):
        n_ctx = 2 * spec.length + 2 if spec.positional else None
        return Transformer(size + 2, n_ctx=n_ctx, **shared, **own)
    return Transformer(size + 1, n_ctx=3, d_vocab_out=size, **shared, **own)


def model_with(spec: Spec, weights: Arrays) -> Model:
    kind = MLP if spec.model == "mlp" else Transformer
    return kind.from_weights(weights, activation=spec.activation)
