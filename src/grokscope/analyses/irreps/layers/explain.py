"""The fields, notes and sentences that this folder adds to an analysis."""

from collections.abc import Iterator, Sequence
from typing import Any

from grokscope.analyses.irreps.layers.clock_or_pizza import clock_or_pizza
from grokscope.analyses.irreps.layers.shares import activation_count, measure_layers
from grokscope.analyses.irreps.results.layers import ClockOrPizza, Layers
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.interop.hooked import HookedNetwork, hooked
from grokscope.models.mlp import MLP
from grokscope.models.transformer import Transformer
from grokscope.results import percent

_QUICK = 2**29  # activations over all pairs
_MOST_MEANS = 2**25  # activations over the elements, of which three means are kept
_LEAST_CYCLE = 5  # a smaller cyclic group has only one circle
_CALLS = {
    "clock": "it is a clock, which adds the angles of a and b",
    "pizza": "it is a pizza, which first averages the embeddings of a and b",
    "mixed": "it is neither a plain clock nor a plain pizza",
}


def look_inside(
    means: ActivationMeans, used: Sequence[str], *, deep: bool
) -> tuple[dict[str, Any], list[str]]:
    """Return the fields `layers` and `clock_or_pizza`, and notes on what is missing from them."""
    n, network = means.order, hooked(means.network)
    fields: dict[str, Any] = {}
    notes = []
    if n >= _LEAST_CYCLE and means.spectrum.group.element_orders.max() == n:
        fields["clock_or_pizza"] = clock_or_pizza(means, network)
    if network and n > 1 and not _is_one_of_our_layers(network):
        size = n * activation_count(network)
        if size > _MOST_MEANS:
            notes.append("The module has too many activations to look at each of its layers.")
        elif n * size > _QUICK and not deep:
            notes.append("Looking at each layer takes a while. Ask for it with --deep.")
        else:
            fields["layers"] = measure_layers(means.network, network, means.spectrum, used)
    return fields, notes


def layer_findings(
    layers: Layers | None, measures: ClockOrPizza | None, used: str
) -> Iterator[str]:
    """`used` names the used irreps, as in "frequencies 3 and 17"."""
    if layers and layers.first_answer is not None and layers.answer_layer is not None:
        first, layer = layers.layers[layers.first_answer], layers.layers[layers.answer_layer]
        earlier = "" if first is layer else f" A part of it matters already in {first.label}."
        others = ""
        if layer.without_others is not None:
            others = f", and removing all other irreps leaves {percent(layer.without_others)}"
        yield (
            f"The answer appears in {layer.label}, as {percent(layer.answer)} of its variance. "
            f"Removing the answer's part in {used} there cuts the accuracy on {layers.sample:,} "
            f"pairs to {percent(layer.without_used or 0)}{others}.{earlier}"
        )
    if measures and measures.call:
        irrelevance = measures.distance_irrelevance
        distance = "undefined" if irrelevance is None else f"{irrelevance:.2f}"
        yield (
            f"By Zhong et al.'s tests {_CALLS[measures.call]}: gradient symmetricity "
            f"{measures.gradient_symmetricity:.3f}, distance irrelevance {distance}, circularity "
            f"{measures.circularity:.3f}."
        )


def _is_one_of_our_layers(network: HookedNetwork) -> bool:
    """Whether it is our own model with one layer, which the other analyses cover in full."""
    model = network.box.model
    if isinstance(model, MLP):
        return model.W_mid is None
    return isinstance(model, Transformer) and len(model.blocks) <= 1
