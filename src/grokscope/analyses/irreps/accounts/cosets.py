"""Neurons whose inputs are constant on cosets (Stander et al., 2024)."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from grokscope.analyses.causal.ablation import keep, remove
from grokscope.analyses.irreps.accounts.folded_weights import FoldedWeights
from grokscope.analyses.irreps.results.accounts import CosetCircuit, CosetFamily, CosetFit, Cosets
from grokscope.analyses.irreps.whole.ablate import score_ablations
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.analyses.irreps.whole.neurons import Neurons
from grokscope.groups import Group, Subgroup

CONSTANT = 0.01
"""The share of its variance that a function of cosets may have within them."""

_ABLATED = 6  # families, the largest first


class Sides(NamedTuple):
    """By neuron, the fit of its left and of its right input."""

    left: list[CosetFit | None]
    right: list[CosetFit | None]


def describe(subgroup: Subgroup) -> str:
    return subgroup.name or f"order {subgroup.order}"


def partition(subgroup: Subgroup, side: int) -> Int[np.ndarray, "index order"]:
    """Return the cosets Ha for the left input (side 0), or bK for the right one."""
    return subgroup.left_cosets if side else subgroup.right_cosets


def fit_sides(means: ActivationMeans, neurons: Neurons) -> Sides:
    is_live = np.array(neurons.inputs) != "dead"
    return Sides(
        *(_fit(means.spectrum.group, means.inputs[side], side, is_live) for side in (0, 1))
    )


def _fit(
    group: Group, centred: Float[Tensor, "n neurons"], side: int, is_live: np.ndarray
) -> list[CosetFit | None]:
    """Find for each neuron the largest subgroup on whose cosets this input is constant."""
    values, n = centred.numpy(), group.order
    totals = np.square(values).sum(0)
    found: list[CosetFit | None] = [None] * len(totals)
    is_open = is_live & (totals > 1e-12 * totals.max())
    values, unsettled = values[:, is_open], np.flatnonzero(is_open)
    by_order = defaultdict(list)
    for index, subgroup in enumerate(group.subgroups):
        by_order[subgroup.order].append((index, subgroup))
    for order in sorted(by_order.keys() - {1, n}, reverse=True):
        sums = (values[partition(subgroup, side)].sum(1) for _, subgroup in by_order[order])
        within = 1 - np.array([np.square(one).sum(0) for one in sums]) / order / totals[unsettled]
        fits = within.min(0) < CONSTANT
        for neuron, shares in zip(unsettled[fits], within.T[fits], strict=True):
            (index, subgroup), share = by_order[order][shares.argmin()], max(shares.min(), 0)
            found[neuron] = CosetFit(
                subgroup=index,
                name=describe(subgroup),
                unexplained=share,
                concentration=share * (n - 1) / (order - 1),  # its variances divide by size - 1
            )
        values, unsettled = values[:, ~fits], unsettled[~fits]
    return found


def summarise(means: ActivationMeans, neurons: Neurons, sides: Sides, *, ablate: bool) -> Cosets:
    families = sorted(_families(means.spectrum.group, sides), key=lambda one: -one.neurons)
    members = [
        [n for circuit in one.circuits for n in circuit.neurons] for one in families[:_ABLATED]
    ]
    ablations = [edit(neurons=own) for own in members for edit in (remove, keep)]
    scores = [one.accuracy.all for one in score_ablations(means, ablations)] if ablate else []
    for i, (without, alone) in enumerate(zip(scores[::2], scores[1::2], strict=True)):
        families[i] = families[i].model_copy(
            update={"accuracy_without": without, "accuracy_alone": alone}
        )
    return Cosets(
        live_neurons=sum(name != "dead" for name in neurons.inputs),
        coset_neurons=sum(all(pair) for pair in zip(*sides, strict=True)),
        families=families,
    )


def _families(group: Group, sides: Sides) -> Iterator[CosetFamily]:
    circuits = defaultdict(list)
    for neuron, (left, right) in enumerate(zip(*sides, strict=True)):
        if left and right:
            circuits[left.subgroup, right.subgroup].append(neuron)
    first = 0
    for conjugates in group.subgroup_classes:
        indices, first = range(first, first + len(conjugates)), first + len(conjugates)
        own = [
            CosetCircuit(left=left, right=right, neurons=members)
            for (left, right), members in sorted(circuits.items())
            if left in indices and right in indices
        ]
        if own:
            yield CosetFamily(
                name=describe(conjugates[0]),
                order=conjugates[0].order,
                conjugates=len(conjugates),
                neurons=sum(len(circuit.neurons) for circuit in own),
                circuits=own,
                accuracy_without=None,
                accuracy_alone=None,
            )


def idealise(layer: FoldedWeights, group: Group, sides: Sides) -> tuple[FoldedWeights, int]:
    """Return the coset neurons, averaged over their cosets, and their number of parameters.

    Given Ha and bK, all that is known of ab is its double coset, so that is all a neuron may write.
    """
    fitted = {i: (h, k) for i, (h, k) in enumerate(zip(*sides, strict=True)) if h and k}
    own, subgroups, count = list(fitted), group.subgroups, 0
    left, right, unembed = layer.left[:, own], layer.right[:, own], layer.unembed[own]
    for i, fits in enumerate(fitted.values()):
        for side, (inputs, fit) in enumerate(zip((left.T, right.T), fits, strict=True)):
            cosets = torch.from_numpy(partition(subgroups[fit.subgroup], side).copy())
            for values in inputs, unembed:
                values[i, cosets] = values[i, cosets].mean(1, keepdim=True)
            count += len(cosets)
        count += len(np.unique(unembed[i].numpy().round(9)))
    return layer._replace(left=left, right=right, unembed=unembed, bias=0 * layer.bias), count
