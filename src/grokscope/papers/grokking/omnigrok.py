"""Liu, Michaud and Tegmark, Omnigrok (arXiv:2210.01117): the delay against the initial scale."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from grokscope.figures.figure import Figure
from grokscope.papers.agreement import claim, in_row, unprinted
from grokscope.papers.context import RecipeContext
from grokscope.papers.grokking.common import diagrams, finished, rows_by, runs
from grokscope.papers.recipe import Findings, PaperSize, recipe

_GRID = {"init_scale": (0.5, 1.0, 2.0, 4.0), "weight_decay": (0.25, 0.5, 1.0)}
_LEFT_OUT = "The paper's third point, that holding the norm fixed removes the delay, is not tested."


@recipe(
    "Omnigrok: the delay against the initial scale and the weight decay",
    *runs("C53", preset="paper", d_model=64, lr=0.01, train_fraction=0.6, steps=3000, **_GRID),
    curves=True,
    note="Ours is an MLP on 60% of addition mod 53, for 3,000 steps at a learning rate of 0.01, "
    f"from one seed. The paper has addition mod 113. {_LEFT_OUT}",
    paper=PaperSize(
        runs("C113", preset="nanda", steps=100_000, **_GRID),
        f"This is addition mod 113 with the nanda preset, on a grid of our choice. {_LEFT_OUT}",
    ),
    credit="Omnigrok (arXiv:2210.01117), as others quote it",
)
def omnigrok_scale(context: RecipeContext) -> Findings:
    summaries = finished(context)
    groups = rows_by(summaries, "weight_decay", "init_scale")
    delays = {point: _median_delay(rows) for point, rows in groups.items()}
    for (decay, scale), delay in delays.items():
        ours = f"{delay:,.0f}" if math.isfinite(delay) else "never"
        yield in_row(f"Decay {decay:g}", unprinted(f"Delay at scale {scale:g}", ours))
    for decay in dict.fromkeys(decay for decay, _ in delays):
        row = [delay for (own, _), delay in delays.items() if own == decay]
        grows = row == sorted(row) and row[0] < row[-1]
        yield claim(
            f"Delay as the scale grows, at decay {decay:g}",
            "grows",
            "grows" if grows else "does not grow throughout",
            grows if len(row) > 1 else None,
            "it never falls, and ends higher",
        )
    for scale in dict.fromkeys(scale for _, scale in delays):
        known = {d: x for (d, own), x in delays.items() if own == scale and 0 < x < math.inf}
        what = f"Power of the decay that the delay follows, at scale {scale:g}"
        if len(known) > 1:
            power = np.polyfit(np.log([*known]), np.log([*known.values()]), 1)[0]
            yield claim(what, "-1", f"{power:.2f}", bool(abs(power + 1) <= 0.25), "within 0.25")
    plot = diagrams(summaries).steps_against("init_scale", "weight_decay")
    yield Figure("steps", plot, "The table's delay is from 90% training to 90% test accuracy.")


def _median_delay(rows: Sequence[Mapping[str, Any]]) -> float:
    """Return the steps from 90% training accuracy to 90% test accuracy. Never is infinite."""
    ends = [(row["train_90_step"], row["test_90_step"]) for row in rows]
    return float(statistics.median(math.inf if None in end else end[1] - end[0] for end in ends))
