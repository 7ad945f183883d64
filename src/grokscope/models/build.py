"""The MLP and the transformer, as a run's settings describe them."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from grokscope.errors import GrokscopeError
from grokscope.models.architecture import MODEL_SETTINGS, Architecture
from grokscope.models.flat_mlp import FlatMLP
from grokscope.models.folded import Prompt
from grokscope.models.last_logits import last_logits
from grokscope.models.layers import Variant
from grokscope.models.mlp import MLP
from grokscope.models.transformer import Transformer
from grokscope.spec import Options, RunSpec

_SHAPE = {"d_model", "d_mlp", "activation", "bias", "layers", "heads", "d_head", "layer_norm"}
_START = {"seed", "tied_embeddings", "embed_std", "position_std"}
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
    rate = 1 if spec.attention_rate is None else spec.attention_rate
    return Variant(attention_rate=rate, rotary=spec.positions == "rotary", **paper)


class MLPArchitecture(Architecture):
    noun, has_fast_form = "an MLP", True
    settings = ("d_model", "d_mlp", "layers", "activation", "bias", "shared_embedding")
    defaults: ClassVar[Options] = {
        "d_model": 16,
        "d_mlp": 128,
        "bias": True,
        "lr": 3e-3,
        "weight_decay": 0.1,
    }

    def for_sequences(self, spec: RunSpec, vocabulary: int, positions: int) -> FlatMLP:
        shape = spec.model_dump(include={*self.settings, "seed"}, exclude_none=True)
        return FlatMLP(vocabulary, positions, **shape)

    def last_logits(self, model: FlatMLP, tokens: Tensor, count: int) -> Tensor:
        return model.last_logits(tokens, count)

    def for_table(self, spec: RunSpec, sizes: tuple[int, ...], classes: int) -> MLP:
        shape = spec.model_dump(include={*self.settings, "seed"}, exclude_none=True)
        return MLP(classes, sizes=sizes, **shape)

    def hidden_weights(self, spec: RunSpec) -> int:
        return ((spec.layers or 1) - 1) * spec.d_mlp**2

    def check(self, settings: Options) -> None:
        super().check(settings)
        for name, unit in ("d_mlp", "neuron"), ("layers", "hidden layer"):
            if settings.get(name) == 0:
                raise GrokscopeError(f"{name} cannot be 0: an MLP needs at least one {unit}.")

    def remedy(self, setting: str) -> str:
        return "Add model transformer."


class TransformerArchitecture(Architecture):
    noun, has_fast_form = "a transformer", True
    settings = MODEL_SETTINGS - {"shared_embedding"}
    defaults: ClassVar[Options] = {
        "d_model": 128,
        "d_mlp": 512,
        "layers": 2,
        "heads": 4,
        "d_head": 32,
        "layer_norm": True,
        "bias": True,
        "lr": 1e-3,
        "weight_decay": 0.01,
        "warmup": 100,
    }

    def for_sequences(self, spec: RunSpec, vocabulary: int, positions: int) -> Transformer:
        return _transformer(spec, vocabulary, positions, vocabulary)

    def for_table(self, spec: RunSpec, sizes: tuple[int, ...], classes: int) -> Transformer:
        tokens = prompt_for(spec, sizes, classes).tokens
        vocabulary = max([*sizes, *(token + 1 for token in tokens if isinstance(token, int))])
        return _transformer(spec, vocabulary, len(tokens), classes)

    def last_logits(
        self, model: Transformer, tokens: Tensor, count: int, starts: Tensor | None = None
    ) -> Tensor:
        return last_logits(model, tokens, count, starts)

    def hidden_weights(self, spec: RunSpec) -> int:
        attention = 4 * (spec.heads or 0) * (spec.d_head or 0)
        return (spec.layers or 0) * spec.d_model * (attention + 2 * spec.d_mlp)


def _transformer(spec: RunSpec, vocabulary: int, positions: int, classes: int) -> Transformer:
    shape = spec.model_dump(include=_SHAPE | _START, exclude_none=True)
    variant = variant_for(spec)
    is_learned = spec.has_positions and spec.positions != "none"
    n_ctx = positions if is_learned and not (variant.sinusoidal or variant.rotary) else None
    details = _PAPERS.get(spec.preset, {}) | variant._asdict()
    return Transformer(vocabulary, n_ctx=n_ctx, d_vocab_out=classes, **shape, **details)


@torch.no_grad()
def point_heads_at_inputs(model: Transformer, prompt: Prompt) -> None:
    """Make each head of the first layer start out attending mostly to one input, in turn.

    With even attention, a transformer first learns a circuit that ignores the order of its inputs,
    and on dihedral groups it then stalls.
    """
    if not (model.layers and model.n_ctx):
        return
    places = [i for i, token in enumerate(prompt.tokens) if isinstance(token, str)]
    positions, attn = model.pos_embed["W_pos"].mul_(_POSITION_SCALE), model.layers[0].attn
    duals = positions / positions.square().sum(1, keepdim=True) * (_SCORE / attn.scale) ** 0.5
    for head in range(len(attn.W_Q)):
        attn.W_Q[head, :, 0] += duals[-1]
        attn.W_K[head, :, 0] += duals[places[head % len(places)]]
