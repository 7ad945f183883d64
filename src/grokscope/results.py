"""What the results of all analyses have in common."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from html import escape
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

SOLVED = 0.99
"""The accuracy at which a set of examples counts as learned."""

Outcome: TypeAlias = Literal[
    "generalised", "partial", "memorised", "fitted", "unfitted", "undecided"
]
LEARNED = ("generalised", "fitted")
"""The outcomes of a model that gives the task's answers."""


_SUMMARY_LINES, _SUMMARY_WIDTH = 10, 100  # the terminal adds two lines, on where the rest is


class Result(BaseModel):
    model_config = ConfigDict(frozen=True)


class Rate(Result):
    """A share of trials, with its 95% interval."""

    value: float
    interval: tuple[float, float]
    count: int

    @classmethod
    def of(cls, outcomes: np.ndarray) -> Self:
        value = float(outcomes.mean())
        return cls(value=value, interval=wilson(value, len(outcomes)), count=len(outcomes))


class Estimate(Result):
    """A mean, median or difference, with its 95% interval."""

    value: float
    interval: tuple[float, float] | None
    """None when there are too few runs for one."""
    count: int


class Certificate(Result):
    lower_bound: float | None = None
    """A proven lower bound on the accuracy. None when none was computed."""
    reason: str | None = None
    """Why there is none, or what holds it back."""


class Verdict(Result):
    """An analysis in plain sentences."""

    headline: str
    findings: list[str]
    warnings: list[str]
    notes: list[str]
    """What had to be assumed about the model, and which analyses do not apply to it."""
    deep: bool = False
    """Whether the slow analyses are included."""

    def _summary(self) -> pd.DataFrame | None:
        """A small table to show under the sentences."""
        return None

    @property
    def details(self) -> str:
        """Every finding, note and warning, one to a line."""
        notes, warnings = (
            (f"Note: {n}" for n in self.notes),
            (f"Warning: {w}" for w in self.warnings),
        )
        return "\n".join([self.headline, *self.findings, *notes, *warnings])

    def __str__(self) -> str:
        return self.details

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        table = self._summary()
        html = _html(self.details.splitlines())
        return html + ("" if table is None else table.to_html(float_format="{:.3f}".format))


class Summary(Result):
    """The short answers, in words that need no manual. `Claims` says what each one holds."""

    learned: str
    how: str
    listing: str
    sure: list[str]
    proven: str
    advice: str
    assumed: list[str]
    """The notes on what had to be assumed about the model."""
    unknown: list[str]
    cautions: list[str]


class ModelVerdict(Verdict):
    """The verdict on one model, by the rules in `analyses/behaviour/outcome.py`."""

    outcome: Outcome
    explained: bool
    """Whether it has learned the task, and evidence from inside it shows how."""
    analyses: dict[str, str | None] = {}
    """Each analysis that the task allows, with the reason if it does not apply to this model."""
    summary: Summary | None = None
    """None only in an analysis that an earlier version saved."""

    def paragraphs(self) -> list[str]:
        """Return the summary. The program is the one paragraph that is indented.

        Until it fits in ten lines, evidence is left to `details`, and then notes. Warnings stay.
        """
        if not (summary := self.summary):
            return [self.headline, *(f"Warning: {one}" for one in self.warnings)]
        sure, assumed = summary.sure, summary.assumed
        while True:
            paragraphs = [*self._paragraphs(summary, sure, assumed)]
            prose = (one for one in paragraphs if not one.startswith(" "))
            if sum(len(textwrap.wrap(one, _SUMMARY_WIDTH)) for one in prose) <= _SUMMARY_LINES:
                return paragraphs
            if len(sure) > 1:
                sure = sure[1:]
            elif assumed:
                assumed = assumed[:-1]
            else:
                return paragraphs

    def _paragraphs(self, summary: Summary, sure: list[str], assumed: list[str]) -> Iterator[str]:
        cut = len(summary.assumed) - len(assumed)
        more = f"The details have {cut} more on what was assumed."
        labelled = {
            "": [summary.learned],
            "How: ": [summary.how],
            "    ": [summary.listing.strip("\n").replace("\n", "\n    ")],
            "How sure: ": [" ".join(sure)],
            "Proven: ": [summary.proven],
            "What may help: ": [summary.advice],
            "Note: ": [" ".join([*assumed, *[more] * bool(cut)])],
            "Warning: ": [one for one in self.warnings if one not in summary.cautions],
        }
        return (label + text for label, texts in labelled.items() for text in texts if text)

    def __str__(self) -> str:
        return "\n".join(self.paragraphs())

    def _repr_html_(self) -> str:
        rest = f"<details><summary>All findings</summary>{super()._repr_html_()}</details>"
        return _html(self.paragraphs()) + rest


def _html(paragraphs: Sequence[str]) -> str:
    first, *rest = map(escape, paragraphs)
    blocks = (f"<pre>{one}</pre>" if one.startswith(" ") else f"<p>{one}</p>" for one in rest)
    return f"<p><b>{first}</b></p>{''.join(blocks)}"


def spread(estimate: Estimate, style: str) -> str:
    """Format a value followed by its interval."""
    ends = " to ".join(format(end, style) for end in estimate.interval or ())
    return format(estimate.value, style) + (f" ({ends})" if ends else "")


def wilson(share: float, trials: float) -> tuple[float, float]:
    """The 95% interval of Wilson (1927), which stays sensible at 0 and 1."""
    pull = 1.959964**2 / trials
    centre, radius = share + pull / 2, math.sqrt(pull * (share * (1 - share) + pull / 4))
    low, high = (centre - radius) / (1 + pull), (centre + radius) / (1 + pull)
    return 0.0 if share == 0 else low, 1.0 if share == 1 else high


def at_least(bound: float) -> str:
    """Format a lower bound, rounded down."""
    return percent(bound) if bound in (0, 1) else f"{math.floor(bound * 1e4) / 1e4:.2%}"


def percent(share: float) -> str:
    """Format a share. Only exactly 1 is shown as 100%, and only exactly 0 as 0%."""
    if share in (0, 1):
        return f"{share:.0%}"
    if 0 < share < 0.001:
        return f"{share:.2%}" if share >= 0.0001 else "<0.01%"
    return f"{min(share, 0.9999):.2%}" if share > 0.999 else f"{share:.1%}"


class ByPairs(Result):
    train: float | None
    test: float | None
    all: float


class Score(Result):
    loss: ByPairs
    accuracy: ByPairs
