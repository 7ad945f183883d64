"""What changing one setting does, from pairs of runs that have the same seeds.

A seed fixes the split and the initial weights, so much of its luck is the same in both runs of a
pair, and cancels in their difference.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from grokscope.analyses.behaviour.outcome import was_tested
from grokscope.analyses.sweep_row import Column
from grokscope.sweeps import estimates, phases
from grokscope.sweeps.axes import Point, label, levels
from grokscope.sweeps.cohorts import CohortRuns
from grokscope.sweeps.result import Difference
from grokscope.sweeps.run_summaries import SEEDS, RunSummary

GENERALISED, STEPS_TO_GENERALISE = "generalised", "steps_to_generalise"


def measures(cohorts: Sequence[CohortRuns]) -> dict[str, Column]:
    """Return what is compared, with its heading and format."""
    found = {
        GENERALISED: Column("Share that generalised", ".0%"),
        STEPS_TO_GENERALISE: Column("Steps to 99% test accuracy", ",.0f"),
    }
    for one in cohorts:
        found |= {name: column for name, column in one.columns.items() if column.heading}
    return found


def paired_differences(
    cohorts: Sequence[CohortRuns], points: Mapping[str, Point], axes: Sequence[str]
) -> Iterator[Difference]:
    """Compare each value of a setting with its first, while all other settings stay the same."""
    point_of = {one: points[one.members[0].row["run"]] for one in cohorts}
    for axis in (axis for axis in axes if axis != "task"):
        alike = defaultdict(list)
        for cohort, point in point_of.items():
            alike[tuple((x, label(point.get(x))) for x in axes if x != axis)].append(cohort)
        for others, group in alike.items():
            order = [*map(label, levels(map(point_of.__getitem__, group), axis))]
            value = {one: label(point_of[one].get(axis)) for one in group}
            baseline, *rest = sorted(group, key=lambda one: order.index(value[one]))
            for cohort in rest:
                change = {"setting": axis, "value": value[cohort], "others": dict(others)}
                yield from _differences(
                    cohort, baseline, change | {"baseline_value": value[baseline]}
                )


def by_change(differences: Sequence[Difference]) -> dict[str, dict[str, Difference]]:
    """Arrange them as a table, with a row for each change and a column for each measure."""
    rows: dict[str, dict[str, Difference]] = defaultdict(dict)
    for one in differences:
        rows[one.change][one.measure] = one
    return dict(rows)


def _differences(
    cohort: CohortRuns, baseline: CohortRuns, change: Mapping[str, Any]
) -> Iterator[Difference]:
    for measure, column in measures([cohort]).items():
        own, other = (_by_seeds(one, measure) for one in (cohort, baseline))
        if not (shared := [seeds for seeds in own if seeds in other]):
            continue
        x, y = (np.array([values[seeds] for seeds in shared], float) for values in (own, other))
        is_finite = np.isfinite(x) & np.isfinite(y)
        estimate = None
        if measure == GENERALISED:
            estimate = estimates.paired_shares(x > 0, y > 0)
        elif is_finite.any():
            name = "steps" if measure == STEPS_TO_GENERALISE else measure
            low, high = column.least - baseline.most(name), cohort.most(name) - column.least
            estimate = estimates.paired(x[is_finite], y[is_finite], low, high)
        elif (x == y).all():
            continue
        yield Difference(
            **change,
            cohort=cohort.name,
            baseline=baseline.name,
            measure=measure,
            pairs=len(shared),
            higher=int((x > y).sum()),
            lower=int((x < y).sum()),
            difference=estimate,
        )


def _by_seeds(cohort: CohortRuns, measure: str) -> dict[tuple[int, ...], float]:
    """A run that never generalised took infinitely many steps."""

    def value(run: RunSummary) -> float | None:
        if measure == GENERALISED:
            return run.row[measure] if was_tested(run.row.get("outcome", "partial")) else None
        if measure != STEPS_TO_GENERALISE:
            return run.row.get(measure)
        step = phases.generalised_at(run.row)
        return None if "test_90_step" not in run.row else math.inf if step is None else step

    runs = cohort.members if measure in (GENERALISED, STEPS_TO_GENERALISE) else cohort.counted
    values = {tuple(run.row[name] for name in SEEDS): value(run) for run in runs}
    return {seeds: x for seeds, x in values.items() if x is not None and not math.isnan(x)}
