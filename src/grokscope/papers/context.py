"""A recipe's inputs: its finished models, each read once, and the rules of agreement."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from grokscope.experiment.analysed import AnalysedModel
from grokscope.figures.figure import Figure, Figures
from grokscope.papers.agreement import Agreement
from grokscope.papers.request import RunRequest
from grokscope.papers.stores import ModelStore
from grokscope.sweeps.run_summaries import RunSummary


class NotRunError(Exception):
    """A model that a recipe cannot do without is missing."""


class RecipeContext:
    runs: Sequence[RunRequest]
    """The runs that the current recipe may use."""
    agreement: Agreement
    used: list[Path]
    """The models that the current recipe has read."""

    def __init__(self, store: ModelStore) -> None:
        self._store = store
        self._models: dict[Path, AnalysedModel] = {}
        self._summary = cache(store.summary)
        self._figures: Callable[[Any], Figures] = cache(lambda model: model.page().figures)

    def start_recipe(self, runs: Sequence[RunRequest], *, deep: bool, is_reduced: bool) -> None:
        """Start on a recipe. `is_reduced` says that its runs are smaller than its paper's."""
        self.runs, self._deep, self.used = runs, deep, []
        source = self._store.source
        is_papers = source in ("paper", "authors") and not is_reduced
        self.agreement = Agreement(source == "authors", is_papers)

    def find(self, request: RunRequest) -> AnalysedModel | None:
        if path := self._locate(request):
            if path not in self._models:
                self._models[path] = self._store.model(path, request)
            return self._models[path]
        return None

    def model(self, request: RunRequest) -> AnalysedModel:
        if not (model := self.find(request)):
            raise NotRunError
        return model

    def figures(self, request: RunRequest, *names: str) -> list[Figure]:
        """Return figures of a model's own report. A name that ends in a dash is a prefix."""
        figures = self._figures(self.model(request))
        return [
            figure
            for name in names
            for own, figure in figures.items()
            if own == name or (name.endswith("-") and own.startswith(name))
        ]

    def summaries(self, runs: Sequence[RunRequest]) -> list[RunSummary]:
        """Return the row and curves of each of these runs that is finished."""
        found = (self._summary(path, self._deep) for path in map(self._locate, runs) if path)
        return [one for one in found if one.row["status"] == "done"]

    def _locate(self, request: RunRequest) -> Path | None:
        path = self._store.locate(request) if request in self.runs else None
        if path and path not in self.used:
            self.used.append(path)
        return path
