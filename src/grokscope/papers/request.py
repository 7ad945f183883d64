"""A run that a recipe needs."""

from typing import NamedTuple

from grokscope.spec import Options

SORT = "sort"


class RunRequest(NamedTuple):
    """A task, and the settings that differ from the preset."""

    task: str
    settings: Options
    own_sweep: str | None = None

    @property
    def sweep(self) -> str:
        """The name of the sweep that stores the run. All recipes share it."""
        if self.own_sweep or self.task != SORT:
            return self.own_sweep or "groups"
        return "zero-layer" if self.settings.get("layers") == 0 else "sorters"
