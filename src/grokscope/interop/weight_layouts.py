"""The ways to rebuild a network from a state dict. Each uses every tensor that could be learned."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from grokscope.errors import GrokscopeError
from grokscope.interop.buffers import usable_subsets
from grokscope.interop.layout import Choices, Layout
from grokscope.interop.mlp_layouts import mlp_layouts
from grokscope.interop.prompts import Shape
from grokscope.interop.state_dicts import StateDict, one_network
from grokscope.interop.transformer_layouts import transformer_layouts
from grokscope.models.network import Network
from grokscope.models.parts import squared_norm
from grokscope.spec import Options

IGNORED = "These tensors do not look learned, and are ignored:"
_FAMILIES = (transformer_layouts, mlp_layouts)


def weight_layouts(
    tensors: StateDict,
    hints: Options,
    settings: Options,
    shape: Shape | None,
    counts: Sequence[int],
) -> list[Layout]:
    """List the layouts for these numbers of inputs, the likeliest first."""
    subsets = [subset for subset in usable_subsets(tensors) if subset]
    layouts = []
    for count in counts:
        by_subset = [
            [
                _over_all_tensors(layout, tensors, subset, hints)
                for family in _FAMILIES
                for layout in family(one_network(subset, hints), hints, settings, shape, count)
            ]
            for subset in subsets
        ]
        layouts += [one for row in itertools.zip_longest(*by_subset) for one in row if one]
    return layouts


def _over_all_tensors(
    layout: Layout, tensors: StateDict, used: StateDict, hints: Options
) -> Layout:
    """Make a layout take a whole checkpoint, and say which of its tensors it ignores."""

    def build(source: StateDict, chosen: Choices) -> Network:
        if wrong := [n for n, w in used.items() if n not in source or source[n].shape != w.shape]:
            raise GrokscopeError(f"It has another layout than the final model, in {wrong[0]}.")
        weights = one_network({name: source[name] for name in used}, hints)
        network = layout.build(weights, chosen)
        network.squared_weights = squared_norm(weights.values())
        return network

    def describe(chosen: Choices) -> list[str]:
        notes = layout.describe(chosen)
        if ignored := [name for name in tensors if name not in used]:
            notes.append(f"{IGNORED} {', '.join(ignored)}.")
        return notes

    is_chughtais = "x_embed" in tensors and "embed.W_E" in tensors  # their code has only ReLU
    expected = {*layout.expected, *["activation"] * is_chughtais}
    return replace(layout, source=tensors, build=build, describe=describe, expected=expected)
