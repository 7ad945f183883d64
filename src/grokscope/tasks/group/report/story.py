"""The pictures that explain a group network's algorithm: circles, a neuron, scores, ablations."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float

from grokscope.models.parts import ACTIVATIONS
from grokscope.report import charts
from grokscope.report.figure import Figure
from grokscope.report.heatmap import heatmap
from grokscope.report.plot import WIDE, Plot, category, inline, number
from grokscope.report.style import BLACK, BLUE, GREY, RED, SOFT, Style
from grokscope.results import percent
from grokscope.tasks.group.accounts.folded_weights import FoldedWeights
from grokscope.tasks.group.accounts.result import NeuronFacts
from grokscope.tasks.group.analysis.result import Analysis
from grokscope.tasks.group.analysis.scoring import pair_blocks
from grokscope.tasks.group.circuit import Circuit
from grokscope.tasks.group.report import irreps
from grokscope.tasks.group.report.notation import Notation, frequency, positions

CORNER = 128
"""Of a table over all pairs, only this many rows and columns are drawn."""

LARGEST_MATRIX = 6
"""The dimension up to which an irrep's matrices are drawn."""

OTHER_USED = "weaker ones"
_SINGLED_OUT = 6  # used irreps that get a colour of their own in a sum
_CIRCLES, _GALLERY = 12, 5
_NEAR = 12  # answers on each side of the right one, in a cyclic group's scores
_NUMBERED = 4  # points on a circle
_KEPT = 0.001  # of an irrep's part of the embedding
_VISIBLE = 0.002  # of a neuron's variance


def summands(analysis: Analysis) -> list[tuple[str, list[str], str]]:
    """Return the terms of the logits: for each, its name, its irreps and its colour."""
    used = irreps.used_styles(analysis)
    terms = [(name, [name], style.colour) for name, style in used.items()]
    if len(terms) <= _SINGLED_OUT:
        return terms
    return [*terms[:_SINGLED_OUT], (OTHER_USED, list(used)[_SINGLED_OUT:], SOFT)]


def circles(circuit: Circuit, analysis: Analysis, notation: Notation) -> Iterator[Figure]:
    """Project a cyclic group's embedding onto the plane of each used frequency."""
    group, numbers = circuit.group, positions(circuit.group)
    if numbers is None or "W_a" not in circuit._means.weights:
        return
    rows = circuit._means.weights["W_a"].numpy()
    rows = rows - rows.mean(0)
    used = [item for item in irreps.used_styles(analysis).items() if item[0] != "sign"]
    for name, style in used[:_CIRCLES]:
        k = frequency(group, name)
        angles = 2 * np.pi * k * numbers / group.order
        directions = rows.T @ np.stack([np.cos(angles), np.sin(angles)], 1)
        x, y = (rows @ directions / np.linalg.norm(directions, axis=0).clip(1e-30)).T
        data = pd.DataFrame({"label": notation.labels[0], "number": numbers, "x": x, "y": y})
        reach = 1.25 * max(np.abs(x).max(), np.abs(y).max())
        axis = {"scale": {"domain": [-reach, reach], "nice": False}, "axis": {"values": [0]}}
        plot = charts.scatter(
            data,
            {
                "x": number("x", "Cosine direction", **axis),
                "y": number("y", "Sine direction", **axis),
                "tooltip": [category("label", "a")],
            },
            is_square=True,
        )
        first = {"transform": [{"filter": f"datum.number < {_NUMBERED}"}]}
        inward = {
            "dx": {"expr": f"-{18 / reach} * datum.x"},
            "dy": {"expr": f"{18 / reach} * datum.y"},
        }
        plot.spec["title"] = f"Frequency {k}"
        plot.spec["layer"] = [
            {"mark": plot.spec.pop("mark") | {"color": style.colour, "size": 14}},
            first | {"mark": {"type": "point", "color": BLACK, "size": 36}},
            first | {"mark": {"type": "text", **inward}, "encoding": {"text": category("label")}},
        ]
        share = circuit._means.fve["W_a"][name]
        caption = f"Adding 1 turns by {k}/{group.order}."
        yield Figure(
            f"circle-{name}", plot, f"{caption} It holds {percent(share)} of the embedding."
        )


