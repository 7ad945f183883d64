"""What the shared code asks of a task. docs/architecture.md has a worked example.

A `Task` is what the user names, and imports no PyTorch. It leads to the two heavy parts: a `Setup`
for training and an `Analyser` for what follows. Subclass all three to inherit the defaults.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from typing_extensions import TypedDict

from grokscope.errors import GrokscopeError
from grokscope.spec import EngineName, Options, OwnParts, RunSpec

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from rich.console import RenderableType
    from torch import nn

    from grokscope.report.page import Page
    from grokscope.results import Verdict
    from grokscope.runs import Checkpoint, Weights
    from grokscope.runs.records import Origin
    from grokscope.tasks.sweep_row import SweepColumns, SweepRow
    from grokscope.training.data import Data


class _Nothing(TypedDict):
    pass


class Task(Protocol):
    name: str
    """As the user would type it. It names folders too."""
    noun: ClassVar[str]
    """The kind of task in a message, as in "a group"."""
    spec_type: ClassVar[type[RunSpec]]
    settings_type: ClassVar[type] = _Nothing
    """A TypedDict of the task's own settings. They become flags, with their docstrings as help."""
    hints_type: ClassVar[type] = _Nothing
    """The same for hints about someone else's model."""
    recognised: ClassVar[str | None] = None
    """A sentence on which models `match` can read, for when no task is found in one."""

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

    @classmethod
    def analyser(cls) -> Analyser: ...

    @classmethod
    def reads_folder(cls, path: Path) -> bool:
        """Whether this is a run folder of another project that `match` can read."""
        return False

    @classmethod
    def is_requested(cls, foreign: ForeignModel) -> bool:
        """Whether the user's arguments say that the model is of this kind of task."""
        has_own_hint = bool(foreign.hints.keys() & cls.hints_type.__annotations__.keys())
        return has_own_hint or isinstance(foreign.task, cls)

    @classmethod
    def match(cls, foreign: ForeignModel) -> Match | None:
        """Read someone else's model as one of this kind of task. None if it cannot be one."""
        return None


class Setup(Protocol):
    """A task with all of its settings: the data, the model, and when to stop."""

    task: Task
    spec: RunSpec
    parts: OwnParts = OwnParts()
    """Set from outside, if the user gave any."""

    @property
    def data(self) -> Data: ...

    def initial_model(self) -> nn.Module: ...

    def circuit(self, weights: Weights) -> Any:
        """Return the model with these weights in the form that the `Analyser` takes."""

    def snapshot_circuit(self, weights: Weights) -> Any:
        """Return the same for a point of a curve, which may be computed with less precision."""
        return self.circuit(weights)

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


class Analyser(Protocol):
    """From a circuit to its curves, analysis, page and row in a sweep."""

    activity: ClassVar[str]
    """The words that follow "This model", as in "multiplies in a group"."""
    analysis_type: ClassVar[type[Verdict]]
    curves_type: ClassVar[Any]
    """A named tuple of tables. The first is `history`, and a run stores the others as CSV."""
    sweep_columns: ClassVar[SweepColumns]

    def curves(self, circuits: Iterable[tuple[int, Any]], final: Any) -> Any:
        """Measure the circuit of each step. `final` is that of the trained model."""

    def explain(self, circuit: Any, curves: Any, notes: Sequence[str], *, deep: bool) -> Verdict:
        """Analyse a trained model. `curves` is None if only its final weights are known."""

    def page(
        self, analysis: Any, circuit: Any, curves: Any, origin: Origin, examples: Sequence[Any]
    ) -> Page:
        """Lay out the report. `examples` are inputs on which to show the model at work."""

    def sweep_row(self, analysis: Any, tables: Mapping[str, pd.DataFrame]) -> SweepRow:
        """Reduce a run to what a sweep compares. `tables` are its known curves, by name."""

    def example(self, circuit: Any, given: Sequence[int]) -> dict[str, Any]:
        """Run the model on one input of the user's, and return the result as JSON."""
        raise GrokscopeError(f"This model {self.activity}, so it takes no list.")

    def details(self, analysis: Any, examples: Sequence[dict[str, Any]]) -> list[RenderableType]:
        """Return the tables and lines that the terminal shows under the verdict."""
        return []


class ForeignModel(NamedTuple):
    """A model that was trained elsewhere, and what the user says about it."""

    name: str
    model: Any
    """A module, a function, the content of a file, or the path of another project's run folder."""
    hints: Options
    task: Task | None = None
    train_split: Any = None


class Match(NamedTuple):
    """A foreign model, read as a model of one task."""

    task: Task
    circuit: Any
    read_checkpoint: Callable[[Any], Any]
    """Returns the circuit of an earlier checkpoint, read in the same way."""
    notes: Sequence[str]
    """What had to be assumed."""
    remark: str | None = None
    """What the headline must add: that the task was inferred, or that the model does another."""
    true_accuracies: Callable[[Any], Mapping[str, float]] | None = None
    """Scores a checkpoint with all of its logits, if the circuit leaves some out."""
    folder: ForeignRun | None = None


class ForeignRun(NamedTuple):
    """What another project's run folder holds besides the weights."""

    config: Options
    """Its settings, as they are stored."""
    settings: Options
    """The same under our names."""
    read_log: Callable[[], dict[str, pd.DataFrame]]
    """Returns the curves that it logged, by our names for them."""
