"""The two questions that the paper leaves open. It prints no values to compare with."""

import numpy as np

from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.papers.agreement import unprinted
from grokscope.papers.context import NotRunError, RecipeContext
from grokscope.papers.recipe import Findings, recipe
from grokscope.papers.request import SORT, RunRequest
from grokscope.results import Estimate, percent
from grokscope.spec import Options

_SETTINGS: dict[str, Options] = {
    "Lists of 5, with positions": {},
    "Lists of 5, no positions": {"positional": False},
    "Lists of 1 to 5, with positions": {"min_length": 1, "positional": True},
    "Lists of 1 to 5, no positions": {"min_length": 1, "positional": False},
}
_RUNS = {
    name: [RunRequest(SORT, {**settings, "seed": seed}) for seed in (1, 2, 3)]
    for name, settings in _SETTINGS.items()
}


@recipe(
    "Next steps: does one head still sort with no positions, and with varying lengths?",
    *(run for runs in _RUNS.values() for run in runs),
    note="The first setting is the paper's. A model with positions has none for longer lists.",
)
def sorting_next_steps(context: RecipeContext) -> Findings:
    shares = {}
    for name, requests in _RUNS.items():
        if not (rows := [one.row for one in context.summaries(requests)]):
            continue
        count = sum(row["explained"] for row in rows)
        yield unprinted(f"{name}: seeds that sort by an ordering head", f"{count} of {len(rows)}")
        scores = ", ".join(f"{row['ordering_score']:.2f}" for row in rows)
        yield unprinted(f"{name}: ordering scores", scores)
        for column, lists in ("list_accuracy", "lists"), ("longer_accuracy", "lists of 6 to 10"):
            if each := [row[column] for row in rows if row.get(column) is not None]:
                yield unprinted(f"{name}: {lists} sorted", ", ".join(map(percent, each)))
                span = min(each), max(each)
                label = name if lists == "lists" else f"{name}, on 6 to 10"
                shares[label] = Estimate(value=np.mean(each), interval=span, count=len(each))
    if not shares:
        raise NotRunError
    plot = charts.dots(shares, ("Trained on", "Lists sorted"), "%")
    yield Figure("sorted", plot, "The mean over the seeds. A bar runs from the worst to the best.")
