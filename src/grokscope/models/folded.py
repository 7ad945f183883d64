"""Fast paths through our models, for the torch engine and the analyses.

Whatever depends on one input alone is folded into a table, with a row for each of its values. The
rest calls the modules' own methods. All is differentiable, and tested against `forward`.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

# Unlike indexing, `embedding` has a deterministic backward pass on a CPU.
from torch.nn.functional import embedding

from grokscope.models.hooks import HookPoint
from grokscope.models.layers import LayerNorm
from grokscope.models.mlp import EMBEDDINGS, MLP
from grokscope.models.network import Activations, FoldedLayer, Network, Readout
from grokscope.models.parts import NeuronLayer, plus, squared_norm
from grokscope.models.prefixes import attend_by_prefix
from grokscope.models.transformer import Transformer

Model: TypeAlias = MLP | Transformer

FLOAT64_ORDER = 200
"""Models with more classes are run in float32, which takes half the time. Sums stay in float64."""

INPUT_NAMES = "abcd"

_CURVE_ORDER = 64  # classes below which float32 would save a curve little time
_CACHED = 2**23  # numbers of the residual stream that a frozen transformer may keep


class Prompt(NamedTuple):
    """The tokens from which a transformer predicts a class, at its last position."""

    sizes: tuple[int, ...]
    classes: int
    tokens: tuple[str | int, ...]
    """The inputs by their names, and the fixed tokens around them by their numbers."""
    input_offset: int = 0
    output_offset: int = 0

    @classmethod
    def usual(cls, sizes: tuple[int, ...], classes: int, *, operator: bool = False) -> Self:
        """Return `a b =` or `a op b =`. The tokens of `=` and `op` follow those of the inputs."""
        equals, (first, *others) = max(sizes), list(INPUT_NAMES[: len(sizes)])
        later = [token for name in others for token in ((equals + 1, name) if operator else name)]
        return cls(sizes, classes, (first, *later, equals))


def fold(model: Model, prompt: Prompt | None = None) -> Network:
    """Wrap a model as a `Network`. A transformer reads `a b =`, unless given another prompt."""
    if isinstance(model, MLP):
        folded = [model.folded_input(i) for i in range(len(model.embedding_names))]
        sizes = prompt.sizes if prompt else map(len, folded)  # a shared embedding may have more
        return FoldedMLP(model, tuple(w[:size] for w, size in zip(folded, sizes, strict=True)))
    classes = model.W_U.shape[1]
    prompt = prompt or Prompt.usual((classes, classes), classes)
    tables = {size: model.W_E[prompt.input_offset :][:size] for size in prompt.sizes}
    is_foldable = len(model.blocks) == 1 and isinstance(prompt.tokens[-1], int)
    is_foldable &= model.variant.norm_first and model.variant.attention_rate == 1
    is_foldable &= not model.variant.rotary
    kind = FoldedTransformer if is_foldable else PromptedTransformer
    return kind(model, prompt, tuple(tables[size] for size in prompt.sizes))


def freeze(model: Model, prompt: Prompt | None = None, *, for_curve: bool = False) -> Network:
    """Fold a copy of the model for analysis: on the CPU, and without gradients.

    A point of a curve needs no more digits than float32 has.
    """
    classes = prompt.classes if prompt else model.W_U.shape[1]
    # A rebuilt model has none of the user's hooks. To the CPU first: some devices have no float64.
    weights = {name: w.cpu() for name, w in model.state_dict().items()}
    is_exact = classes < _CURVE_ORDER if for_curve else classes <= FLOAT64_ORDER
    dtype = torch.float64 if is_exact or _could_overflow(weights) else torch.float32
    network = fold(model.with_weights(weights).to(dtype).requires_grad_(False), prompt)
    is_small = math.prod(network.sizes) * len(model.W_U) <= _CACHED
    if is_small and type(network) is PromptedTransformer:
        network = CachedTransformer(network.model, network.prompt, network.embeddings)
    network.squared_weights = squared_norm(weights.values())
    return network


def _could_overflow(weights: Mapping[str, Tensor]) -> bool:
    return any(w.numel() and w.abs().max() > 100 for w in weights.values())


class FoldedMLP(Network):
    """An MLP whose embeddings are multiplied into its first layer."""

    embeddings: tuple[Tensor, ...]

    def __init__(self, model: MLP, embeddings: tuple[Tensor, ...]) -> None:
        self.model, self.embeddings = model, embeddings
        self.sizes, self.classes = tuple(map(len, embeddings)), model.W_U.shape[1]
        self.tables = plus(embeddings[0], model.b_in), *embeddings[1:]
        """What each value of each input adds to the neurons. The first includes the bias."""

    def run(self, *inputs: Int[Tensor, "batch"]) -> Activations:
        layers = self._layers(inputs)
        return Activations(self.model.unembed(layers[-1].post), layers)

    def neurons(self, *inputs: Int[Tensor, "batch"]) -> NeuronLayer:
        return self._layers(inputs)[-1]

    def plain_float32(self) -> Network | None:
        if self.tables[0].dtype == torch.float32:
            return self
        weights = self.model.state_dict()
        if _could_overflow(weights):
            return None
        model = self.model.with_weights({name: w.float() for name, w in weights.items()})
        network = FoldedMLP(model.requires_grad_(False), tuple(w.float() for w in self.embeddings))
        network.squared_weights = self.squared_weights
        return network

    def folded_layer(self) -> FoldedLayer | None:
        if self.model.W_mid is not None or len(self.tables) != 2:
            return None
        return FoldedLayer(self.tables[0], self.tables[1], self.model.activation)

    def _layers(self, inputs: Sequence[Tensor]) -> tuple[NeuronLayer, ...]:
        return self.model.hidden_layers(reduce(Tensor.add_, map(embedding, inputs, self.tables)))

    def readout(self) -> Readout:
        w_u = self.model.W_U
        return Readout(w_u, plus(w_u.new_zeros(self.classes), self.model.b_U), has_skip=False)

    def mlp(self) -> MLP | None:
        if self.model.W_mid is not None:
            return None
        weights = {name: w.double() for name, w in self.model.state_dict().items()}
        if (shared := weights.pop("W_E", None)) is not None:
            weights |= {name: shared[:n] for name, n in zip(EMBEDDINGS, self.sizes, strict=False)}
        return self.model.with_weights(weights).requires_grad_(False)

    def with_embeddings(self, *embeddings: Tensor) -> Network:
        return FoldedMLP(self.model, tuple(one.to(self.tables[0]) for one in embeddings))


class PromptedTransformer(Network):
    """Any transformer. Its known neurons are those of its last block, at the last position."""

    embeddings: tuple[Tensor, ...]

    def __init__(self, model: Transformer, prompt: Prompt, embeddings: tuple[Tensor, ...]) -> None:
        self.model, self.embeddings, self.prompt = model, embeddings, prompt
        self.sizes, self.classes = prompt.sizes, prompt.classes
        *others, last = prompt.tokens
        self.positions = (*map(str, others), "=" if isinstance(last, int) else last)
        self._outputs = slice(prompt.output_offset, prompt.output_offset + prompt.classes)
        # One row for each token that can stand at each position.
        named = dict(zip(INPUT_NAMES, embeddings, strict=False))
        choices = [named[t] if isinstance(t, str) else model.W_E[t : t + 1] for t in prompt.tokens]
        rows = zip(choices, model.positions(len(choices)), strict=True)
        self._table = torch.cat([tokens + position for tokens, position in rows])
        self._starts = [sum(map(len, choices[:i])) for i in range(len(choices))]

    def run(self, *inputs: Int[Tensor, "batch"]) -> Activations:
        final, layers, pattern = self._last_position(inputs)
        for norm in self._final_norms():
            final = norm(final)
        logits = self.model.unembed(final)
        return Activations(logits[:, self._outputs], layers, pattern)

    def readout(self) -> Readout | None:
        """A final LayerNorm is frozen at its mean scale. The difference counts as skip."""
        model, blocks = self.model, self.model.layers
        if not blocks or not (mlp := blocks[-1].mlp) or len(self._final_norms()) > 1:
            return None
        w_u, b_u = model.W_U, plus(torch.zeros_like(model.W_U[0]), model.unembed.b_U)
        for norm in self._final_norms():
            final, *_ = self._last_position(random_inputs(self.sizes, 4096))
            scale = (final.var(1, correction=0) + norm.eps).rsqrt().mean()
            b_u, w_u = b_u + norm.b @ w_u, scale * norm.w[:, None] * w_u
            w_u = w_u - w_u.mean(0)
        b_u = b_u if mlp.b_out is None else b_u + mlp.b_out @ w_u
        return Readout(mlp.W_out @ w_u[:, self._outputs], b_u[self._outputs], has_skip=True)

    def with_embeddings(self, *embeddings: Tensor) -> Network:
        return type(self)(self.model, self.prompt, tuple(w.to(self._table) for w in embeddings))

    def _final_norms(self) -> list[LayerNorm]:
        """Return the LayerNorms between the last residual sum and the unembedding."""
        last = [block.ln2 for block in self.model.layers[-1:] if block.mlp and not block.norm_first]
        return [norm for norm in (*last, self.model.ln_final) if isinstance(norm, LayerNorm)]

    def _last_position(
        self, inputs: Sequence[Tensor]
    ) -> tuple[Tensor, tuple[NeuronLayer, ...], Tensor | None]:
        """Return the last residual sum, the neurons and the attention pattern."""
        if not (blocks := self.model.layers):
            return embedding(self._rows(inputs)[:, -1], self._table), (), None
        resid, pattern = self._attend(inputs)
        if not (mlp := blocks[-1].mlp):
            return resid, (), pattern
        layer = mlp.neurons(blocks[-1].ln2(resid) if blocks[-1].norm_first else resid)
        return plus(resid + layer.post @ mlp.W_out, mlp.b_out), (layer,), pattern

    def _rows(self, inputs: Sequence[Tensor]) -> Int[Tensor, "batch pos"]:
        """Return each position's row in the table of embeddings."""
        named: dict[str | int, Tensor] = dict(zip(INPUT_NAMES, inputs, strict=False))
        places = zip(self.prompt.tokens, self._starts, strict=True)
        return torch.stack([start + named.get(token, 0 * inputs[0]) for token, start in places], 1)

    def _attend(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the last position's residual stream before the last MLP, and its attention."""
        resid, blocks, patterns = embedding(self._rows(inputs), self._table), self.model.layers, []

        def keep(pattern: Tensor, hook: HookPoint) -> None:
            patterns.append(pattern[:, :, -1])

        with self.model.hooks((f"blocks.{i}.attn.hook_pattern", keep) for i in range(len(blocks))):
            for block in blocks[:-1]:
                resid = block(resid)
            return blocks[-1].attend(resid)[:, -1], torch.stack(patterns, dim=1)


class CachedTransformer(PromptedTransformer):
    """A frozen transformer that runs its attention once for each input, as analyses repeat them."""

    def __init__(self, model: Transformer, prompt: Prompt, embeddings: tuple[Tensor, ...]) -> None:
        super().__init__(model, prompt, embeddings)
        self._is_known = np.zeros(math.prod(self.sizes), bool)
        self._known: list[Tensor] = []

    def _attend(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        cells = np.ravel_multi_index([one.numpy() for one in inputs], self.sizes)
        distinct, first = np.unique(cells, return_index=True)
        is_new = ~self._is_known[distinct]
        if is_new.any() or not self._known:
            new = [one[first[is_new]] for one in inputs]
            if self.model.variant.causal and not self.model.variant.rotary:
                found = attend_by_prefix(self.model.layers, self._table, self._rows(new))
            else:
                found = super()._attend(new)
            self._known = self._known or [
                one.new_empty(len(self._is_known), *one.shape[1:]) for one in found
            ]
            for known, one in zip(self._known, found, strict=True):
                known[distinct[is_new]] = one
            self._is_known[distinct] = True
        resid, pattern = (known[cells] for known in self._known)
        return resid, pattern


class FoldedTransformer(PromptedTransformer):
    """A one-layer transformer whose last token is fixed, so that scores and values are tables."""

    def __init__(self, model: Transformer, prompt: Prompt, embeddings: tuple[Tensor, ...]) -> None:
        super().__init__(model, prompt, embeddings)
        (self._block,) = model.layers
        x, attn = self._block.ln1(self._table), self._block.attn
        self._scores = (attn.query(x[-1]) * attn.key(x)).sum(-1) * attn.scale
        self._values = attn.value(x)

    def _attend(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        rows = self._rows(inputs).T
        pattern: Float[Tensor, "pos batch head"] = embedding(rows, self._scores).softmax(0)
        values = embedding(rows, self._values.flatten(1))
        mixed = (pattern[..., None] * torch.unflatten(values, -1, self._values.shape[1:])).sum(0)
        return self._table[-1] + self._block.attn.output(mixed), pattern.permute(1, 2, 0)[:, None]


def random_inputs(sizes: Sequence[int], count: int) -> list[Int[Tensor, "count"]]:
    """Draw inputs uniformly, the same ones every time."""
    generator = torch.Generator().manual_seed(0)
    return [torch.randint(size, (count,), generator=generator, device="cpu") for size in sizes]
