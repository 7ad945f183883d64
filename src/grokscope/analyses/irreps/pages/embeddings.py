"""Pictures of what the embeddings hold: circles, or the entries of matrices."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.pages import irreps
from grokscope.analyses.irreps.pages.notation import Notation, frequency, positions
from grokscope.analyses.irreps.results.whole import Analysis
from grokscope.analyses.irreps.spectrum import ratio, spectrum_of
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.figures.heatmap import heatmap
from grokscope.figures.plot import WIDE, category, number
from grokscope.figures.style import BLACK
from grokscope.results import percent

LARGEST_MATRIX = 6
"""The dimension up to which an irrep's matrices are drawn."""

_CIRCLES, _GALLERY = 12, 5  # at most so many frequencies, and elements
_LABELLED, _CROWDED = 4, 0.4  # points, and the least distance between them as a share of the axis
_ROUND = 0.9  # of the points' variance
_KEPT = 0.001  # of an irrep's part of the embedding


def shares(circuit: Circuit) -> "pd.Series[float]":
    """Return each irrep's share of the embedding of a, without running the network."""
    assert circuit.network.embeddings
    spectrum = spectrum_of(circuit.group)
    energy = spectrum.energy(circuit.network.embeddings[0]).sum(1)
    return pd.Series(ratio(energy, energy.sum()).numpy(), spectrum.names)


def centred(circuit: Circuit) -> np.ndarray:
    assert circuit.network.embeddings
    rows = circuit.network.embeddings[0].double().numpy()
    return np.asarray(rows - rows.mean(0))


def circles(
    circuit: Circuit, analysis: Analysis, notation: Notation, final: Circuit | None = None
) -> Iterator[Figure]:
    """Project a cyclic group's embedding onto the plane of each used frequency.

    An earlier step takes the planes of the `final` one: in planes of its own, noise looks round.
    """
    group, numbers = circuit.group, positions(circuit.group)
    if numbers is None or not circuit.network.embeddings:
        return
    rows, by_irrep = centred(circuit), shares(circuit)
    used = [item for item in irreps.used_styles(analysis).items() if item[0] != "sign"]
    for name, style in used[:_CIRCLES]:
        k = frequency(group, name)
        angles = 2 * np.pi * k * numbers / group.order
        directions = centred(final or circuit).T @ np.stack([np.cos(angles), np.sin(angles)], 1)
        x, y = (rows @ directions / np.linalg.norm(directions, axis=0).clip(1e-30)).T
        data = pd.DataFrame(
            {
                "label": notation.labels[0],
                "number": numbers,
                "angle": angles % (2 * np.pi),
                "x": x,
                "y": y,
            }
        )
        reach = 1.25 * max(np.abs(x).max(), np.abs(y).max()) or 1.0
        axis = {
            "scale": {"domain": [-reach, reach], "nice": False},
            "axis": {"values": [0], "format": "d"},
        }
        plot = charts.scatter(
            data,
            {
                "x": number("x", "Cosine direction", **axis),
                "y": number("y", "Sine direction", **axis),
                "tooltip": [category("label", "a")],
            },
            is_square=True,
        )
        labelled = _apart(data.sort_values("number")[:_LABELLED], _CROWDED * reach)
        first = {"transform": [{"filter": f"indexof({labelled}, datum.number) >= 0"}]}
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
        caption = f"Each step round the group's cycle is {k}/{group.order} of a turn."
        if (overlap := math.gcd(k, group.order)) > 1:
            caption += f" {overlap} numbers share each place."
        if not is_round(data):
            caption = "These points lie on no clean circle."
        caption += f" This frequency holds {percent(by_irrep[name])} of the embedding."
        yield Figure(f"circle-{name}", plot, caption)


def _apart(points: pd.DataFrame, distance: float) -> list[int]:
    """Return the numbers of the points that are not too near an earlier one to be labelled."""
    kept: dict[int, complex] = {}
    for place, x, y in zip(points["number"], points["x"], points["y"], strict=True):
        if all(abs(complex(x, y) - other) > distance for other in kept.values()):
            kept[int(place)] = complex(x, y)
    return [*kept]


def is_round(points: pd.DataFrame) -> bool:
    """Whether a circle, with each point at its ideal angle, explains most of their variance."""
    places = (points["x"] + 1j * points["y"]).to_numpy()
    circle = np.exp(1j * points["angle"].to_numpy())
    return bool(abs(np.mean(places / circle)) ** 2 > _ROUND * np.mean(abs(places) ** 2))


def embedded_matrices(circuit: Circuit, analysis: Analysis, notation: Notation) -> Iterator[Figure]:
    """Draw a few elements' matrices in the strongest irrep, above their embeddings.

    The entries are read linearly from the few directions of the embedding that carry them, as all
    directions together could fit anything.
    """
    group = circuit.group
    used = map(group.irrep, irreps.used_styles(analysis))
    irrep = next((one for one in used if 1 < one.dim <= LARGEST_MATRIX), None)
    if irrep is None or not circuit.network.embeddings or positions(group) is not None:
        return
    rows, d, entries = centred(circuit), irrep.dim, irrep.matrices.reshape(group.order, -1)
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
    table = pd.DataFrame(
        cells,
        _in_blocks(["exact", "read out"], "row", d),
        _in_blocks([*names.values()], "column", d),
    )
    plot = heatmap(table, "The matrix ρ(a)", "Element a", limit=1, ticks=ticks)
    plot.spec.update(width=WIDE, height=200)
    for side in "xy":
        plot.spec["encoding"][side]["axis"] |= {"labelOverlap": "greedy", "domain": False}
    partly = (
        ", as the network keeps only a part of each matrix" if along.shape[1] < irrep.rank else ""
    )
    yield Figure(
        "embedded_matrices",
        plot._replace(zoom=()),
        f"Above: the matrices of {circuit.wording.label(irrep.name)}. Below: the same, as read "
        f"from {along.shape[1]} directions that hold {percent(share)} of the embedding. They "
        f"recover {percent(fit)} of the entries' variance{partly}.",
    )


def _in_blocks(blocks: list[str], noun: str, size: int) -> list[str]:
    """Label the rows or the columns of some blocks, with a gap between each two."""
    labels = ([*(f"{name}, {noun} {i + 1}" for i in range(size)), ""] for name in blocks)
    return [label for block in labels for label in block][:-1]
