"""What an analysis gives a sweep: part of a row for each run, and how to show its columns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd


class SweepRow(NamedTuple):
    values: Mapping[str, Any]
    """Text under a name that starts with `used_` is shown as what the run was found to use."""
    history: pd.DataFrame | None = None
    """Curves to compare, indexed by step. Loss and accuracy are there already."""
    parts: tuple[dict[str, Any], ...] = ()
    """A row for each named part that a model may use. `PartKind` lists its keys."""
    part_history: pd.DataFrame | None = None
    """Indexed by step, with a column for each measure and part."""

    def joined(self, other: "SweepRow") -> "SweepRow":
        history = self.history if other.history is None else other.history
        if self.history is not None and other.history is not None:
            history = self.history.join(other.history).ffill()
        with_parts = other if other.parts else self
        values = {**self.values, **other.values}
        return SweepRow(values, history, with_parts.parts, with_parts.part_history)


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


class PartKind(NamedTuple):
    """What a model's named parts are, such as irreps, for a sweep to say which its runs learn.

    A part's row has its name under `noun`, whether it is `key` and `used`, its `learned_step` or
    None, its `strength` and its `traits`. The run's own row has the `key_count`.
    """

    noun: str
    plural: str
    """It also names the sweep's CSV file of parts, and their field in a cohort's JSON."""
    strength: str
    """The measure that makes a part key. `part_history` has it too."""
    key_above: float
    learned_above: float
    """The strength that a part keeps from its `learned_step` on."""
    thresholds: Sequence[float] = ()
    """Other choices of `key_above`, to show how much that one matters."""
    traits: Sequence[str] = ()
    """What is the same in every run, such as a dimension."""
    in_words: Callable[[str], str] = str
    """A part's name in a sentence."""

    @property
    def strength_name(self) -> str:
        return self.strength.replace("_", " ")


class SweepColumns(NamedTuple):
    columns: Mapping[str, Column]
    accuracy: str = ""
    """The column to show as a run's accuracy. Whoever names it decides the next two as well."""
    averages_all_runs: bool = False
    """Whether the means include the runs that did not generalise."""
    names_model: bool = True
    """Whether a cohort's name says which architecture it has."""
    parts: PartKind | None = None

    def joined(self, other: "SweepColumns") -> "SweepColumns":
        lead = other if other.accuracy else self
        columns = {**self.columns, **other.columns}
        return lead._replace(columns=columns, parts=other.parts or self.parts)
