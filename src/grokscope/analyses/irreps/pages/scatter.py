"""Scatter plots of a network's neurons and embeddings."""

from grokscope.analyses.irreps.whole.embeddings import EmbeddingMap
from grokscope.analyses.irreps.whole.neurons import Neurons
from grokscope.figures import charts
from grokscope.figures.plot import Plot, category, number
from grokscope.figures.style import GREY, Style, Styles, scale, styles


def neuron_purity(neurons: Neurons, key: Styles, side: str) -> Plot:
    """Draw how much of each neuron's `input` or `output` lies in a single irrep."""
    data, other = neurons.table().reset_index().query("input != 'dead'"), "mixed or other"
    data["irrep"] = data[side].where(data[side].isin(list(key)), other)
    encoding = {
        "x": number(
            "effect",
            "Relative effect on the logits",
            scale={"type": "log", "nice": False, "padding": 8},
            axis={"format": "~g", "tickCount": 4},
        ),
        "y": charts.value_axis(f"Largest irrep's share of the {side}", "%", (0, 1))
        | {"field": f"{side}_purity"},
        "tooltip": [
            number("neuron"),
            category(side, "Irrep"),
            number(f"{side}_purity", format="%"),
        ],
        **charts.styled(data, "irrep", {**key, other: Style(GREY)}, shape="shape"),
    }
    return charts.scatter(data, encoding)


def embedding(found: EmbeddingMap) -> Plot:
    """Draw the elements in the plane, coloured by coset."""
    axes = "Component" if found.method == "pca" else "t-SNE"
    points = found.points if found.subgroup else found.points.assign(coset=0)
    looks = styles(map(str, range(points["coset"].max() + 1)))
    encoding = {
        "x": number("x", f"{axes} 1", scale={"padding": 6}, axis={"tickCount": 4}),
        "y": number("y", f"{axes} 2", scale={"padding": 6}, axis={"tickCount": 4}),
        "color": category("coset", legend=None, scale=scale(looks, "colour")),
        "shape": category("coset", legend=None, scale=scale(looks, "shape")),
        "tooltip": [category("label", "Element"), category("coset")],
    }
    plot = charts.scatter(points.astype({"coset": str}), encoding, is_square=True)
    return plot._replace(data=found.points)
