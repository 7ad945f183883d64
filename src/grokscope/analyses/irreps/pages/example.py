"""The numbers behind the worked example. example.js draws it.

A small ReLU network with one hidden layer is run in the page, on any pair. Of any other model the
page holds the outputs on a grid of pairs.
"""

import math
from typing import Any

import numpy as np
import torch

from grokscope.analyses.irreps.accounts.folded_weights import FoldedWeights
from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.pages import irreps
from grokscope.analyses.irreps.pages.embeddings import LARGEST_MATRIX
from grokscope.analyses.irreps.pages.notation import Notation, frequency, positions
from grokscope.analyses.irreps.pages.outputs import summands
from grokscope.analyses.irreps.results.whole import Analysis
from grokscope.figures.plot import pack
from grokscope.figures.style import GREY

_MOST_NUMBERS = 160_000  # about 430 kB of the page
_DIALS, _MATRICES = 12, 4


def example(circuit: Circuit, analysis: Analysis, notation: Notation) -> dict[str, Any]:
    group, n, width = circuit.group, circuit.group.order, circuit.means.neuron_count
    terms = summands(analysis)
    bases = [circuit.means.spectrum.basis(names).numpy() for _, names, _ in terms]
    order, colours = _sorted_neurons(circuit, analysis)
    model = circuit.network.mlp()
    size = n * (3 * width + 2 * n + sum(basis.shape[1] for basis in bases))
    if model and model.activation == "relu" and size <= _MOST_NUMBERS:
        lefts = rights = np.arange(n)
        source = _weights(FoldedWeights.of(model), order, bases)
    else:
        side = max(1, math.isqrt(_MOST_NUMBERS // (width + n * (len(terms) + 1))))
        draw = np.random.default_rng(0)
        lefts, rights = (np.sort(draw.permutation(n)[:side]) for _ in "ab")
        source = _outputs(circuit, lefts, rights, order, bases)
    grid, mask = np.ix_(lefts, rights), circuit.train_mask
    return source | {
        "lefts": lefts.tolist(),
        "rights": rights.tolist(),
        "labels": [list(labels) for labels in notation.labels],
        "renumbering": notation.renumbering,
        "numbers": None if (numbers := positions(group)) is None else numbers.tolist(),
        "ordering": _ordering(circuit, notation),
        "expression": notation.expression,
        "answers": pack(group.table[grid]),
        "trained": None if mask is None else pack(mask[grid].astype(int)),
        "start": _first_pair(circuit, lefts, rights),
        "neuronOrder": order.tolist(),
        "neuronColours": colours,
        "terms": [{"name": circuit.wording.label(name), "colour": c} for name, _, c in terms],
        "theory": _theory(circuit, analysis),
    }


def _ordering(circuit: Circuit, notation: Notation) -> str:
    """Return the words after "The answers run"."""
    if not notation.disguise or positions(circuit.group) is None:
        return "in the order of the menus"
    has_logs = "logs" in (notation.renumbering or {})
    return "in the order of their logarithms" if has_logs else "in their renumbered order"


def _sorted_neurons(circuit: Circuit, analysis: Analysis) -> tuple[np.ndarray, list[str]]:
    """Return the neurons in the order of their irreps, and the colour of each."""
    if not circuit.means.neuron_count:
        return np.zeros(0, int), []
    colours = {name: colour for _, names, colour in summands(analysis) for name in names}
    places = {name: place for place, name in enumerate(colours)}
    reads = circuit.neurons().inputs
    order = np.argsort([places.get(name, len(places)) for name in reads], kind="stable")
    return order, [colours.get(reads[neuron], GREY) for neuron in order]


def _weights(weights: FoldedWeights, order: np.ndarray, bases: list[np.ndarray]) -> dict[str, Any]:
    return {
        "weights": {
            "left": pack(weights.left.numpy()[:, order]),
            "right": pack(weights.right.numpy()[:, order]),
            "unembed": pack(weights.unembed.numpy()[order].T),
            "bias": weights.bias.tolist(),
            "bases": [pack(basis.T) for basis in bases],
        }
    }


def _outputs(
    circuit: Circuit,
    lefts: np.ndarray,
    rights: np.ndarray,
    order: np.ndarray,
    bases: list[np.ndarray],
) -> dict[str, Any]:
    a, b = (torch.from_numpy(one.ravel()) for one in np.meshgrid(lefts, rights, indexing="ij"))
    activations = circuit.network.run(a, b)
    logits = activations.logits.double().numpy()
    return {
        "outputs": {
            "hidden": pack(activations.hidden.double().numpy()[:, order]),
            "logits": pack(logits),
            "terms": [pack(logits @ basis @ basis.T) for basis in bases],
        }
    }


def _first_pair(circuit: Circuit, lefts: np.ndarray, rights: np.ndarray) -> list[int]:
    """Pick a pair to open with: an unseen one with no identity in it, if there is one."""
    grid, identity = np.ix_(lefts, rights), circuit.group.identity
    interest = np.random.default_rng(0).random((len(lefts), len(rights)))
    interest += (grid[0] != identity) & (grid[1] != identity) & (grid[0] != grid[1])
    if (seen := circuit.train_mask) is not None:
        interest += 2 * ~seen[grid] + ~seen.T[grid]
    return [int(place) for place in np.unravel_index(interest.argmax(), interest.shape)]


def _theory(circuit: Circuit, analysis: Analysis) -> dict[str, Any] | None:
    """Return the exact angles or matrices of the strongest irreps."""
    group, used = circuit.group, irreps.used_styles(analysis)
    if used and positions(group) is not None:
        dials = [{"frequency": frequency(group, k), "colour": s.colour} for k, s in used.items()]
        return {"dials": dials[:_DIALS]}
    small = [irrep for irrep in map(group.irrep, used) if irrep.dim <= LARGEST_MATRIX][:_MATRICES]
    matrices = [
        {"name": circuit.wording.label(one.name), "entries": pack(one.matrices)} for one in small
    ]
    return {"matrices": matrices} if matrices else None
