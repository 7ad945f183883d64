"""A reproduction, as a typed value."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, TypeAlias

import pandas as pd

from grokscope.results import Result, Verdict

Status: TypeAlias = Literal["agrees", "differs", "not comparable", "not run"]


class Claim(Result):
    """One value or statement of a paper, beside ours."""

    what: str
    printed: str
    ours: str | None
    status: Status
    rule: str
    """What counts as agreement, or why nothing could."""
    row: str | None = None
    """For a cell of a table, in which `what` is the column."""


class Reproduced(Result):
    """What one recipe found."""

    name: str
    title: str
    verdict: str
    notes: list[str]
    claims: list[Claim]
    runs: list[str]
    """The paths of the models that it used."""


class ReproductionAnalysis(Verdict):
    """The papers' values beside ours. See docs/reproduction.md."""

    source: Literal["quick", "paper", "tiny", "authors"]
    recipes: list[Reproduced]

    def table(self) -> pd.DataFrame:
        """One row for each claim."""
        rows = [{"recipe": one.name} | dict(claim) for one in self.recipes for claim in one.claims]
        return pd.DataFrame(rows, columns=["recipe", "row", *list(Claim.model_fields)[:-1]])

    def _summary(self) -> pd.DataFrame | None:
        table = self.table().drop(columns="recipe").dropna(axis=1, how="all")
        return table if len(self.recipes) == 1 and len(table) else None


def grid(claims: Iterable[Claim]) -> dict[str, dict[str, Claim]]:
    """Arrange the claims that are cells of a table by row and column."""
    rows: dict[str, dict[str, Claim]] = {}
    for claim in claims:
        if claim.row:
            rows.setdefault(claim.row, {})[claim.what] = claim
    return rows


def tally(claims: Iterable[Claim]) -> str:
    counts = Counter(claim.status for claim in claims)
    if not (judged := counts["agrees"] + counts["differs"]):
        return "No printed value applies." if counts["not comparable"] else "Not run."
    if judged == 1:
        return f"Ours {'agrees with' if counts['agrees'] else 'differs from'} what is printed."
    return f"Ours agrees with what is printed on {counts['agrees']:,} of {judged:,} points."
