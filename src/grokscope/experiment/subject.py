"""A task and the settings to learn it by: all that differs between the kinds of run."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Self, TypeAlias

from grokscope.analysis.result import Verdict
from grokscope.runs import Checkpoint, RunFolder, Weights
from grokscope.spec import CompositionSpec, SortingSpec, Task

Snapshots: TypeAlias = Iterable[tuple[int, Weights]]


class Subject(ABC):
    spec: CompositionSpec | SortingSpec
    analysis_type: ClassVar[type[Verdict]]
    has_small_batches: ClassVar[bool] = False
    """Whether a measurement costs much more than a step."""
    curves_type: ClassVar[Any]
    """A named tuple of tables, with `history` first."""

    @abstractmethod
    def __init__(self, spec: Any, task: Task) -> None: ...

    @classmethod
    def read(cls, spec: Any, folder: RunFolder) -> Self:
        """The reverse of `save`."""
        return cls(spec, spec.task)

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of elements, or of values."""

    @property
    @abstractmethod
    def task(self) -> Any:
        """What an engine trains on."""

    @abstractmethod
    def describe(self) -> str:
        """What completes "Training on"."""

    @abstractmethod
    def cautions(self) -> list[str]:
        """What to say before training."""

    @abstractmethod
    def is_done(self, at: Checkpoint) -> bool:
        """The preset's reason to stop."""

    @abstractmethod
    def circuit(self, weights: Weights) -> Any: ...

    @abstractmethod
    def trace(self, earlier: Snapshots, step: int, circuit: Any) -> Any:
        """The curves through the snapshots, which end at `step` with `circuit`."""

    @abstractmethod
    def explain(self, circuit: Any, curves: Any, *, deep: bool) -> Verdict: ...

    def save(self, folder: RunFolder) -> None:  # noqa: B027 (most tasks follow from their settings)
        """Store whatever the settings do not determine."""

    def has_same_data(self, other: "Subject") -> bool:
        """Given that the settings are the same."""
        return True

    def should_stop(self, at: Checkpoint) -> bool:
        return self.spec.stops_early and at.is_measured and self.is_done(at)
