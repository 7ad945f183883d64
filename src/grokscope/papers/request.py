"""A run that a recipe needs."""

from typing import NamedTuple

from grokscope.spec import Options

SORT = "sort"


class RunRequest(NamedTuple):
    """A run, by what sets it apart from its preset."""

    task: str
    settings: Options

    @property
    def sweep(self) -> str:
        """The sweep that holds it, for all recipes."""
        if self.task != SORT:
            return "groups"
        return "zero-layer" if self.settings.get("layers") == 0 else "sorters"
