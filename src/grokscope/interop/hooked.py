"""The module behind a network, with the group's elements as its inputs."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn

from grokscope.interop.black_box import BlackBox, as_network
from grokscope.interop.calls import Call
from grokscope.interop.mlp_layouts import UnevenMLP
from grokscope.interop.prompts import Shape, Tokens
from grokscope.interop.stand_in import StandIn
from grokscope.models.folded import FoldedMLP, PromptedTransformer
from grokscope.models.network import Network
from grokscope.models.renumbered import Renumbered


class HookedNetwork(NamedTuple):
    box: BlackBox
    tokens: Sequence[Tensor]
    """For each input, the box's index of every element."""
    outputs: Tensor
    """The box's logit of every element."""

    def inputs(self, a: Tensor, b: Tensor) -> list[Tensor]:
        return [self.tokens[0][a], self.tokens[1][b]]


def hooked(network: Network) -> HookedNetwork | None:
    """Return None for a function or an array of logits, which take no hooks."""
    if isinstance(network, Renumbered):
        if not (inner := hooked(network.inner)):
            return None
        return HookedNetwork(
            inner.box, inner.inputs(*network.tokens), inner.outputs[network.outputs]
        )
    if (box := _box(network)) is None or not box.places:
        return None
    tokens = [torch.arange(size, device="cpu") for size in box.sizes]
    return HookedNetwork(box, tokens, torch.arange(box.classes, device="cpu"))


def _box(network: Network) -> BlackBox | None:
    if isinstance(network, BlackBox):
        return network if isinstance(network.model, nn.Module) else None
    if isinstance(network, StandIn):
        return network.module
    if isinstance(network, UnevenMLP):
        return _box(network.padded)
    if isinstance(network, FoldedMLP):
        return as_network(network.model, network.sizes, network.classes)
    if not isinstance(network, PromptedTransformer):
        return None
    prompt, w_e = network.prompt, network.model.W_E
    starts = [prompt.input_offset] * len(network.sizes)
    first, *others = network.embeddings
    if others and not torch.equal(first[0], others[0][0]):  # each input has tokens of its own
        starts = [*accumulate(network.sizes[:-1], initial=prompt.input_offset)]
    if starts[-1] + network.sizes[-1] > len(w_e):
        return None
    shape = Shape(network.sizes, network.classes)
    tokens = Tokens(shape, prompt.tokens, tuple(starts), prompt.output_offset)
    return BlackBox(network.model, Call(tokens))
