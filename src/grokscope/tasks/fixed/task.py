"""A task whose examples are the cells of one table."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from grokscope.spec import Options
from grokscope.tasks.base import Task
from grokscope.tasks.fixed import presets
from grokscope.tasks.fixed.settings import FixedSettings

if TYPE_CHECKING:
    from grokscope.models.network import Network


class FixedTask(Task):
    settings_type = FixedSettings
    own_split: np.ndarray | None = None
    """The cells to train on, if the task came with a split."""

    @property
    @abstractmethod
    def values(self) -> np.ndarray:
        """The right answers, with one axis for each input and -1 where there is none."""

    @property
    @abstractmethod
    def classes(self) -> int: ...

    @abstractmethod
    def twin_classes(self) -> np.ndarray:
        """Give the same number to cells that reveal one another's answers, and -1 to empty ones."""

    @abstractmethod
    def circuit(self, network: Network, train_mask: np.ndarray | None) -> Any:
        """Return a network of this task in the form that its `Analyser` takes."""

    def ignored(self, settings: Options) -> set[str]:
        return presets.inapplicable(settings)
