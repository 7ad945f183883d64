"""What the recipes on grokking share: their runs, and summaries of them over seeds."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from grokscope.papers.context import NotRunError, RecipeContext
from grokscope.papers.request import RunRequest
from grokscope.results import percent
from grokscope.sweeps.axes import points
from grokscope.sweeps.diagrams import Diagrams
from grokscope.sweeps.run_summaries import RunSummary

SHARES = (0.3, 0.5, 0.8)
PAPER_MODULUS = 97
SMALL_MODULUS = 37  # like 97 it is 1 mod 12, so the same shares of residues are squares and cubes


def runs(*tasks: str, **settings: Any) -> list[RunRequest]:
    """Return a run for each task and each combination of the settings that are tuples."""
    axes = [value if isinstance(value, tuple) else (value,) for value in settings.values()]
    return [
        RunRequest(task, {"seed": 1} | dict(zip(settings, values, strict=True)), "grokking")
        for task, *values in itertools.product(tasks, *axes)
    ]


def finished(context: RecipeContext) -> list[RunSummary]:
    if not (summaries := context.summaries(context.runs)):
        raise NotRunError
    return summaries


def rows_by(summaries: Sequence[RunSummary], *settings: str) -> dict[Any, list[dict[str, Any]]]:
    """Group the runs' rows by the values of some settings, in increasing order."""
    groups = defaultdict(list)
    for one in summaries:
        groups[tuple(one.settings[name] for name in settings)].append(one.row)
    return dict(sorted(groups.items()))


def diagrams(summaries: Sequence[RunSummary]) -> Diagrams:
    return Diagrams(summaries, points(summaries), {})


class SmallestShare(NamedTuple):
    share: float | None
    """The smallest share tried at which most seeds generalise, if there is one."""
    largest_tried: float
    words: str


def smallest_share(context: RecipeContext, task: str) -> SmallestShare | None:
    """Go through the shares in increasing order until one generalises. None if none was run."""
    requests = [one for one in context.runs if one.task == task]
    found, missing = None, []
    for share in sorted({one.settings["train_fraction"] for one in requests}):
        seeds = [one for one in requests if one.settings["train_fraction"] == share]
        if not (rows := [one.row for one in context.summaries(seeds)]):
            missing.append(f"{share:.0%}")
            continue
        gaps = f"; {', '.join(missing)} not run" if missing else ""
        if 2 * sum(row["generalised"] for row in rows) > len(rows):
            return SmallestShare(share, share, f"{share:.0%}{gaps}")
        best = max(rows, key=lambda row: row["test_accuracy"])
        score = f"test accuracy {percent(best['test_accuracy'])}"
        if best["unleaked_accuracy"] not in (None, best["test_accuracy"]):
            score += f", unleaked {percent(best['unleaked_accuracy'])}"
        found = SmallestShare(None, share, f"none up to {share:.0%} ({score}){gaps}")
    return found


def with_modulus(formulas: Iterable[str], modulus: int) -> list[str]:
    return [f"{formula} mod {modulus}" for formula in formulas]


def modulus_of(context: RecipeContext) -> int:
    """Return the modulus of the current recipe's formulas."""
    return PAPER_MODULUS if context.agreement.same_settings else SMALL_MODULUS
