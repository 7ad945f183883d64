"""A run's phase by the rule of Liu et al. (2022, arXiv:2205.10343), and its steps to generalise.

Their rule takes the first steps at which the training and the test accuracy reach 90%.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from grokscope.analyses.behaviour.outcome import GROKKING_GAP, PHASE_LEVEL, phase_steps, was_tested
from grokscope.errors import GrokscopeError
from grokscope.results import SOLVED
from grokscope.sweeps.result import Phase, StepsToGeneralise

GAP = GROKKING_GAP


def check_gap(gap: Any) -> int:
    if isinstance(gap, bool) or not isinstance(gap, int) or gap < 0:
        raise GrokscopeError(f"phase_gap is a whole number of steps, such as 1000, not {gap!r}.")
    return gap


def first_steps(row: Mapping[str, Any], history: pd.DataFrame | None) -> dict[str, int | None]:
    """Return the columns that decide a run's phase, or none if no test curve decides it."""
    if history is None or "grok_step" not in row or history["test_accuracy"].isna().all():
        return {}
    if not was_tested(row.get("outcome", "generalised")):
        return {}
    train, test = phase_steps(history)
    test = None if _only_by_leaks(row, PHASE_LEVEL) else test
    return {"train_90_step": train, "test_90_step": test}


def phase_of(row: Mapping[str, Any], gap: int) -> Phase | None:
    """Return None for a run that is not finished or has no test curve."""
    if "test_90_step" not in row:
        return None
    train, test = row["train_90_step"], row["test_90_step"]
    if test is None:
        return "confusion" if train is None else "memorisation"
    return "grokking" if train is not None and test - train > gap else "comprehension"


def generalised_at(row: Mapping[str, Any]) -> int | None:
    """Return the first step of 99% test accuracy, or None if the run never got there."""
    step = row.get("grok_step")
    return None if step is None or _only_by_leaks(row, SOLVED) else int(step)


def steps_to_generalise(rows: Sequence[Mapping[str, Any]]) -> StepsToGeneralise | None:
    """Summarise the runs that have a test curve. One that never generalised counts as slowest."""
    steps = [generalised_at(row) for row in rows if "test_90_step" in row]
    if not steps:
        return None
    median = statistics.median(math.inf if step is None else step for step in steps)
    return StepsToGeneralise(
        median=None if math.isinf(median) else median, never=steps.count(None), count=len(steps)
    )


def _only_by_leaks(row: Mapping[str, Any], level: float) -> bool:
    """Whether the final test accuracy is at this level only thanks to leaked examples."""
    unleaked = row.get("unleaked_accuracy")
    return unleaked is not None and unleaked < level <= row["test_accuracy"]
