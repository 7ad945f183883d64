"""What the shared code asks of a task. docs/architecture.md has a worked example.

A `Task` is what the user names, and imports no PyTorch. With its settings it becomes a `Setup`,
which gives the examples and the model. Neither knows any analysis.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

from typing_extensions import TypedDict

from grokscope.spec import EngineName, Options, OwnParts, RunSpec

if TYPE_CHECKING:
    import numpy as np
    from torch import nn

    from grokscope.runs import Checkpoint
    from grokscope.training.data import Data


class _Nothing(TypedDict):
    pass


def plain_name(given: Any) -> str:
    """Return a name in lower case, with single spaces between its words. Empty if it is no text."""
    return re.sub(r"[\s_-]+", " ", given.strip().lower()) if isinstance(given, str) else ""


class Task(Protocol):
    name: str
    """As the user would type it. It names folders too."""
    noun: ClassVar[str]
    """The kind of task in a message, as in "a group"."""
    source: ClassVar[str] = "table"
    """What `digest` stands for, in a message."""
    spec_type: ClassVar[type[RunSpec]]
    settings_type: ClassVar[type] = _Nothing
    """A TypedDict of the task's own settings. They become flags, with their docstrings as help."""
    hints_type: ClassVar[type] = _Nothing
    """The same for hints about someone else's model."""

    @classmethod
    def parse(cls, given: Any) -> Self | None:
        """Return the task that a name, file or object stands for, or None if of another kind."""

    @property
    def digest(self) -> str:
        """A hash of whatever the name and the settings do not determine, such as a table."""
        return ""

    def complete(self, settings: Options, engine: EngineName) -> RunSpec:
        """Fill in the settings that the user left out. Refuse impossible ones."""

    def ignored(self, settings: Options) -> set[str]:
        """Name the shared settings that a sweep should leave out of a run with these settings."""
        return set()

    def setup(self, spec: Any) -> Setup:
        """Prepare a new run."""

    @classmethod
    def restore(cls, spec: Any, read_arrays: Callable[[], dict[str, np.ndarray]]) -> Setup:
        """Prepare a stored run. `read_arrays` returns what its `Setup.arrays` gave."""
        return cls().setup(spec)


class Setup(Protocol):
    """A task with all of its settings: the data, the model, and when to stop."""

    task: Task
    spec: RunSpec
    parts: OwnParts = OwnParts()
    """Set from outside, if the user gave any."""

    @property
    def data(self) -> Data: ...

    def initial_model(self) -> nn.Module: ...

    def describe(self) -> str:
        """Return the words that follow "Training on"."""

    def warnings(self) -> list[str]:
        """Return what the user should know before training starts."""
        return []

    def notes(self, checkpoint: Checkpoint) -> list[str]:
        """Return what a reader of the analysis should know about the training."""
        return []

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the data that the run has to store because its settings do not determine it."""
        return {}

    def is_done(self, checkpoint: Checkpoint) -> bool:
        """Whether a run that may stop early has trained enough."""
        return False
