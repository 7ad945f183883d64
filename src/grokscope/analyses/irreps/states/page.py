"""The report on a model of running products."""

import pandas as pd

from grokscope.analyses.base import Curves, Section
from grokscope.analyses.irreps.results.states import RunningAnalysis
from grokscope.analyses.irreps.spectrum import principal_plane
from grokscope.analyses.irreps.states.circuit import RunningCircuit
from grokscope.analyses.irreps.states.state import mean_states
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.figures.plot import Plot, category, number
from grokscope.figures.style import styles

_COLOURED = 7  # irreps


def section(analysis: RunningAnalysis, circuit: RunningCircuit, curves: Curves) -> Section:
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
    return Section(sections, (__package__, "running.html"))


def _by_position(analysis: RunningAnalysis) -> Plot:
    rows = [*enumerate(analysis.accuracy.by_position, 1)]
    data = pd.DataFrame(rows, columns=["position", "value"])
    x = number("position", "Position", axis={"tickMinStep": 1})
    return charts.scatter(data, {"x": x, "y": charts.value_axis("Accuracy", "%", (0, 1))})


def _irreps(analysis: RunningAnalysis, curves: Curves) -> Plot:
    largest = analysis.table()["share"].nlargest(_COLOURED).index
    shown = curves.irrep_history[curves.irrep_history["irrep"].isin(largest)]
    data = shown.rename(columns={"irrep": "series", "share": "value"})
    y = charts.value_axis("Share of the state's variance", "~%")
    return charts.lines(data, y, styles(one.name for one in analysis.irreps if one.name in largest))


def _mean_states(circuit: RunningCircuit) -> Plot:
    x, y = principal_plane(mean_states(circuit)[0]).T
    data = pd.DataFrame({"product": circuit.group.labels, "x": x, "y": y})
    axes = {"x": number("x", "Component 1"), "y": number("y", "Component 2")}
    return charts.scatter(data, axes | {"tooltip": [category("product")]}, is_square=True)
