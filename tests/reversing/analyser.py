from typing import NamedTuple

import pandas as pd
import torch

from grokscope.analyses.sweep_row import Column, SweepColumns, SweepRow
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.report.page import Page
from grokscope.results import Verdict, percent
from grokscope.tasks.base import Analyser
from reversing.setup import sequences


class ReversingAnalysis(Verdict):
    accuracy: float


class ReversingCurves(NamedTuple):
    history: pd.DataFrame


def accuracy(model):
    tokens, labels = map(torch.from_numpy, sequences(model.n_ctx // 2, 0))
    written = model(tokens)[:, -labels.shape[1] :].argmax(-1)
    return (written == labels).all(1).double().mean().item()


class ReversingAnalyser(Analyser):
    activity = "reverses lists"
    analysis_type, curves_type = ReversingAnalysis, ReversingCurves
    sweep_columns = SweepColumns({"reversed": Column("Reversed", ".1%")}, accuracy="reversed")

    def curves(self, circuits, final):
        rows = [{"step": step, "all_accuracy": accuracy(model)} for step, model in circuits]
        return ReversingCurves(pd.DataFrame(rows))

    def explain(self, circuit, curves, notes, *, deep):
        share = accuracy(circuit)
        headline = f"The model reverses {percent(share)} of lists."
        return ReversingAnalysis(
            accuracy=share, headline=headline, findings=[], warnings=[], notes=notes, deep=deep
        )

    def page(self, analysis, circuit, curves, origin, examples):
        figure = Figure("accuracy", charts.accuracies(curves.history), "Lists reversed.")
        return Page(__package__, "reversing.html", analysis, origin, {"training": [figure]})

    def sweep_row(self, analysis, tables):
        row = {"generalised": analysis.accuracy > 0.9, "reversed": analysis.accuracy}
        return SweepRow(row, tables["history"].set_index("step"))
