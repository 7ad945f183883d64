"""A sweep's report: its figures, each with a sentence on how to read it."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd

from grokscope.analyses.sweep_row import Column
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.report.page import Page
from grokscope.runs import RunFolder
from grokscope.runs.records import Origin
from grokscope.sweeps import phases, wording
from grokscope.sweeps.axes import label, levels
from grokscope.sweeps.cohorts import CohortRuns
from grokscope.sweeps.diagrams import Diagrams
from grokscope.sweeps.differences import by_change
from grokscope.sweeps.part_figures import part_figures
from grokscope.sweeps.result import Cohort, Difference
from grokscope.sweeps.run_summaries import SEEDS, RunSummary
from grokscope.sweeps.summary import Summary

_MOST_SECTIONS = 8  # cohorts that get a section of their own
_MOST_CURVES = 100
_MOST_PANELS = 8
_MOST_FOUND = 2  # parts, in a run's row
_COMMON_MEASURES = {
    "generalised": ("Share that generalised", ".0%"),
    "grok_step": ("Median steps", "~s"),
}
_MEANINGS = {"grok_step": "The median steps to 99% test accuracy, in the runs that generalised"}


def page(summary: Summary, folder: Path | None = None) -> Page:
    """Build the page. Given the folder that will hold it, it links to the runs' own pages."""
    links = {} if folder is None else _links(summary.members, folder)
    cohorts, runs = summary.analysis.cohorts, summary.members
    sections = {
        "phases": [*_phase_figures(summary, links)],
        "curves": [*_overlays(summary)],
        "compared": [*_comparisons(cohorts, summary.columns)],
    }
    for i, (cohort_runs, cohort) in enumerate(
        zip(summary.cohort_runs[:_MOST_SECTIONS], cohorts, strict=False), 1
    ):
        figures = cohort_figures(cohort_runs, cohort)
        sections[str(i)] = [replace(one, name=f"{one.name}-{i}") for one in figures]
    shared = {
        name: value
        for name, value in (cohorts[0].settings.items() if cohorts else ())
        if value is not None and all(one.settings.get(name) == value for one in cohorts)
    }
    origin = Origin(["Sweep", summary.name, f"{len(runs):,} runs"], _varied(summary) | shared)
    tables: dict[str, dict[str, Column]] = {"": {}}
    for name, column in summary.columns.items():
        if column.heading and any(name in one.means for one in cohorts):
            tables.setdefault(column.table, {})[name] = column
    rows = [
        one.row
        | {"accuracy": one.row.get(one.columns.accuracy), "link": links.get(one.row["run"])}
        | {"phase": phases.phase_of(one.row, summary.phase_gap)}
        | {"generalised_at": phases.generalised_at(one.row)}
        | {"found": _found(one)}
        | {"values": [label(summary.points.get(one.row["run"], {}).get(a)) for a in summary.axes]}
        for one in runs
    ]
    values = {"runs": rows, "tables": tables, "detailed": _MOST_SECTIONS, "wording": wording}
    values |= {"measures": summary.measures, "differences": _difference_tables(summary)}
    values["usual_gap"] = phases.GAP
    values["kinds"] = [one.kind for one in summary.cohort_runs]
    return Page(__package__, "sweep.html", summary.analysis, origin, sections, values)


def cohort_figures(cohort_runs: CohortRuns, cohort: Cohort) -> list[Figure]:
    figures = [*_mean_curves(cohort_runs)]
    if parts := cohort_runs.parts:
        figures += part_figures(cohort, parts.kind, cohort_runs.curves("part_history"))
    return figures


def _difference_tables(summary: Summary) -> list[dict[str, dict[str, Difference]]]:
    """Return the table of the main measures, and that of all others."""
    main = summary.main_differences
    measures = {one.measure for one in main}
    return [by_change(main), by_change([x for x in summary.paired if x.measure not in measures])]


def _varied(summary: Summary) -> dict[str, str]:
    """List the values of the axes and of the seeds."""
    axes = {axis: levels(summary.points.values(), axis) for axis in summary.axes}
    seeds = {name: levels((one.row for one in summary.members), name) for name in SEEDS}
    return {name: ", ".join(map(label, values)) for name, values in (axes | seeds).items()}


def _found(run: RunSummary) -> str:
    """Name the first few parts that the run uses, to keep its row short."""
    texts = (x for name, x in run.row.items() if name.startswith("used_") and isinstance(x, str))
    names, kind = " ".join(texts).split(), run.columns.parts
    shown = ", ".join(map(kind.in_words if kind else str, names[:_MOST_FOUND]))
    return shown + (f" and {len(names) - _MOST_FOUND} more" if len(names) > _MOST_FOUND else "")


