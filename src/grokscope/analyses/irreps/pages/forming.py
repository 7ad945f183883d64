"""The pictures of a group network that the page's slider moves through training."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.pages import embeddings, irreps, scatter
from grokscope.analyses.irreps.pages.notation import Notation, positions
from grokscope.analyses.irreps.results.whole import Analysis
from grokscope.analyses.irreps.whole.embeddings import EmbeddingMap
from grokscope.figures.figure import Figure

_CIRCLES = 2


def pictures(
    circuit: Circuit,
    final: Circuit,
    analysis: Analysis,
    notation: Notation,
    ending: EmbeddingMap | None,
) -> Iterator[Figure]:
    """`circuit` is the network at any step. The rest, with the map of W_a, are about `final`."""
    noun = "irrep" if positions(circuit.group) is None else "frequency"
    if circuit.network.embeddings:
        measure, what = "W_a", "How much of the embedding of a is made of each"
        values, top = embeddings.shares(circuit), embeddings.shares(final).max()
    else:
        measure, what = "logit_similarity", "How much the scores look like the pattern of each"
        values = pd.Series(circuit.means.logit_similarity)
        top = max(final.means.logit_similarity.values())
    plot, cut = irreps.spectrum(values, analysis, circuit, measure, top)
    yield Figure("spectrum", plot, f"{what} {noun}.{cut}")
    yield from islice(embeddings.circles(circuit, analysis, notation, final), _CIRCLES)
    if noun == "irrep" and ending:
        yield _plane(circuit, final, ending, notation)


def _plane(circuit: Circuit, final: Circuit, ending: EmbeddingMap, notation: Notation) -> Figure:
    """Draw the embedding of a in the plane that holds most of it at the end."""
    rows, last = embeddings.centred(circuit), embeddings.centred(final)
    x, y = (rows @ np.linalg.lstsq(last, ending.points[["x", "y"]].to_numpy())[0]).T
    points = ending.points.assign(x=x, y=y, label=notation.labels[0])
    colours = " Colours are the cosets that it ends up showing best." * bool(ending.subgroup)
    return Figure(
        "plane",
        scatter.embedding(replace(ending, points=points)),
        f"Each dot is a value of a, in the plane that holds most of the final embedding.{colours}",
    )