def embedded_matrices(circuit: Circuit, analysis: Analysis, notation: Notation) -> Iterator[Figure]:
    """Draw a few elements' matrices in the strongest irrep, above their embeddings.

    The entries are read linearly from the few directions of the embedding that carry them, as all
    directions together could fit anything.
    """
    group, weights = circuit.group, circuit._means.weights
    used = map(group.irrep, irreps.used_styles(analysis))
    irrep = next((one for one in used if 1 < one.dim <= LARGEST_MATRIX), None)
    if irrep is None or "W_a" not in weights or positions(group) is not None:
        return
    rows, d = weights["W_a"].numpy(), irrep.dim
    rows, entries = rows - rows.mean(0), irrep.matrices.reshape(group.order, -1)
    u, sizes, _ = np.linalg.svd(rows.T @ entries, full_matrices=False)
    along = rows @ u[:, np.square(sizes) > _KEPT * np.square(sizes).sum()]
    seen = along @ np.linalg.lstsq(along, entries)[0]
    share, fit = (
        float(np.square(x).sum() / np.square(y).sum()) for x, y in ((along, rows), (seen, entries))
    )
    # Networks often keep only some columns. In this basis those come first.
    basis = np.linalg.svd(seen.reshape(-1, d), full_matrices=False)[2]
    exact, read = (basis @ one.reshape(-1, d, d) @ basis.T for one in (entries, seen))
    others = np.random.default_rng(0).permutation(np.delete(range(group.order), group.identity))
    elements = [group.identity, *others[: _GALLERY - 1]]
    cells = np.full((2 * d + 1, len(elements) * (d + 1) - 1), np.nan)
    for place, element in enumerate(elements):
        columns = slice(place * (d + 1), place * (d + 1) + d)
        cells[:d, columns] = exact[element]
        cells[d + 1 :, columns] = read[element]
    middle = (d - 1) / 2
    names = {place * (d + 1) + middle: notation.labels[0][g] for place, g in enumerate(elements)}
    ticks = {middle: "exact", d + 1 + middle: "read out"}, names
    plot = heatmap(cells, "The matrix ρ(a)", "Element a", limit=1, ticks=ticks)
    plot.spec.update(width=WIDE, height=200)
    for side in "xy":
        plot.spec["encoding"][side]["axis"] |= {"labelOverlap": "greedy", "domain": False}
    partly = (
        ", as the network keeps only a part of each matrix" if along.shape[1] < irrep.rank else ""
    )
    yield Figure(
        "embedded_matrices",
        plot._replace(zoom=()),
        f"Above: the matrices of {circuit._wording.label(irrep.name)}. Below: the same, as read "
        f"from {along.shape[1]} directions that hold {percent(share)} of the embedding. They "
        f"recover {percent(fit)} of the entries' variance{partly}.",
    )


def typical_neuron(circuit: Circuit, analysis: Analysis) -> NeuronFacts | None:
    """Return the neuron with the most effect, among those of the strongest irrep if there are any.

    Irreps of one dimension are passed over, as their neurons show the least.
    """
    if not analysis.neurons:
        return None
    effect = circuit.neurons().effect
    used = [name for name in irreps.used_styles(analysis) if circuit.group.irrep(name).dim > 1]
    return max(analysis.neurons, key=lambda one: (one.irrep in used[:1], effect[one.neuron]))


