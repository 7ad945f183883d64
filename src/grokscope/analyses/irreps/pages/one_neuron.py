"""Pictures of one neuron: where it fires, and its two-dimensional spectrum."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float

from grokscope.analyses.causal.scoring import pair_blocks
from grokscope.analyses.irreps.accounts.folded_weights import FoldedWeights
from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.pages import irreps
from grokscope.analyses.irreps.pages.notation import Notation, positions
from grokscope.analyses.irreps.results.accounts import NeuronFacts
from grokscope.analyses.irreps.results.whole import Analysis
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.figures.heatmap import heatmap
from grokscope.figures.plot import category, number
from grokscope.figures.style import RED
from grokscope.models.parts import ACTIVATIONS

CORNER = 128
"""Of a table over all pairs, only this many rows and columns are drawn."""

_VISIBLE = 0.002  # of a neuron's variance


def typical_neuron(circuit: Circuit, analysis: Analysis) -> NeuronFacts | None:
    """Return the neuron with the most effect, among those of the strongest irrep if there are any.

    Irreps of one dimension are passed over, as their neurons show the least.
    """
    if not analysis.neurons:
        return None
    effect = circuit.neurons().effect
    used = [name for name in irreps.used_styles(analysis) if circuit.group.irrep(name).dim > 1]
    return max(analysis.neurons, key=lambda one: (one.irrep in used[:1], effect[one.neuron]))


def neuron(circuit: Circuit, facts: NeuronFacts, notation: Notation) -> Iterator[Figure]:
    """Draw one neuron's activation on all pairs, and its spectrum."""
    group, activation = circuit.group, _activation(circuit, facts.neuron)
    numbers = positions(group)
    (down, y), (across, x) = axes_of(circuit, facts, notation)
    gap = max(1, group.order // CORNER) if numbers is None else 1  # so as to reach every coset
    down, across = down[::gap][:CORNER], across[::gap][:CORNER]
    rows, columns = [notation.labels[0][i] for i in down], [notation.labels[1][i] for i in across]
    table = pd.DataFrame(activation[np.ix_(down, across)], rows, columns)
    pairs = "every pair" if len(down) == group.order else f"{len(down)} values of each input"
    caption = f"Neuron {facts.neuron} on {pairs}. It fires where the picture is red."
    yield Figure("neuron", heatmap(table, y, x), caption)

    shares = irreps.with_frequencies(_shares(circuit, activation), circuit, "a", "b")
    axes = {
        "x": irreps.irrep_axis(circuit, "b", " in b"),
        "y": irreps.irrep_axis(circuit, "a", " in a"),
    }
    if numbers is None:
        names = [irrep.name for irrep in group.irreps]
        shown = (
            names if len(names) <= 12 else [n for n in names if n in {*shares["a"], *shares["b"]}]
        )
        for axis in axes.values():
            axis |= {"scale": {"domain": shown}, "axis": {"grid": True}}
        axes["x"]["axis"]["labelAngle"] = -45
    encoding = axes | {
        "size": number("share", scale={"range": [0, 400]}, legend=None),
        "color": {"value": RED},
        "tooltip": [category("a", "In a"), category("b", "In b"), number("share", format="%")],
    }
    plot = charts.scatter(shares, encoding)
    caption = (
        "A dot's area is its share of that picture's variance. "
        "Those on the edges depend on a alone or on b alone."
    )
    yield Figure("neuron_spectrum", plot._replace(zoom=()), caption)


def axes_of(
    circuit: Circuit, facts: NeuronFacts, notation: Notation
) -> list[tuple[np.ndarray, str]]:
    """Return the order of a and of b in which a neuron's picture is plainest, with axis titles."""
    group, numbers = circuit.group, positions(circuit.group)
    if numbers is not None:
        order = ", in the renumbered order" * bool(notation.disguise)
        return [(np.argsort(numbers), name + order) for name in "ab"]
    if not (facts.left and facts.right):
        return [(np.arange(group.order), name) for name in "ab"]
    left, right = (group.subgroups[fit.subgroup] for fit in (facts.left, facts.right))
    return [
        (left.right_cosets.ravel(), "a, sorted by coset"),
        (right.left_cosets.ravel(), "b, sorted by coset"),
    ]


def product_share(spectrum: Figure, facts: NeuronFacts) -> float:
    """Return the share of a neuron's variance in products of its own irrep of a and of b."""
    data = spectrum.data
    return float(data.loc[(data["a"] == facts.irrep) & (data["b"] == facts.irrep), "share"].sum())


def _activation(circuit: Circuit, neuron: int) -> Float[np.ndarray, "a b"]:
    network, n = circuit.network, circuit.group.order
    if model := network.mlp():  # this spares the logits, which are most of the work
        weights = FoldedWeights.of(model)
        inputs = weights.left[:, neuron, None] + weights.right[:, neuron]
        return np.asarray(ACTIVATIONS[weights.activation](inputs))
    blocks = pair_blocks(np.ones((n, n), bool))
    columns = [network.neurons(a, b).post[:, neuron].clone() for a, b in blocks]
    return torch.cat(columns).reshape(n, n).double().numpy()


def _shares(circuit: Circuit, activation: Float[np.ndarray, "a b"]) -> pd.DataFrame:
    """Return the share of the variance in each pair of an irrep of a and an irrep of b."""
    names = [irrep.name for irrep in circuit.group.irreps]
    bases = [circuit.means.spectrum.basis([name]).numpy() for name in names]
    basis, starts = np.hstack(bases), np.cumsum([0, *(one.shape[1] for one in bases[:-1])])
    squares = np.square(basis.T @ (activation - activation.mean()) @ basis)
    energy = np.add.reduceat(np.add.reduceat(squares, starts, 0), starts, 1)
    shares = energy / (energy.sum() or 1)
    rows = [(names[i], names[j], shares[i, j]) for i, j in np.argwhere(shares > _VISIBLE)]
    return pd.DataFrame(rows, columns=["a", "b", "share"])
