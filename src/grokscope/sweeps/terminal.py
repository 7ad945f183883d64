"""A sweep's tables in the terminal."""

from rich.table import Table

from grokscope.figures.terminal import plain_table
from grokscope.sweeps import wording
from grokscope.sweeps.axes import label, levels
from grokscope.sweeps.differences import by_change
from grokscope.sweeps.result import Cohort
from grokscope.sweeps.summary import MOST_DESCRIBED, Summary

_MOST_CHANGES = 12
_MOST_COLUMNS = 5  # of a grid, which has to fit in 80 characters


def tables(summary: Summary) -> list[Table]:
    """Return the outcome of every cohort, and then the differences that no sentence gives."""
    is_told = len(by_change(summary.main_differences)) <= MOST_DESCRIBED
    return _outcomes(summary) + ([] if is_told else [_difference_table(summary)])


def _outcomes(summary: Summary) -> list[Table]:
    """Return a phase diagram if two settings vary, and otherwise a row for each cohort."""
    cohorts = summary.analysis.cohorts
    if len(summary.axes) == 2 and all(one.phases for one in cohorts):
        across, down = sorted(summary.axes, key=lambda axis: len(_labels(summary, axis)))
        if len(_labels(summary, across)) <= _MOST_COLUMNS and cohorts:
            return [_phase_diagram(summary, across, down)]
    return [_cohort_table(summary)] if len(cohorts) > 1 else []


def _labels(summary: Summary, axis: str) -> list[str]:
    return [label(value) for value in levels(summary.points.values(), axis)]


def _phase_diagram(summary: Summary, across: str, down: str) -> Table:
    cells = {}
    for runs, cohort in zip(summary.cohort_runs, summary.analysis.cohorts, strict=True):
        point = summary.points[runs.members[0].row["run"]]
        phases, steps = _phase_and_steps(cohort)
        cells[label(point.get(down)), label(point.get(across))] = f"{phases}\n{steps}"
    columns = _labels(summary, across)
    table = plain_table(down, *(f"{across}\n{column}" for column in columns), right=[])
    table.caption = "Each cell has the phase, and the median steps to 99% test accuracy."
    table.caption_justify = "left"
    for row in _labels(summary, down):
        table.add_row(row, *(cells.get((row, column), "-") for column in columns))
    return table


def _cohort_table(summary: Summary) -> Table:
    cohorts = summary.analysis.cohorts
    shown = {
        name: column
        for name, column in reversed(summary.columns.items())
        if column.terminal and any(name in one.means for one in cohorts)
    }
    has_phases = any(one.phases for one in cohorts)
    left = ["runs", "phase", "steps to 99%"] if has_phases else ["runs"]
    table = plain_table(*left, right=["generalised", *(str(c.terminal) for c in shown.values())])
    for one in cohorts:
        count = one.generalised.count
        means = (
            wording.number(one.means[name].value, column.format, name) if name in one.means else "-"
            for name, column in shown.items()
        )
        words = _phase_and_steps(one) if has_phases else ()
        share = f"{round(one.generalised.value * count)} of {count}"
        table.add_row(one.name, *words, "untested" if len(one.untested) == count else share, *means)
    return table


def _difference_table(summary: Summary) -> Table:
    rows = by_change(summary.main_differences)
    shown = {k: v for k, v in summary.measures.items() if any(k in row for row in rows.values())}
    table = plain_table("change", *(str(one.heading).lower() for one in shown.values()), right=[])
    for change, row in [*rows.items()][:_MOST_CHANGES]:
        cells = (
            "{} ({})".format(*wording.difference(row[name], one.format)) if name in row else "-"
            for name, one in shown.items()
        )
        table.add_row(change, *cells)
    table.caption = "Mean differences between runs with the same seeds, with 95% intervals."
    if len(rows) > _MOST_CHANGES:
        table.caption += f" The first {_MOST_CHANGES} of {len(rows)}: differences.csv has all."
    table.caption_justify = "left"
    return table


def _phase_and_steps(cohort: Cohort) -> tuple[str, str]:
    if not cohort.steps_to_generalise:
        return "-", "-"
    return wording.phase_counts(cohort.phases), wording.median_steps(cohort.steps_to_generalise)
