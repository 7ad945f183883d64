"""The models with no layers (section 3.2). The paper's vocabulary counts START and MID."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from grokscope.figures.figure import Figure
from grokscope.figures.heatmap import heatmap
from grokscope.papers import printed
from grokscope.papers.agreement import claim, in_row, unprinted
from grokscope.papers.context import RecipeContext
from grokscope.papers.recipe import Findings, recipe
from grokscope.papers.request import SORT, RunRequest
from grokscope.results import percent

_NOISE = 0.02  # the printed accuracies are from 1,000 lists, and ours are exact


def _request(vocabulary: int, length: int, repeats: bool = False) -> RunRequest:
    return RunRequest(
        SORT, {"layers": 0, "length": length, "values": vocabulary - 2, "repeats": repeats}
    )


def _printed(repeats: bool) -> Iterator[tuple[int, int, str]]:
    for row in printed.table(f"sorting-figure-{6 if repeats else 2}").to_dict("records"):
        vocabulary = int(row.pop("vocabulary"))
        yield from ((vocabulary, int(str(length)), text) for length, text in row.items() if text)


_GRIDS = {
    r: [_request(vocabulary, n, r) for vocabulary, n, _ in _printed(r)] for r in (False, True)
}
_LARGE, _SMALL = _request(92, 54), _request(28, 25)


@recipe(
    "Figure 2: accuracy with no layers",
    *_GRIDS[False],
    note="Guessing the next larger value is optimal, and right with probability length / values.",
)
def sorting_figure_2(context: RecipeContext) -> Findings:
    return _compare_grid(context, repeats=False)


@recipe("Figure 6: accuracy with no layers, on lists with repeats", *_GRIDS[True])
def sorting_figure_6(context: RecipeContext) -> Findings:
    return _compare_grid(context, repeats=True)


def _compare_grid(context: RecipeContext, *, repeats: bool) -> Findings:
    done = []
    for vocabulary, length, theirs in _printed(repeats):
        found = context.summaries([_request(vocabulary, length, repeats)])
        ours = found[0].row["teacher_forced"] if found else None
        cell = context.agreement.near(f"Length {length}", theirs, ours, _NOISE)
        yield in_row(f"Vocabulary {vocabulary}", cell)
        done += [
            (vocabulary, length, ours, float(theirs[:-1]) / 100, one.row["optimum"])
            for one in found
        ]
    if not done:
        return
    table = pd.DataFrame(done, columns=["vocabulary", "length", "ours", "printed", "optimum"])
    for what, other in ("printed value", "printed"), ("optimum", "optimum"):
        gaps = 100 * (table["ours"] - table[other]).abs()
        ours = f"{gaps.mean():.2f} points on average, {gaps.max():.2f} at most"
        yield unprinted(f"Distance from the {what}", ours)
    for name in "ours", "printed":
        grid = table.pivot(index="vocabulary", columns="length", values=name)
        down, across = (dict(enumerate(map(str, axis))) for axis in grid.axes)
        plot = heatmap(grid, "Vocabulary", "Length", limit=1, ticks=(down, across))
        yield Figure(name, plot, f"Accuracy on the next value, {name}. Blank cells were not run.")


@recipe("Figure 3: the lookup table of the largest model", _LARGE)
def sorting_figure_3(context: RecipeContext) -> Findings:
    return _check_lookup_table(context, _LARGE)


@recipe(
    "Figure 4: the lookup table of a small model",
    _SMALL,
    note="The paper gives no size. This is figure 5's: a vocabulary of 28, and lists of 25.",
)
def sorting_figure_4(context: RecipeContext) -> Findings:
    return _check_lookup_table(context, _SMALL)


def _check_lookup_table(context: RecipeContext, request: RunRequest) -> Findings:
    model = context.model(request)
    table = model.circuit.lookup().to_numpy()[:-1, : model.analysis.values]
    one, two, three = (np.diagonal(table, offset).mean() for offset in (1, 2, 3))
    yield claim(
        "Mean probability of the next three values",
        "highest, and falling",
        ", ".join(f"{share:.1%}" for share in (one, two, three)),
        one > two > three and one + two + three > 0.5,
        "falling, with over half in all",
    )
    yield from context.figures(request, "direct-raw", "lookup")


@recipe(
    "Figure 5: what the small model predicts",
    _SMALL,
    note="The paper's band comes from a loop that pairs each list with every other's predictions.",
)
def sorting_figure_5(context: RecipeContext) -> Findings:
    successors = context.model(_SMALL).analysis.zero_layer.successors[:-2]
    share = float(np.mean(np.array(successors) == np.arange(len(successors)) + 1))
    yield claim(
        "What follows a value",
        "one of the next three",
        f"the very next, for {percent(share)} of values",
        share < 0.9,
        "the very next for under 90%",
    )
    yield from context.figures(_SMALL, "successors")
