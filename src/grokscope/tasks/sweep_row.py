"""What a task contributes to a sweep: a row for each run, and how to show its columns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd


class SweepRow(NamedTuple):
    values: dict[str, Any]
    """The run's columns, which include `generalised`."""
    history: pd.DataFrame | None
    """Loss and accuracy, indexed by step."""
    irreps: tuple[dict[str, Any], ...] = ()
    """A row for each irrep, if the task has any."""
    irrep_history: pd.DataFrame | None = None
    """Indexed by step, with a column for each measure and irrep."""


class Column(NamedTuple):
    """A column whose mean is taken over seeds."""

    heading: str | None
    """None leaves it off the page."""
    format: str
    table: str = ""
    """The caption of the page's table that shows it. The first table has none."""
    terminal: str | None = None
    """Its heading in the terminal, if it is shown there."""
    chart: tuple[str, str] | None = None
    """An axis title and its number format, for a chart that compares settings."""
    sentence: str | None = None
    """Its name in a finding that gives its mean, as in "the mean ... is"."""
    is_score: bool = False
    """Whether it is at most 1, although it is not shown as a percentage."""
    least: float = 0

    @property
    def is_share(self) -> bool:
        return self.is_score or self.format.endswith("%")


class SweepColumns(NamedTuple):
    columns: Mapping[str, Column]
    accuracy: str
    """The column to show as a run's accuracy."""
    averages_all_runs: bool = False
    """Whether the means include the runs that did not generalise."""
    names_model: bool = True
    """Whether a cohort's name says which architecture it has."""
