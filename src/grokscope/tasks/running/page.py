"""The report on a model of running products."""

import numpy as np
import pandas as pd

from grokscope.report import charts
from grokscope.report.figure import Figure
from grokscope.report.page import Page
from grokscope.report.plot import Plot, category, number
from grokscope.report.style import styles
from grokscope.runs.records import Origin
from grokscope.tasks.running.circuit import RunningCircuit
from grokscope.tasks.running.result import RunningAnalysis, RunningCurves
from grokscope.tasks.running.state import mean_states

_COLOURED = 7  # irreps


def page(
    analysis: RunningAnalysis, circuit: RunningCircuit, curves: RunningCurves, origin: Origin
) -> Page:
    stages = {f"cosets of {one.name}": one.first_step for one in analysis.stages}
    sections = {
        "training": [
            Figure(
                "accuracy",
                charts.with_events(charts.accuracies(curves.history), stages),
                "The share of all positions at which the product is right.",
            ),
            Figure("loss", charts.losses(curves.history), "The loss over all positions."),
        ],
        "positions": [
            Figure(
                "by_position",
                _by_position(analysis),
                "Each dot is a position. Later ones need more of the sequence.",
            )
        ],
        "state": [
            Figure(
                "state_irreps",
                _irreps(analysis, curves),
                "A line that rises is an irrep of the product entering the state.",
            ),
            Figure(
                "state",
                _mean_states(circuit),
                "Each dot is the mean state for one product, on the two principal components.",
            ),
        ],
    }
    return Page(__package__, "running.html", analysis, origin.with_heading(analysis.task), sections)


def _by_position(analysis: RunningAnalysis) -> Plot:
    rows = [*enumerate(analysis.accuracy.by_position, 1)]
    data = pd.DataFrame(rows, columns=["position", "value"])
    x = number("position", "Position", axis={"tickMinStep": 1})
    return charts.scatter(data, {"x": x, "y": charts.value_axis("Accuracy", "%", (0, 1))})


def _irreps(analysis: RunningAnalysis, curves: RunningCurves) -> Plot:
    largest = analysis.table()["share"].nlargest(_COLOURED).index
    shown = curves.irrep_history[curves.irrep_history["irrep"].isin(largest)]
    data = shown.rename(columns={"irrep": "series", "share": "value"})
    y = charts.value_axis("Share of the state's variance", "~%")
    return charts.lines(data, y, styles(one.name for one in analysis.irreps if one.name in largest))


def _mean_states(circuit: RunningCircuit) -> Plot:
    means, _ = mean_states(circuit)
    u, s, _ = np.linalg.svd(means - means.mean(0), full_matrices=False)
    x, y = np.pad(u * s, [(0, 0), (0, 1)]).T[:2]
    data = pd.DataFrame({"product": circuit.group.labels, "x": x, "y": y})
    axes = {"x": number("x", "Component 1"), "y": number("y", "Component 2")}
    return charts.scatter(data, axes | {"tooltip": [category("product")]}, is_square=True)
