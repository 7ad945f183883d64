"""Given a and b in a finite group, predict ab."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from grokscope import groups
from grokscope.groups import Group
from grokscope.spec import EngineName, Options
from grokscope.tasks.base import Analyser, ForeignModel, Match
from grokscope.tasks.fixed.task import FixedTask
from grokscope.tasks.group import presets
from grokscope.tasks.group.settings import GroupHints, GroupRunSpec, GroupSettings
from grokscope.tasks.stored_group import group_from_arrays, table_digest

if TYPE_CHECKING:
    from grokscope.models.network import Network
    from grokscope.tasks.group.circuit import Circuit
    from grokscope.tasks.group.setup import GroupSetup

_PAIR_HINTS = {"template", "input_offset", "output_offset", "hidden"}


class GroupTask(FixedTask):
    noun = "a group"
    spec_type, settings_type, hints_type = GroupRunSpec, GroupSettings, GroupHints

    def __init__(self, group: Group, *, is_numbered: bool = False) -> None:
        self.group, self.name = group, group.name
        self.is_numbered = is_numbered
        """Whether the task is a formula or a `Table`, which gives each element its number."""

    @classmethod
    def parse(cls, given: Any) -> Self:
        return cls(groups.group(given))

    @cached_property
    def digest(self) -> str:
        return table_digest(self.group)

    def complete(self, settings: Options, engine: EngineName) -> GroupRunSpec:
        return presets.complete(self.group, settings, engine)

    @property
    def values(self) -> np.ndarray:
        return self.group.table

    @property
    def classes(self) -> int:
        return self.group.order

    def twin_classes(self) -> np.ndarray:
        """A pair that commutes is the twin of its mirror."""
        cells = np.arange(self.values.size).reshape(self.values.shape)
        lower = np.where(self.values == self.values.T, np.minimum(cells, cells.T), cells)
        return np.unique(lower, return_inverse=True)[1].reshape(cells.shape)

    def circuit(self, network: "Network", train_mask: np.ndarray | None) -> "Circuit":
        from grokscope.tasks.group.circuit import Circuit

        return Circuit(network, self.group, train_mask)

    def setup(self, spec: GroupRunSpec) -> "GroupSetup":
        from grokscope.tasks.group.setup import GroupSetup

        return GroupSetup(self, spec)

    @classmethod
    def restore(
        cls, spec: GroupRunSpec, read_arrays: Callable[[], dict[str, np.ndarray]]
    ) -> "GroupSetup":
        from grokscope.tasks.group.setup import GroupSetup

        arrays = read_arrays()
        return GroupSetup(cls(group_from_arrays(spec.group, arrays)), spec, arrays)

    @classmethod
    def analyser(cls) -> Analyser:
        from grokscope.tasks.group.analyser import GroupAnalyser

        return GroupAnalyser()

    @classmethod
    def reads_folder(cls, path: Path) -> bool:
        from grokscope.tasks.group.foreign.authors import is_authors_folder

        return is_authors_folder(path)

    @classmethod
    def is_requested(cls, foreign: ForeignModel) -> bool:
        is_folder, has_split = isinstance(foreign.model, Path), foreign.train_split is not None
        has_hint = bool(foreign.hints.keys() & _PAIR_HINTS)
        return is_folder or has_split or has_hint or super().is_requested(foreign)

    @classmethod
    def match(cls, foreign: ForeignModel) -> Match | None:
        from grokscope.tasks.group.foreign.match import match

        return match(foreign, cls)
