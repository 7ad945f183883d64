"""Given START, a list and MID, write the list in order."""

from typing import Any, Self

from grokscope.spec import EngineName, Options
from grokscope.tasks.base import Setup, Task
from grokscope.tasks.sequences.sorting import presets
from grokscope.tasks.sequences.sorting.settings import SortingHints, SortingRunSpec, SortingSettings


class SortingTask(Task):
    name, noun = "sort", "sorting"
    spec_type, settings_type, hints_type = SortingRunSpec, SortingSettings, SortingHints

    @classmethod
    def parse(cls, given: Any) -> Self | None:
        return cls() if isinstance(given, str) and given.strip().lower() == cls.name else None

    def complete(self, settings: Options, engine: EngineName) -> SortingRunSpec:
        return presets.complete(settings, engine)

    def ignored(self, settings: Options) -> set[str]:
        return {"model"} if settings.get("model") == "mlp" else set()

    def setup(self, spec: SortingRunSpec) -> Setup:
        from grokscope.tasks.sequences.sorting.setup import SortingSetup

        return SortingSetup(self, spec)
