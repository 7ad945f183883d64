"""A sorter's row in a sweep."""

import pandas as pd

from grokscope.tasks.sorting.analysis.result import SortingAnalysis
from grokscope.tasks.sweep_row import Column, SweepColumns, SweepRow

COLUMNS = SweepColumns(
    {
        "list_accuracy": Column(
            "Lists sorted",
            ".2%",
            terminal="sorted",
            chart=("Lists sorted", "~%"),
            sentence="share of lists sorted",
        ),
        "token_accuracy": Column(None, ".2%"),
        "teacher_forced": Column("Next values", ".2%", chart=("Next values right", "~%")),
        "optimum": Column("Optimum", ".2%"),
        "ordering_score": Column(
            "Ordering score", ".2f", is_score=True, chart=("Best ordering score", "~f")
        ),
        "lower_bound": Column("Proven", ".1%"),
    },
    accuracy="list_accuracy",
    averages_all_runs=True,  # a model with no layers cannot sort, but its accuracy is the result
    names_model=False,
)


def summarise(result: SortingAnalysis, history: pd.DataFrame, heads: pd.DataFrame) -> SweepRow:
    history = history.set_index("step")
    if len(heads):
        best = heads.groupby("step")["ordering_score"].max()
        history = history.assign(ordering_score=best).ffill()
    table = result.zero_layer
    row = {
        "outcome": result.outcome,
        "generalised": result.outcome == "generalised",
        "explained": result.explained,
        "list_accuracy": result.accuracy.list,
        "token_accuracy": result.accuracy.token,
        "teacher_forced": table.accuracy if table else result.accuracy.teacher_forced,
        "optimum": table.optimum if table else None,
        "ordering_score": max((head.ordering_score for head in result.heads), default=None),
        "lower_bound": result.certificate.lower_bound,
    }
    return SweepRow(row, history)
