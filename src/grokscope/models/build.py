"""The model that a run's settings describe."""

from grokscope.models.folded import Model
from grokscope.models.mlp import MLP
from grokscope.models.parts import Arrays
from grokscope.models.transformer import Transformer
from grokscope.spec import Spec


def initial_model(spec: Spec, order: int) -> Model:
    shared = spec.model_dump(include={"d_model", "d_mlp", "activation", "bias", "seed"})
    if spec.model == "mlp":
        return MLP(order, **shared)
    own = spec.model_dump(include={"layers", "heads", "d_head", "layer_norm"})
    return Transformer(order + 1, n_ctx=3, d_vocab_out=order, **shared, **own)


def model_with(spec: Spec, weights: Arrays) -> Model:
    kind = MLP if spec.model == "mlp" else Transformer
    return kind.from_weights(weights, activation=spec.activation)