def neuron(circuit: Circuit, facts: NeuronFacts) -> Iterator[Figure]:
    """Draw one neuron's activation on all pairs, and its spectrum."""
    group, activation = circuit.group, _activation(circuit, facts.neuron)
    numbers = positions(group)
    down = across = np.arange(group.order) if numbers is None else np.argsort(numbers)
    y, x = "a", "b"
    if facts.left and facts.right and numbers is None:
        down = group.subgroups[facts.left.subgroup].right_cosets.ravel()
        across = group.subgroups[facts.right.subgroup].left_cosets.ravel()
        y, x = "a, sorted by coset", "b, sorted by coset"
    gap = max(1, group.order // CORNER) if numbers is None else 1  # so as to reach every coset
    down, across = down[::gap][:CORNER], across[::gap][:CORNER]
    table = pd.DataFrame(activation[np.ix_(down, across)], down, across)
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
        axes["x"]["axis"]["labelAngle"] = -35
    encoding = axes | {
        "size": number("share", scale={"range": [0, 400]}, legend=None),
        "color": {"value": RED},
        "tooltip": [category("a"), category("b"), number("share", format="%")],
    }
    plot = charts.scatter(shares, encoding)
    caption = "Its 2-D spectrum: a dot's area is the share of that picture's variance."
    yield Figure("neuron_spectrum", plot._replace(zoom=()), caption)


def _activation(circuit: Circuit, neuron: int) -> Float[np.ndarray, "a b"]:
    network, n = circuit._network, circuit.group.order
    if model := network.mlp():  # this spares the logits, which are most of the work
        weights = FoldedWeights.of(model)
        inputs = weights.left[:, neuron, None] + weights.right[:, neuron]
        return np.asarray(ACTIVATIONS[weights.activation](inputs))
    blocks = pair_blocks(np.ones((n, n), bool))
    columns = [network.run(a, b).hidden[:, neuron].clone() for a, b in blocks]
    return torch.cat(columns).reshape(n, n).double().numpy()


def _shares(circuit: Circuit, activation: Float[np.ndarray, "a b"]) -> pd.DataFrame:
    """Return the share of the variance in each pair of an irrep of a and an irrep of b."""
    names = [irrep.name for irrep in circuit.group.irreps]
    bases = [circuit._means.spectrum.basis([name]).numpy() for name in names]
    basis, starts = np.hstack(bases), np.cumsum([0, *(one.shape[1] for one in bases[:-1])])
    squares = np.square(basis.T @ (activation - activation.mean()) @ basis)
    energy = np.add.reduceat(np.add.reduceat(squares, starts, 0), starts, 1)
    shares = energy / (energy.sum() or 1)
    rows = [(names[i], names[j], shares[i, j]) for i, j in np.argwhere(shares > _VISIBLE)]
    return pd.DataFrame(rows, columns=["a", "b", "share"])


def scores(circuit: Circuit, analysis: Analysis) -> Figure:
    """Draw the mean logit by how far an answer is from the right one, as a sum over the irreps."""
    group, means, numbers = circuit.group, circuit._means, positions(circuit.group)
    n, spectrum = group.order, means.spectrum
    errors = group.table[:, group.inverses]  # by ab and c
    mean = np.bincount(errors.ravel(), means.logit_means.numpy().ravel()) / n
    if numbers is None:
        members = [list(one) for one in group.conjugacy_classes]  # the identity's comes first
        places = np.array(["right answer", *(group.labels[one[0]] for one in members[1:])])
        axis = {"labelAngle": -25, "labelOverlap": len(members) > 12}
        x = category(
            "error", "The error abc⁻¹ of an answer c, by conjugacy class", sort=None, axis=axis
        )
    else:
        offsets = (n // 2 - numbers) % n - n // 2
        members = [[g] for g in np.argsort(offsets) if abs(offsets[g]) <= _NEAR]
        places = offsets[np.ravel(members)]
        axis = {"labelAngle": 0, "labelOverlap": "parity"}
        x = category("error", "An answer c less the right answer", sort=None, axis=axis)
    terms = (spectrum.character_weights(means.logit_means)[:, None] * spectrum.characters).numpy()
    series = {name: spectrum.mask(names).numpy() @ terms for name, names, _ in summands(analysis)}
    rows = [
        (place, name, values[one].mean())
        for name, values in (series | {"network": mean}).items()
        for place, one in zip(places.tolist(), members, strict=True)
    ]
    data = pd.DataFrame(rows, columns=["error", "series", "value"])
    looks = {name: Style(colour) for name, _, colour in summands(analysis)}
    colours = charts.styled(data, "series", looks)
    irreps.name_frequencies(colours, circuit)
    bar = {"type": "bar", "width": {"band": 0.7}}
    dot = {"type": "point", "filled": True, "opacity": 1, "color": BLACK, "stroke": "#ffffff"}
    right, wrong = mean[group.identity], np.delete(mean, group.identity).max()
    margin = f"The right answer scores {right:.3g}, and no other more than {wrong:.3g}."
    spec = {
        "description": "Stacked bar chart of each irrep's part of the mean logit, by an answer's "
        f"error. {margin}",
        "data": inline(data),
        "width": WIDE,
        "height": 220,
        "encoding": {
            "x": x,
            "y": number("value", "Mean score (logit)", axis={"tickCount": 5}),
            "tooltip": [category("error"), category("series"), number("value")],
        },
        "layer": [
            {
                "transform": [{"filter": "datum.series != 'network'"}],
                "mark": bar,
                "encoding": colours,
            },
            {
                "transform": [{"filter": "datum.series == 'network'"}],
                "mark": dot,
            },
        ],
    }
    caption = "Bars stack the formula's terms. Dots are the network's own scores, averaged over "
    return Figure("scores", Plot(spec, data, ()), f"{caption}all pairs. {margin}")


def ablation(analysis: Analysis, noun: str) -> Figure:
    """Draw the accuracy with only the tested irreps, and without them."""
    usage = analysis.usage
    bars = {
        "The network as trained": (analysis.accuracy.all, SOFT),
        f"With only these {noun}": (usage.kept.accuracy.all, BLUE),
        f"Without these {noun}": (usage.removed.accuracy.all, RED),
        "Guessing": (analysis.chance.accuracy, GREY),
    }
    plot = charts.share_bars(bars, "Accuracy on all pairs")
    return Figure("ablation", plot, "The network is edited, and not trained again.")
