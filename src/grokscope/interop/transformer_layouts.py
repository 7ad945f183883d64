"""A transformer's weights as a network for a table: its tokens, and where it answers."""

from collections.abc import Callable, Iterator
from functools import partial

from torch import Tensor, nn

from grokscope.interop import prompts
from grokscope.interop.black_box import BlackBox
from grokscope.interop.calls import Call
from grokscope.interop.forward_passes import DECISIVE, ForwardPasses, forward_passes, rebuild
from grokscope.interop.layout import Choices, Layout
from grokscope.interop.prompts import Room, Shape, Tokens
from grokscope.interop.state_dicts import StateDict
from grokscope.models.folded import Prompt, freeze
from grokscope.models.network import Network
from grokscope.models.transformer import Transformer
from grokscope.spec import Options

_POOLS: dict[str, Callable[[Tensor], Tensor]] = {
    "mean": lambda x: x.mean(1),
    "sum": lambda x: x.sum(1),
    "first": lambda x: x[:, 0],
    "max": lambda x: x.amax(1),
    "mean_before_norm": lambda x: x.mean(1),
}


def transformer_layouts(
    weights: StateDict, hints: Options, settings: Options, shape: Shape | None, inputs: int
) -> Iterator[Layout]:
    if not (passes := forward_passes(weights, hints, settings, has_one_answer=True)):
        return
    room, n_ctx = Room((passes.tokens,) * inputs, passes.logits), passes.n_ctx
    tokens = prompts.tokenisations(prompts.templates(hints, inputs, n_ctx), room, hints, shape)
    fitting = [one for one in tokens if len(one.words) <= (n_ctx or len(one.words))]
    yield Layout(
        weights,
        passes.options | {"tokens": fitting},
        _build,
        partial(_describe, passes),
        decisive=DECISIVE,
        recorded=passes.recorded,
        expected=passes.expected,
        is_guess=True,
        is_unfamiliar=passes.is_unfamiliar,
    )


def _build(weights: StateDict, chosen: Choices) -> Network:
    tokens: Tokens = chosen["tokens"]
    model = rebuild(weights, chosen)
    if chosen["pooling"] != "last":
        return BlackBox(_Pooled(model, chosen["pooling"]).requires_grad_(False), Call(tokens))
    prompt = Prompt(*tokens.shape, tokens.words, tokens.offsets[0], tokens.output_offset)
    network = freeze(model, prompt)
    if len(set(tokens.offsets)) == 1:
        return network
    spans = zip(tokens.offsets, tokens.shape.sizes, strict=True)
    return network.with_embeddings(*(model.W_E.detach()[start:][:size] for start, size in spans))


class _Pooled(nn.Module):
    """A transformer that reduces its positions to one before it unembeds. It takes over `model`."""

    def __init__(self, model: Transformer, pooling: str) -> None:
        super().__init__()
        self.model, self._pool = model, _POOLS[pooling]
        moved = ["ln_final"] * (pooling == "mean_before_norm") + ["unembed"]
        self.head = nn.Sequential(*(model.get_submodule(name) for name in moved))
        for name in moved:
            setattr(model, name, nn.Identity())

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.head(self._pool(self.model(tokens)))
        return logits


def _describe(passes: ForwardPasses, chosen: Choices) -> list[str]:
    pooling = chosen["pooling"].replace("_before_norm", ", before the last norm,")
    is_one = pooling in ("first", "last")
    where = f"at the {pooling} position" if is_one else f"from the {pooling} over the positions"
    return [f"Its input is taken to be {chosen['tokens']}, {where}.", *passes.describe(chosen)]
