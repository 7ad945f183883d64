"""Power et al. (2022, arXiv:2201.02177): twelve operations, and how much data they need."""

import itertools
import math

from grokscope.figures.figure import Figure
from grokscope.papers.agreement import claim, in_row, unprinted
from grokscope.papers.context import RecipeContext
from grokscope.papers.grokking.common import (
    PAPER_MODULUS,
    SHARES,
    SMALL_MODULUS,
    diagrams,
    finished,
    modulus_of,
    rows_by,
    runs,
    smallest_share,
    with_modulus,
)
from grokscope.papers.recipe import Findings, PaperSize, recipe
from grokscope.papers.request import RunRequest
from grokscope.sweeps.phases import steps_to_generalise
from grokscope.sweeps.wording import median_steps
from grokscope.tables.read import task

_CREDIT = "Power et al. (arXiv:2201.02177)"
_HARDEST = "x^3+x*y^2+y"
_SMALL = "Ours is the quick preset's MLP. The paper trains a two-layer transformer on minibatches"
_TRIED = (
    "The shares tried are 30%, 50% and 80%, from one seed. To generalise is to get 99% of the test "
    "pairs right, also among those that no training pair gives away."
)
_FULL = "This is the paper's transformer and optimiser, with a loss on the answer alone."


_MODULAR = ["x+y", "x-y", "x/y", "x/y if y is odd else x-y", "x^2+y^2", "x^2+x*y+y^2"]
_MODULAR += ["x^2+x*y+y^2+x", "x^3+x*y", _HARDEST]


def _operations(modulus: int) -> list[str]:
    return [*with_modulus(_MODULAR, modulus), "x*y in S5", "x*y*x^-1 in S5", "x*y*x in S5"]


def _operation_runs(modulus: int, **settings: str) -> list[RunRequest]:
    return [
        *runs(*_operations(modulus), train_fraction=SHARES, **settings),
        *runs(f"{_HARDEST} mod {modulus}", train_fraction=0.95, **settings),
    ]


@recipe(
    "Power et al.: steps to generalise against the share of S5's table",
    *runs("S5", train_fraction=(0.25, 0.3, 0.35, 0.4, 0.5), seed=(1, 2, 3)),
    curves=True,
    note=f"{_SMALL}, for 100,000 steps.",
    paper=PaperSize(
        runs("S5", preset="power", train_fraction=(0.25, 0.27, 0.3, 0.4, 0.5), seed=(1, 2, 3)),
        _FULL,
    ),
    credit=_CREDIT,
)
def power_data(context: RecipeContext) -> Findings:
    summaries, medians = finished(context), {}
    for (share,), rows in rows_by(summaries, "train_fraction").items():
        if steps := steps_to_generalise(rows):
            medians[share] = math.inf if steps.median is None else max(steps.median, 1)
            yield unprinted(
                f"Median steps to 99%, on {share:.0%} of the table", median_steps(steps)
            )
    in_order = [*medians.values()]
    rises = in_order == sorted(in_order, reverse=True) and in_order[0] > in_order[-1]
    yield claim(
        "Median steps as the share falls",
        "rise",
        "rise" if rises else "do not rise throughout",
        rises if len(in_order) > 1 else None,
        "they never fall, and end higher",
    )
    reached = [share for share, median in medians.items() if math.isfinite(median)]
    ours, agrees = "too few shares generalise", False
    for low, high in itertools.islice(itertools.pairwise(reached), 1):
        rise = (medians[low] / medians[high]) ** (0.01 / (high - low)) - 1
        ours = f"{rise:.0%}, between shares of {low:.0%} and {high:.0%}"
        agrees = high <= 0.3 and 0.3 <= rise <= 0.6
    yield context.agreement.if_same_settings(
        "Steps added by each point of data removed",
        "40% to 50%, between shares of 25% and 30%",
        ours,
        agrees,
        "within 10 points, at those shares",
    )
    plot = diagrams(summaries).steps_against("train_fraction")
    yield Figure("steps", plot, "Each mark is a run, and the line joins the medians.")


@recipe(
    "Power et al.: twelve operations, their structure, and the data that they need",
    *_operation_runs(SMALL_MODULUS),
    curves=True,
    note=f"{_SMALL}, mod {PAPER_MODULUS} where we take {SMALL_MODULUS}. A smaller table needs a "
    f"larger share. {_TRIED}",
    paper=PaperSize(_operation_runs(PAPER_MODULUS, preset="power"), f"{_FULL} {_TRIED}"),
    credit=_CREDIT,
)
def power_operations(context: RecipeContext) -> Findings:
    for operation in _operations(modulus_of(context)):
        found = smallest_share(context, operation)
        yield in_row(operation, unprinted("Structure", _structure(operation)))
        yield in_row(operation, unprinted("Smallest share that generalises", found and found.words))
    hardest = smallest_share(context, f"{_HARDEST} mod {modulus_of(context)}")
    is_settled = hardest and (hardest.share or hardest.largest_tried >= 0.95)
    yield claim(
        f"Smallest share at which {_HARDEST} generalises",
        "none up to 95%",
        hardest and hardest.words,
        hardest.share is None if hardest and is_settled else None,
        "none" if is_settled else "needs the run on 95%",
    )


def _structure(formula: str) -> str:
    structure = task(formula).structure
    group = structure.group.name if structure.group else ""
    return {
        "group": f"the group {group}",
        "disguised_group": f"{group} in disguise",
        "monoid": "a monoid",
        "action": f"an action of {group}",
        "word": f"a word in {group}",
        "none": "none found" if structure.settled else "could not tell",
    }[structure.kind]
