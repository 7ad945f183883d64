"""Scatter plots of a network's neurons and embeddings."""

import altair as alt

from grokscope.report.charts import inline
from grokscope.report.figure import Plot
from grokscope.report.style import GREY, Style, Styles, scale, styles
from grokscope.tasks.group.analysis.embeddings import EmbeddingMap
from grokscope.tasks.group.analysis.neurons import Neurons


def neuron_purity(neurons: Neurons, key: Styles, side: str) -> Plot:
    """`side` is `input` or `output`."""
    data, other = neurons.table().reset_index().query("input != 'dead'"), "mixed or other"
    data["irrep"] = data[side].where(data[side].isin(list(key)), other)
    looks = {k: v for k, v in {**key, other: Style(GREY)}.items() if k in set(data["irrep"])}
    legend = alt.Legend(title=None, orient="top", columns=4) if looks else None
    chart = (
        alt.Chart(inline(data), width=400, height=230)
        .mark_point(filled=True, size=40, opacity=0.8)
        .encode(
            x=alt.X("effect:Q", title="Effect on the logits, over the strongest neuron's")
            .scale(type="log", nice=False, padding=8)
            .axis(format="~g", tickCount=4),
            y=alt.Y(f"{side}_purity:Q", title=f"Largest irrep's share of the {side}")
            .scale(domain=[0, 1], padding=6)
            .axis(format="%", tickCount=5),
            color=alt.Color("irrep:N", legend=legend, scale=scale(looks, "colour")),
            shape=alt.Shape("irrep:N", legend=legend, scale=scale(looks, "shape")),
            tooltip=["neuron:Q", f"{side}:N", alt.Tooltip(f"{side}_purity:Q", format=".1%")],
        )
    )
    return Plot(chart, data)


def embedding(found: EmbeddingMap) -> Plot:
    axes = "Component" if found.method == "pca" else "t-SNE"
    points = found.points if found.subgroup else found.points.assign(coset=0)
    looks = styles(map(str, range(points["coset"].max() + 1)))
    chart = (
        alt.Chart(inline(points.astype({"coset": str})), width=200, height=200)
        .mark_point(filled=True, size=40, opacity=0.8)
        .encode(
            x=alt.X("x:Q", title=f"{axes} 1").scale(padding=6).axis(tickCount=4),
            y=alt.Y("y:Q", title=f"{axes} 2").scale(padding=6).axis(tickCount=4),
            color=alt.Color("coset:N", legend=None, scale=scale(looks, "colour")),
            shape=alt.Shape("coset:N", legend=None, scale=scale(looks, "shape")),
            tooltip=["label:N", "coset:N"],
        )
    )
    return Plot(chart, found.points)
