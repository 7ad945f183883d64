"""What a recipe works with: its finished models, each read once, and the rules of agreement."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from grokscope.experiment.case import Case
from grokscope.papers.judge import Judge
from grokscope.papers.recipe import Recipe, Wanted
from grokscope.papers.shelves import Shelves
from grokscope.report.cases import page_of
from grokscope.report.figure import Figure, Figures
from grokscope.sweeps.members import Member


class NotRunError(Exception):
    """A model that a recipe cannot do without is missing."""


class Bench:
    used: list[Path]
    """By the current recipe."""

    def __init__(self, shelves: Shelves) -> None:
        self._shelves = shelves
        self.judge = Judge(shelves.source == "authors", shelves.source in ("paper", "authors"))
        self._cases: dict[Path, Case[Any, Any, Any]] = {}
        self._member = cache(shelves.member)
        self._figures: Callable[[Any], Figures] = cache(lambda case: page_of(case).figures)

    def begin(self, recipe: Recipe) -> None:
        self._recipe, self.used = recipe, []

    def find(self, wanted: Wanted) -> Case[Any, Any, Any] | None:
        if path := self._locate(wanted):
            if path not in self._cases:
                self._cases[path] = self._shelves.case(path, wanted)
            return self._cases[path]
        return None

    def case(self, wanted: Wanted) -> Case[Any, Any, Any]:
        if not (case := self.find(wanted)):
            raise NotRunError
        return case

    def figures(self, wanted: Wanted, *names: str) -> list[Figure]:
        """Of a model's own report. A name that ends in a dash stands for all that begin so."""
        figures = self._figures(self.case(wanted))
        return [
            figure
            for name in names
            for own, figure in figures.items()
            if own == name or (name.endswith("-") and own.startswith(name))
        ]

    def members(self, runs: Sequence[Wanted]) -> list[Member]:
        """Those that are finished, each reduced to a row and its curves."""
        found = (self._member(path, self._recipe.deep) for path in map(self._locate, runs) if path)
        return [one for one in found if one.row["status"] == "done"]

    def _locate(self, wanted: Wanted) -> Path | None:
        path = self._shelves.locate(wanted) if wanted in self._recipe.runs else None
        if path and path not in self.used:
            self.used.append(path)
        return path
