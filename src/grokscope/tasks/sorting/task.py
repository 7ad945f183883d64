"""Given START, a list and MID, write the list in order."""

from typing import Any, Self

from grokscope.spec import EngineName, Options
from grokscope.tasks.base import Analyser, ForeignModel, Match, Setup, Task
from grokscope.tasks.sorting import presets
from grokscope.tasks.sorting.settings import SortingHints, SortingRunSpec, SortingSettings


class SortingTask(Task):
    name, noun = "sort", "sorting"
    spec_type, settings_type, hints_type = SortingRunSpec, SortingSettings, SortingHints
    recognised = (
        "Sorters can be read only if they have TransformerLens's names for their weights, and a "
        "separator between the list and its answer. If it is one that sorts badly, give its "
        "length, values and start."
    )

    @classmethod
    def parse(cls, given: Any) -> Self | None:
        return cls() if isinstance(given, str) and given.strip().lower() == cls.name else None

    def complete(self, settings: Options, engine: EngineName) -> SortingRunSpec:
        return presets.complete(settings, engine)

    def ignored(self, settings: Options) -> set[str]:
        return {"model"} if settings.get("model") == "mlp" else set()

    def setup(self, spec: SortingRunSpec) -> Setup:
        from grokscope.tasks.sorting.setup import SortingSetup

        return SortingSetup(self, spec)

    @classmethod
    def analyser(cls) -> Analyser:
        from grokscope.tasks.sorting.analyser import SortingAnalyser

        return SortingAnalyser()

    @classmethod
    def match(cls, foreign: ForeignModel) -> Match | None:
        from grokscope.tasks.sorting.foreign.match import match

        return match(foreign, cls())
