"""The report of a network on a table: its figures, each with a sentence on how to read it."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from grokscope.analyses.base import Curves, Section
from grokscope.analyses.behaviour.table_circuit import TableCircuit, table_circuit
from grokscope.analyses.irreps.parts.parts import find_parts
from grokscope.analyses.irreps.parts.verdict import embedding_sentences
from grokscope.analyses.irreps.results.parts import ActionFit, TableAnalysis
from grokscope.analyses.irreps.spectrum import principal_plane
from grokscope.analyses.irreps.wording import Wording, statement, title
from grokscope.analyses.subject import TableSubject
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.figures.heatmap import heatmap
from grokscope.figures.plot import Plot, category, inline, number
from grokscope.figures.style import BLACK, BLUE, GREY, Style, styles
from grokscope.models.folded import INPUT_NAMES
from grokscope.results import LEARNED

_CORNER = 256  # rows and columns of the table that are drawn
_MOVING = 3  # inputs whose embeddings move with the slider
_MOST_POINTS, _MOST_BARS, _MOST_COLOURS = 1024, 128, 7


def section(
    analysis: TableAnalysis,
    circuit: TableCircuit,
    curves: Curves | None,
) -> Section:
    is_learned = analysis.outcome in LEARNED
    sections = {
        "errors": [*_errors(circuit, analysis)],
        "action": [*_action(analysis.action)] if analysis.action and is_learned else [],
        "logits": [*_logits(analysis, curves)],
        "embedding_irreps": [*_embedding_irreps(analysis)],
        "fourier": [*_fourier(analysis)],
        "embeddings": [*_embeddings(circuit)],
    }
    table = circuit.table
    values: dict[str, Any] = {
        "table": table,
        "statement": statement(table),
        "is_learned": is_learned,
        "ablations": [],
    }
    if analysis.groups:
        wording = Wording.in_table(table, find_parts(table)[0].group)
        values["ablations"] = [*embedding_sentences(analysis.groups[0], wording)]

    def frames(subject: TableSubject) -> list[Figure]:
        return [*islice(_embeddings(table_circuit(subject)), _MOVING)]

    return Section(sections, (__package__, "table.html"), values, goal=title(table), frames=frames)


def _errors(circuit: TableCircuit, analysis: TableAnalysis) -> Iterator[Figure]:
    if analysis.accuracy.all == 1:
        return
    defined, train = circuit.table.values >= 0, circuit.train_mask
    wrong = (defined & ~circuit.scores.is_right).astype(float)
    if wrong.ndim > 2:
        others = tuple(range(2, wrong.ndim))
        wrong = wrong.sum(others) / np.maximum(defined.sum(others), 1)
        caption = "The share of wrong answers, over the other inputs."
    elif train is None:
        caption = "Red is a wrong answer."
    else:
        wrong[train] *= -1
        caption = "Red is a wrong answer on an unseen example, and blue on a training example."
    if max(wrong.shape) > _CORNER:
        caption += f" Only the first {_CORNER} values of each input are drawn."
    shown = wrong.reshape(len(wrong), -1)[:_CORNER, :_CORNER] + 0.0  # no negative zeros
    rows, columns = (*circuit.table.input_labels, ("",))[:2]
    frame = pd.DataFrame(shown, rows[:_CORNER], columns[:_CORNER])
    plot = heatmap(frame, "a", "b" if wrong.ndim > 1 else "", limit=np.abs(shown).max())
    yield Figure("errors", plot, caption)


def _action(fit: ActionFit) -> Iterator[Figure]:
    if not fit.irreps:
        return
    yield Figure(
        "neurons_by_irrep",
        _bars({one.name: one.neurons for one in fit.irreps}, "Irrep", "Neurons", "d"),
        f"The neurons that read {fit.element} as one entry of each irrep's matrix.",
    )
    removed = fit.removed_accuracy
    bars = {
        "Only the three parts and the constants": (fit.kept_accuracy, BLUE),
        f"Without the part that reads {fit.element}": (removed.element, GREY),
        f"Without the part that reads {fit.point}": (removed.point, GREY),
        "Without the part that writes": (removed.output, GREY),
        f"A guess within the orbit of {fit.point}": (fit.orbit_accuracy, BLACK),
    }
    yield Figure(
        "action_ablations",
        charts.share_bars(bars, "Accuracy"),
        "The same change is made in every neuron.",
    )


def _logits(analysis: TableAnalysis, curves: Curves | None) -> Iterator[Figure]:
    if not analysis.groups:
        return
    first = analysis.groups[0]
    yield Figure(
        "logit_similarities",
        _bars(first.logits.similarities, "Irrep", "Logit similarity", "~g"),
        f"The cosine between the logits and each character of {first.group}. A few tall bars "
        "suggest an algorithm. A lookup table has a bar for every irrep.",
    )
    if curves and not curves.irrep_history.empty:
        strongest = sorted(analysis.used_irreps, key=lambda name: -first.logits.similarities[name])
        looks = {**styles(strongest[:_MOST_COLOURS]), charts.OTHERS: Style(GREY)}
        data = curves.irrep_history.rename(columns={"logit_similarity": "value"})
        data["series"] = data["irrep"].where(data["irrep"].isin(looks), charts.OTHERS)
        yield Figure(
            "logit_similarity",
            charts.lines(data, charts.value_axis("Logit similarity"), looks, "irrep"),
            "A line that rises is an irrep being learned.",
        )


def _embedding_irreps(analysis: TableAnalysis) -> Iterator[Figure]:
    for one in analysis.groups[0].embeddings if analysis.groups else ():
        if one.shares:
            yield Figure(
                f"irreps-{one.input}",
                _bars(one.shares, "Irrep", "Share of variance", "%", one.chance),
                f"The embedding of {one.input}. A black mark is the level by chance.",
            )


def _fourier(analysis: TableAnalysis) -> Iterator[Figure]:
    for name, shares in analysis.fourier.items():
        by_frequency = {str(k): share for k, share in enumerate(shares, 1)}
        yield Figure(
            f"fourier-{name}",
            _bars(by_frequency, "Frequency", "Share of variance", "%"),
            f"The embedding of {name}, as a function of {name} itself.",
        )


def _embeddings(circuit: TableCircuit) -> Iterator[Figure]:
    for name, _ in zip(INPUT_NAMES, circuit.network.embeddings or (), strict=False):
        rows = circuit.embedding(name)[:_MOST_POINTS]
        x, y = principal_plane(rows.to_numpy()).T
        share = (x.var() + y.var()) / (rows.to_numpy().var(0).sum() or 1)
        encoding = {
            "x": number("x", "Component 1", axis={"tickCount": 4}),
            "y": number("y", "Component 2", axis={"tickCount": 4}),
            "color": {"value": BLUE},
            "tooltip": [category("label", name)],
        }
        points = pd.DataFrame({"label": rows.index, "x": x, "y": y})
        yield Figure(
            f"pca-{name}",
            charts.scatter(points, encoding, is_square=True),
            f"Each dot is a value of {name}, as embedded. This plane holds {share:.0%} of the "
            "variance.",
        )


def _bars(
    values: Mapping[str, float],
    across: str,
    up: str,
    format: str,
    chance: Mapping[str, float] | None = None,
) -> Plot:
    """Draw a bar for each name, in the given order. Of very many, only the tallest are drawn."""
    data = pd.DataFrame({"name": [*values], "value": [*values.values()]})
    if len(data) > _MOST_BARS:
        across += f" (the tallest {_MOST_BARS} of {len(data):,})"
    data = data.nlargest(_MOST_BARS, "value").sort_index()
    tips = [category("name", across), number("value", up, format=".1%" if format == "%" else ".3f")]
    layers = [{"mark": {"type": "bar", "color": BLUE}, "encoding": {"tooltip": tips}}]
    if chance:
        data["chance"] = data["name"].map(chance)
        mark = {"type": "tick", "color": BLACK}
        layers.append({"mark": mark, "encoding": {"y": number("chance", up)}})
    tallest = ", ".join(data.nlargest(5, "value")["name"])
    spec = {
        "description": f"Bar chart of {up.lower()} by {across.lower()}. The tallest: {tallest}.",
        "data": inline(data),
        "width": 400,
        "height": 230,
        "encoding": {
            "x": category("name", across, sort=None, axis={"labelOverlap": "greedy"}),
            "y": number("value", up, axis={"format": format, "tickCount": 5}),
        },
        "layer": layers,
    }
    return Plot(spec, data, ())
