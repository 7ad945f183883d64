"""Pictures of one network: its logits, neurons, matrices, embeddings and attention."""

import base64
import io
import json
from collections.abc import Mapping

import altair as alt
import numpy as np
from jaxtyping import Float
from PIL import Image

from grokscope.analysis.composition.embeddings import EmbeddingMap
from grokscope.analysis.composition.neurons import Neurons
from grokscope.analysis.composition.result import Analysis
from grokscope.report.charts import GREY, PALETTE, inline, irrep_styles

CORNER = 128
"""Of a table over all pairs, only this many rows and columns are drawn."""

_DIVERGING = ("#2166ac", "#f7f7f7", "#b2182b")
_SHAPES = ["circle", "square", "triangle-up", "diamond"]


def heatmap(
    values: Float[np.ndarray, "rows columns"],
    y: str,
    x: str,
    *,
    limit: float | None = None,
    ticks: tuple[Mapping[int, str], Mapping[int, str]] | None = None,
) -> alt.Chart:
    """Drawn as an image, which stays small and quick however many cells there are.

    `ticks` names some of the rows and columns. Otherwise they are numbered.
    """
    limit = limit or float(np.abs(values).max()) or 1.0
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in _DIVERGING])
    palette = np.stack([np.interp(np.linspace(0, 2, 255), range(3), c) for c in stops.T], 1)
    image = Image.fromarray(np.rint(127 + 127 * np.clip(values / limit, -1, 1)).astype(np.uint8))
    image.putpalette(palette.round().astype(np.uint8).tobytes())
    image.save(png := io.BytesIO(), "png")
    url = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"

    rows, columns = values.shape
    cell = {"url": url, "start": -0.5, "rows": rows - 0.5, "columns": columns - 0.5, "value": 0}
    shown = slice(int(values.min() >= 0), None)
    domain, hues = [-limit, 0, limit][shown], list(_DIVERGING)[shown]
    colours = alt.Scale(domain=domain, range=hues, interpolate="rgb")
    left, bottom = map(_axis, ticks or (None, None))
    bottom.labelAngle = -90 if ticks and len(ticks[1]) > 8 else 0
    across = alt.Scale(domain=[-0.5, columns - 0.5], nice=False, zero=False)
    down = alt.Scale(domain=[-0.5, rows - 0.5], nice=False, zero=False, reverse=True)
    chart: alt.Chart = (
        alt.Chart(alt.InlineData([cell]), width=200, height=200)
        .mark_image(smooth=False, aspect=False)
        .encode(
            x=alt.X("start:Q", title=x, scale=across, axis=bottom),
            x2="columns:Q",
            y=alt.Y("start:Q", title=y, scale=down, axis=left),
            y2="rows:Q",
            color=alt.Color("value:Q", title=None, scale=colours).legend(
                gradientThickness=8, format=".2~g"
            ),
            url="url:N",
        )
    )
    return chart


def _axis(ticks: Mapping[int, str] | None) -> alt.Axis:
    if ticks is None:
        return alt.Axis(grid=False, tickMinStep=1, format="d")
    names = json.dumps({str(place): name for place, name in ticks.items()})
    return alt.Axis(
        grid=False, values=sorted(ticks), labelExpr=f"{names}[datum.value]", labelOverlap=False
    )


def neuron_purity(neurons: Neurons, analysis: Analysis, side: str) -> alt.Chart:
    """`side` is `input` or `output`."""
    data = neurons.table().reset_index().query("input != 'dead'")
    styles = {name: colour for name, (colour, _) in irrep_styles(analysis).items()}
    data["irrep"] = data[side].where(data[side].isin(list(styles)), "mixed or other")
    styles = {k: v for k, v in (styles | {"mixed or other": GREY}).items() if k in set(data.irrep)}
    chart: alt.Chart = (
        alt.Chart(inline(data), width=400, height=230)
        .mark_circle(size=36, opacity=0.8)
        .encode(
            x=alt.X("effect:Q", title="Effect on the logits, over the strongest neuron's")
            .scale(type="log", nice=False, padding=8)
            .axis(format="~g", tickCount=4),
            y=alt.Y(f"{side}_purity:Q", title=f"Largest irrep's share of the {side}")
            .scale(domain=[0, 1])
            .axis(format="%", tickCount=5),
            color=alt.Color(
                "irrep:N", legend=alt.Legend(title=None, orient="top", columns=4)
            ).scale(domain=list(styles), range=list(styles.values())),
            tooltip=["neuron:Q", f"{side}:N", alt.Tooltip(f"{side}_purity:Q", format=".1%")],
        )
    )
    return chart


def embedding(found: EmbeddingMap) -> alt.Chart:
    axes = "Component" if found.method == "pca" else "t-SNE"
    cosets = range(found.points["coset"].max() + 1) if found.subgroup else range(1)
    points = found.points if found.subgroup else found.points.assign(coset=0)
    colours = [PALETTE[i % len(PALETTE)] for i in cosets]
    shapes = [_SHAPES[i // len(PALETTE) % len(_SHAPES)] for i in cosets]
    chart: alt.Chart = (
        alt.Chart(inline(points), width=200, height=200)
        .mark_point(filled=True, size=40, opacity=0.8)
        .encode(
            x=alt.X("x:Q", title=f"{axes} 1").axis(tickCount=4),
            y=alt.Y("y:Q", title=f"{axes} 2").axis(tickCount=4),
            color=alt.Color("coset:N", legend=None).scale(domain=list(cosets), range=colours),
            shape=alt.Shape("coset:N", legend=None).scale(domain=list(cosets), range=shapes),
            tooltip=["label:N", "coset:N"],
        )
    )
    return chart
