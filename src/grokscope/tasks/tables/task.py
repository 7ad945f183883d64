"""A task whose examples are the cells of one table."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from grokscope.groups import Group
from grokscope.groups.specs import known_name
from grokscope.models.registry import architecture
from grokscope.spec import Options
from grokscope.tables.table import Table
from grokscope.tasks.base import Setup, Task
from grokscope.tasks.tables import presets
from grokscope.tasks.tables.settings import FixedRunSpec, FixedSettings


class FixedTask(Task):
    settings_type = FixedSettings
    own_split: np.ndarray | None = None
    """The cells to train on, if the task came with a split."""

    is_group: ClassVar[bool] = False
    """Whether the table is that of `whole_group`, under the group's own labels."""

    @property
    @abstractmethod
    def table(self) -> Table: ...

    @property
    @abstractmethod
    def whole_group(self) -> Group | None:
        """The group whose whole table this is, or holds under other labels."""

    @property
    def values(self) -> np.ndarray:
        """The right answers, with one axis for each input and -1 where there is none."""
        return self.table.values

    @property
    def classes(self) -> int:
        return self.table.n_values

    @property
    def structure_kind(self) -> str:
        return "group" if self.is_group else self.table.structure.kind

    @property
    def group_name(self) -> str | None:
        """A name from which `grokscope.group` builds the table's group, if one is known."""
        return known_name(self.whole_group) if self.whole_group else self.table.structure.group_name

    @abstractmethod
    def twin_classes(self) -> np.ndarray:
        """Give the same number to cells that reveal one another's answers, and -1 to empty ones."""

    @abstractmethod
    def describe(self, trained: int) -> str:
        """Return the words that follow "Training on", given the number of training examples."""

    @abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """Return the table as a run stores it."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, name: str, arrays: Mapping[str, np.ndarray]) -> Self: ...

    def setup(self, spec: FixedRunSpec, stored: Mapping[str, np.ndarray] | None = None) -> Setup:
        from grokscope.tasks.tables.setup import FixedSetup  # which loads PyTorch

        return FixedSetup(self, spec, stored)

    @classmethod
    def restore(cls, spec: Any, read_arrays: Callable[[], dict[str, np.ndarray]]) -> Setup:
        arrays = read_arrays()
        return cls.from_arrays(spec.task_name, arrays).setup(spec, arrays)

    def ignored(self, settings: Options) -> set[str]:
        return architecture(presets.model_of(settings)).lacks
