"""Our models as networks, with whatever depends on one element alone computed once for each.

These are the fast paths of the torch engine and of the analyses. They are differentiable.
"""

import copy
from typing import NamedTuple, Self, TypeAlias

import torch
from jaxtyping import Float, Int
from torch import Tensor

# Unlike indexing, `embedding` has a deterministic backward pass on a CPU.
from torch.nn.functional import embedding

from grokscope.models.hooks import HookPoint
from grokscope.models.mlp import MLP
from grokscope.models.network import Activations, Network, Readout
from grokscope.models.parts import ACTIVATIONS, plus, squared_norm
from grokscope.models.transformer import LN_EPS, Block, LayerNorm, Transformer

Model: TypeAlias = MLP | Transformer
Embeddings: TypeAlias = tuple[Tensor, Tensor]

FLOAT64_ORDER = 200
"""Larger groups are run in float32, which takes half the time. Sums are still in float64."""


class Prompt(NamedTuple):
    """How a transformer is asked for a product. It answers at the last position."""

    order: int
    tokens: tuple[str | int, ...]
    """"a", "b" and the tokens around them."""
    input_offset: int = 0
    output_offset: int = 0

    @classmethod
    def of_paper(cls, order: int) -> Self:
        return cls(order, ("a", "b", order))


def fold(model: Model, prompt: Prompt | None = None) -> Network:
    if isinstance(model, MLP):
        return FoldedMLP(model, (model.W_a, model.W_b))
    prompt = prompt or Prompt.of_paper(model.W_U.shape[1])
    elements = model.W_E[prompt.input_offset :][: prompt.order]
    is_foldable = len(model.blocks) == 1 and isinstance(prompt.tokens[-1], int)
    kind = FoldedTransformer if is_foldable else PromptedTransformer
    return kind(model, prompt, (elements, elements))


def freeze(model: Model, prompt: Prompt | None = None) -> Network:
    """As `fold`, for analysis: a copy on the CPU, without gradients."""
    order = prompt.order if prompt else model.W_U.shape[1]
    # A rebuilt model has none of the user's hooks. To the CPU first: some devices have no float64.
    weights = {name: w.cpu() for name, w in model.state_dict().items()}
    could_overflow = any(w.abs().max() > 100 for w in weights.values())
    dtype = torch.float64 if order <= FLOAT64_ORDER or could_overflow else torch.float32
    kind = MLP if isinstance(model, MLP) else Transformer
    rebuilt = kind.from_weights(weights, activation=model.activation)
    network = fold(rebuilt.to(dtype).requires_grad_(False), prompt)
    network.squared_weights = squared_norm(weights.values())
    return network


class FoldedMLP(Network):
    embeddings: Embeddings

    def __init__(self, model: MLP, embeddings: Embeddings) -> None:
        self.model, self.embeddings, self.order = model, embeddings, len(embeddings[0])
        self._left = plus(embeddings[0], model.b_in)

    def run(self, a: Int[Tensor, "pairs"], b: Int[Tensor, "pairs"]) -> Activations:
        pre = embedding(a, self._left) + embedding(b, self.embeddings[1])
        hidden = ACTIVATIONS[self.model.activation](pre)
        return Activations(plus(hidden @ self.model.W_U, self.model.b_U), hidden, pre)

    def readout(self) -> Readout:
        w_u = self.model.W_U
        return Readout(w_u, plus(w_u.new_zeros(self.order), self.model.b_U), has_skip=False)

    def mlp(self) -> MLP:
        return copy.deepcopy(self.model).double()

    def with_embeddings(self, w_a: Tensor, w_b: Tensor) -> Network:
        return FoldedMLP(self.model, (w_a.to(self._left), w_b.to(self._left)))