def _links(members: Sequence[RunSummary], folder: Path) -> dict[str, str]:
    """Return the relative address of each run's page, for the runs that have one."""
    links = {}
    for one in members:
        report = RunFolder(Path(one.row["path"])).report
        with suppress(OSError, ValueError):  # on Windows, no relative path leads to another drive
            if report.is_file():
                links[one.row["run"]] = quote(Path(os.path.relpath(report, folder)).as_posix())
    return links


def _phase_figures(summary: Summary, links: Mapping[str, str]) -> Iterator[Figure]:
    """Draw the runs against the two settings with the most values, once for each of the rest."""
    points, gap = summary.points, summary.phase_gap
    by_size = sorted(summary.axes, key=lambda axis: -len(levels(points.values(), axis)))
    drawn, rest = by_size[:2], by_size[2:]
    panels = defaultdict(list)
    for one in summary.members:
        if point := points.get(one.row["run"]):
            panels["".join(f"{axis} {label(point.get(axis))}. " for axis in rest)].append(one)
    known = {k: runs for k, runs in panels.items() if any("test_90_step" in r.row for r in runs)}
    for i, (where, runs) in enumerate([*known.items()][:_MOST_PANELS] if drawn else []):
        diagrams, suffix = Diagrams(runs, points, links, gap), f"-{i + 1}" if i else ""
        if len(known) > _MOST_PANELS:
            where += f"One of the first {_MOST_PANELS} of {len(known)} such pictures. "
        if len(drawn) == 2:
            yield Figure(
                f"phases{suffix}",
                diagrams.phase_grid(*drawn),
                f"{where}Each run's phase, as a stripe in its cell. Grokking means that the test "
                f"accuracy reaches 90% over {gap:,} steps after the training accuracy.",
            )
            yield Figure(
                f"steps_to_generalise{suffix}",
                diagrams.steps_grid(*drawn),
                f"{where}Each run's steps to generalise. A cross marks one that never did.",
            )
        yield Figure(
            f"steps_by_{drawn[0]}{suffix}",
            diagrams.steps_against(*drawn),
            f"{where}Each mark is a run, and a line joins the medians. A triangle never got there, "
            "and stands at its last step. It counts as the slowest, so there is no median where "
            "half are triangles. Marks at one value are spread sideways.",
        )


def _overlays(summary: Summary) -> Iterator[Figure]:
    """Draw the test curves of all runs together, once for each setting that varies."""
    runs = [one for one in summary.members if one.history is not None]
    if len(runs) < 2:
        return
    chosen = np.random.default_rng(0).permutation(len(runs))[:_MOST_CURVES]
    diagrams = Diagrams([runs[i] for i in sorted(chosen)], summary.points, {})
    which = "each run" if len(runs) <= _MOST_CURVES else f"{_MOST_CURVES} runs drawn at random"
    for axis in summary.axes[:3] or [""]:
        for what in "accuracy", "loss":
            if plot := diagrams.overlay(f"test_{what}", axis or None):
                caption = f"The test {what} of {which}" + (f", by {axis}." if axis else ".")
                yield Figure(f"{what}_by_{axis or 'run'}", plot, caption)


def _comparisons(cohorts: Sequence[Cohort], columns: Mapping[str, Column]) -> Iterator[Figure]:
    own = {name: column.chart for name, column in columns.items() if column.chart}
    starts = {one.name.partition(", ")[0] for one in cohorts}
    shared = f"{starts.pop()}, " if len(starts) == 1 else ""  # which would leave less room
    for measure, (title, number) in (_COMMON_MEASURES | own).items():
        values = {
            one.name.removeprefix(shared): found
            for one in cohorts
            if (found := one.means.get(measure, getattr(one, measure, None)))
            if measure not in _COMMON_MEASURES or len(one.untested) < one.generalised.count
        }
        if len(values) > 1:
            plot = charts.dots(values, ("Runs", title), number)
            yield Figure(
                measure, plot, f"{_MEANINGS.get(measure, title)}. The bars are 95% intervals."
            )


def _mean_curves(cohort_runs: CohortRuns) -> Iterator[Figure]:
    if (history := cohort_runs.curves("history")) is not None:
        count = len(history.index.unique("run"))
        runs = f"{count} run{'s' * (count > 1)}" + " that learned the task" * (
            not cohort_runs.averages_all
        )
        for draw, what in (charts.accuracies, "accuracy"), (charts.losses, "loss"):
            by_step = history[[f"train_{what}", f"test_{what}"]].groupby("step")
            ends = {k: by_step.quantile(q).stack() for k, q in (("low", 0.1), ("high", 0.9))}
            bands = pd.DataFrame(ends).rename_axis(["step", "series"]).reset_index()
            bands["series"] = bands["series"].str.removesuffix(f"_{what}")
            means = draw(by_step.mean().reset_index())
            plot = charts.with_bands(means, bands.query("low > 0"), charts.SERIES)
            yield Figure(
                what,
                plot,
                f"Mean {what} of {runs}, with a band from the 10th to the 90th percentile.",
            )
