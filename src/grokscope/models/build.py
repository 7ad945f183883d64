"""The model that a run's settings describe."""

from typing import Any

import torch

from grokscope.models.folded import Model, Prompt
from grokscope.models.layers import Variant
from grokscope.models.mlp import MLP
from grokscope.models.parts import Arrays
from grokscope.models.transformer import Transformer
from grokscope.spec import RunSpec

_SHARED = {"d_model", "d_mlp", "activation", "bias", "seed"}


_POSITION_SCALE, _SCORE = 4, 4  # how far positions outweigh tokens; the lead in attention scores

# The details of each paper's transformer that no setting covers.
_PAPERS: dict[str, dict[str, Any]] = {
    "power": {"norm_first": False, "sinusoidal": True},
    "nanda": {"mlp_bias": True},
}


def prompt_for(spec: RunSpec, sizes: tuple[int, ...], classes: int) -> Prompt:
    words = (spec.template or ("a op b =" if spec.preset == "power" else "a b =")).split()
    prompt = Prompt.usual(sizes, classes, operator="op" in words)
    return prompt if "=" in words else prompt._replace(tokens=prompt.tokens[:-1])


def variant_for(spec: RunSpec) -> Variant:
    paper = {k: v for k, v in _PAPERS.get(spec.preset, {}).items() if k in Variant._fields}
    if spec.positions is not None:
        paper.pop("sinusoidal", None)
    return Variant(
        attention_rate=1 if spec.attention_rate is None else spec.attention_rate, **paper
    )


def new_model(spec: RunSpec, sizes: tuple[int, ...], classes: int, *, points_heads: bool) -> Model:
    """Return an untrained model for inputs with these numbers of values."""
    if spec.model == "mlp":
        shape = spec.model_dump(include=_SHARED | {"layers", "shared_embedding"}, exclude_none=True)
        return MLP(classes, sizes=sizes, **shape)
    tokens = prompt_for(spec, sizes, classes).tokens
    vocabulary = max([*sizes, *(token + 1 for token in tokens if isinstance(token, int))])
    n_ctx = None if variant_for(spec).sinusoidal or spec.positions == "none" else len(tokens)
    model = new_transformer(spec, vocabulary, n_ctx=n_ctx, classes=classes)
    if points_heads and model.layers and n_ctx:
        _point_heads_at_inputs(model, [i for i, t in enumerate(tokens) if isinstance(t, str)])
    return model


@torch.no_grad()
def _point_heads_at_inputs(model: Transformer, places: list[int]) -> None:
    """Make each head of the first layer start out attending mostly to one input, in turn.

    With even attention, a transformer first learns a circuit that ignores the order of its inputs,
    and on dihedral groups it then stalls.
    """
    positions, attn = model.pos_embed["W_pos"].mul_(_POSITION_SCALE), model.layers[0].attn
    duals = positions / positions.square().sum(1, keepdim=True) * (_SCORE / attn.scale) ** 0.5
    for head in range(len(attn.W_Q)):
        attn.W_Q[head, :, 0] += duals[-1]
        attn.W_K[head, :, 0] += duals[places[head % len(places)]]


def new_transformer(spec: RunSpec, tokens: int, *, n_ctx: int | None, classes: int) -> Transformer:
    shape = spec.model_dump(include=_SHARED | {"layers", "heads", "d_head", "layer_norm"})
    details = _PAPERS.get(spec.preset, {}) | variant_for(spec)._asdict()
    return Transformer(tokens, n_ctx=n_ctx, d_vocab_out=classes, **shape, **details)


def model_with(spec: RunSpec, weights: Arrays) -> Model:
    if spec.model == "mlp":
        return MLP.from_weights(weights, activation=spec.activation)
    variant = variant_for(spec)._asdict()
    return Transformer.from_weights(weights, activation=spec.activation, **variant)