class PromptedTransformer(Network):
    """Any transformer. Its neurons are those of its last block, at the last position."""

    def __init__(self, model: Transformer, prompt: Prompt, embeddings: Embeddings) -> None:
        self.model, self.embeddings, self.order, self._prompt = (
            model,
            embeddings,
            prompt.order,
            prompt,
        )
        *others, last = prompt.tokens
        self.positions = (*map(str, others), "=" if isinstance(last, int) else last)
        self._outputs = slice(prompt.output_offset, prompt.output_offset + prompt.order)
        # One row for each token that can stand at each position.
        sides = dict(zip("ab", embeddings, strict=True))
        choices = [sides[t] if isinstance(t, str) else model.W_E[t : t + 1] for t in prompt.tokens]
        rows = zip(choices, model.positions(len(choices)), strict=True)
        self._table = torch.cat([tokens + position for tokens, position in rows])
        self._starts = [sum(map(len, choices[:i])) for i in range(len(choices))]

    def run(self, a: Int[Tensor, "pairs"], b: Int[Tensor, "pairs"]) -> Activations:
        final, hidden, pre, pattern = self._last_position(a, b)
        logits = self.model.unembed(self.model.ln_final(final))
        return Activations(logits[:, self._outputs], hidden, pre, pattern)

    def readout(self) -> Readout | None:
        """A final LayerNorm is frozen at its mean scale. The difference counts as skip."""
        model, blocks = self.model, self.model.layers
        if not blocks or not (mlp := blocks[-1].mlp):
            return None
        w_u, b_u = model.W_U, plus(torch.zeros_like(model.W_U[0]), model.unembed.b_U)
        if isinstance(norm := model.ln_final, LayerNorm):
            generator = torch.Generator().manual_seed(0)
            a, b = torch.randint(self.order, (2, 4096), generator=generator, device="cpu")
            scale = (self._last_position(a, b)[0].var(1, correction=0) + LN_EPS).rsqrt().mean()
            b_u, w_u = b_u + norm.b @ w_u, scale * norm.w[:, None] * w_u
            w_u = w_u - w_u.mean(0)
        b_u = b_u if mlp.b_out is None else b_u + mlp.b_out @ w_u
        return Readout(mlp.W_out @ w_u[:, self._outputs], b_u[self._outputs], has_skip=True)

    def with_embeddings(self, w_a: Tensor, w_b: Tensor) -> Network:
        return type(self)(self.model, self._prompt, (w_a.to(self._table), w_b.to(self._table)))

    def _rows(self, a: Tensor, b: Tensor) -> Int[Tensor, "pairs pos"]:
        elements: dict[str | int, Tensor] = {"a": a, "b": b}
        places = zip(self._prompt.tokens, self._starts, strict=True)
        return torch.stack([start + elements.get(token, 0 * a) for token, start in places], dim=1)

    def _last_position(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        """The final residual stream, then `hidden`, `pre` and `pattern`."""
        resid, patterns = embedding(self._rows(a, b), self._table), []

        def keep(pattern: Tensor, hook: HookPoint) -> None:
            patterns.append(pattern[:, :, -1])

        if not (blocks := self.model.layers):
            return resid[:, -1], resid[:, -1, :0], resid[:, -1, :0], None
        with self.model.hooks((f"blocks.{i}.attn.hook_pattern", keep) for i in range(len(blocks))):
            for block in blocks[:-1]:
                resid = block(resid)
            resid = resid + blocks[-1].attn(blocks[-1].ln1(resid))
        return *_through_neurons(blocks[-1], resid[:, -1]), torch.stack(patterns, dim=1)


class FoldedTransformer(PromptedTransformer):
    """One layer, whose query is constant, so that scores and values are tables."""

    def __init__(self, model: Transformer, prompt: Prompt, embeddings: Embeddings) -> None:
        super().__init__(model, prompt, embeddings)
        (self._block,) = model.layers
        x, attn = self._block.ln1(self._table), self._block.attn
        self._scores = (attn.query(x[-1]) * attn.key(x)).sum(-1) * attn.scale
        self._values = attn.value(x)

    def _last_position(self, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        rows = self._rows(a, b).T
        pattern: Float[Tensor, "pos pairs head"] = embedding(rows, self._scores).softmax(0)
        values = torch.unflatten(
            embedding(rows, self._values.flatten(1)), -1, self._values.shape[1:]
        )
        resid = self._table[-1] + self._block.attn.output((pattern[..., None] * values).sum(0))
        return *_through_neurons(self._block, resid), pattern.permute(1, 2, 0)[:, None]


def _through_neurons(block: Block, resid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    if not (mlp := block.mlp):
        return resid, resid[:, :0], resid[:, :0]
    pre = plus(block.ln2(resid) @ mlp.W_in, mlp.b_in)
    hidden = mlp.activate(pre)
    return plus(resid + hidden @ mlp.W_out, mlp.b_out), hidden, pre
