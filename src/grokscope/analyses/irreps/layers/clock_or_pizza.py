"""Tell the two algorithms for modular addition apart, as Zhong et al. (2023, 2306.17844) do.

A clock multiplies the embeddings of a and b, and so treats them differently. A pizza averages them
first, so its logits are symmetric in them, and weaker where a and b lie opposite on the circle.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.irreps.results.layers import ClockOrPizza
from grokscope.analyses.irreps.spectrum import Spectrum, ratio
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.interop.hooked import HookedNetwork
from grokscope.models.folded import random_inputs
from grokscope.results import SOLVED

CIRCULAR = 0.995
SYMMETRIC = 0.98
PIZZA_BELOW, CLOCK_ABOVE = 0.6, 0.4
"""Distance irrelevance: the cut in the paper's phase diagram, and the top of its typical pizzas."""

_TRIPLES, _COMPONENTS = 100, 4


def clock_or_pizza(means: ActivationMeans, network: HookedNetwork | None) -> ClockOrPizza:
    embeddings, symmetricity = means.network.embeddings, None
    if network and (own := network.box.embeddings):
        embeddings = tuple(table[rows] for table, rows in zip(own, network.tokens, strict=True))
        symmetricity = gradient_symmetricity(network) if _is_shared(*embeddings) else None
    circles = circularity(embeddings[0], means.spectrum) if embeddings else None
    irrelevance = distance_irrelevance(means)
    measures = ClockOrPizza(
        gradient_symmetricity=symmetricity,
        distance_irrelevance=irrelevance,
        circularity=circles,
        call=None,
        reason=None,
    )
    if means.score.accuracy.all < SOLVED:
        return measures.model_copy(update={"reason": "it does not solve the task"})
    if symmetricity is None or circles is None:
        return measures.model_copy(update={"reason": "a and b are not seen to share an embedding"})
    if circles < CIRCULAR:
        return measures.model_copy(update={"reason": "its embedding is not made of circles"})
    call = "mixed"
    # A right logit that never varies does not depend on the distance.
    if symmetricity <= SYMMETRIC and (irrelevance is None or irrelevance > CLOCK_ABOVE):
        call = "clock"
    elif symmetricity > SYMMETRIC and irrelevance is not None and irrelevance < PIZZA_BELOW:
        call = "pizza"
    return measures.model_copy(update={"call": call})


def gradient_symmetricity(network: HookedNetwork) -> float | None:
    """Return None if the module's forward pass has no gradient."""
    box = network.box
    a, b, c = random_inputs([len(network.outputs)] * 3, _TRIPLES)
    inputs, places = network.inputs(a, b), box.embedding_places or []
    values = box.values(inputs, [place for place, _ in places])
    with torch.enable_grad():
        changes = {place: torch.zeros_like(x, requires_grad=True) for place, x in values.items()}
        logits = box.logits_after(inputs, changes).gather(1, network.outputs[c][:, None])
        if not logits.requires_grad:
            return None
        found = torch.autograd.grad(logits.sum(), [*changes.values()], materialize_grads=True)
    gradients = dict(zip(changes, found, strict=True))
    left, right = (gradients[place].flatten(1)[:, span].double() for place, span in places)
    return float(ratio((left * right).sum(1), left.norm(dim=1) * right.norm(dim=1)).mean())


def distance_irrelevance(means: ActivationMeans) -> float | None:
    """Return None if the right logit is the same on all pairs."""
    n, spectrum = means.order, means.spectrum
    right = means.right_logits.flatten().double()
    by_distance = right[spectrum.quotients.flatten().argsort()].reshape(n, n)
    if (spread := right.std(correction=0)) <= 1e-5 * right.abs().max():
        return None
    return float(by_distance.std(1, correction=0).mean() / spread)


def circularity(embedding: Float[Tensor, "n d"], spectrum: Spectrum) -> float | None:
    centred = embedding.double() - embedding.double().mean(0)
    components, sizes, _ = torch.linalg.svd(centred, full_matrices=False)
    leading = components[:, sizes > 1e-5 * sizes[0]][:, :_COMPONENTS]
    return float(spectrum.energy(leading).amax(0).mean()) if leading.shape[1] else None


def _is_shared(left: Tensor, right: Tensor) -> bool:
    """Whether the tables are equal, but for a vector that marks the position."""
    if left.shape != right.shape:
        return False
    return bool((left - right).double().var(0).sum() <= 1e-8 * left.double().var(0).sum())
