"""What an analysis is. docs/architecture.md has a worked example."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import pandas as pd

from grokscope.analyses.sweep_row import SweepColumns, SweepRow

if TYPE_CHECKING:
    from rich.console import RenderableType

    from grokscope.figures.figure import Figure
    from grokscope.results import Result
    from grokscope.runs import Checkpoint
    from grokscope.spec import RunSpec
    from grokscope.tasks.base import Task

Rows: TypeAlias = Mapping[str, Sequence[Mapping[str, Any]]]
"""For each of some curves, its rows at one step."""


class Curves(dict[str, pd.DataFrame]):
    """Tables with a column `step`, by name. Each is also an attribute, as in `curves.history`."""

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class Known(NamedTuple):
    """What an analysis is told before it measures."""

    fields: Mapping[str, Any]
    """Those of the analyses before it. They include the `outcome`, unless it `judges`."""
    curves: Curves | None
    """None if only the final weights are known."""
    deep: bool
    """Whether measurements may take more than a few seconds."""


class Measured(NamedTuple):
    fields: Mapping[str, Any]
    """Keys of the JSON. A dictionary adds its keys to a field that an earlier analysis gave."""
    notes: Sequence[str] = ()
    """What could not be measured, and why."""
    shows_mechanism: bool = False
    """Whether evidence from inside the model shows how it answers."""


class Claims(NamedTuple):
    """Sentences that are made from the fields alone, each with its count and its scope.

    The first four are the full account. The rest make the summary, which has ten lines in all, and
    uses no term that it does not explain. Of `headline`, `learned`, `how`, `listing`, `proven` and
    `advice`, the last that is given replaces those of earlier analyses, which know less.
    """

    findings: Sequence[str] = ()
    warnings: Sequence[str] = ()
    """They are in the summary too."""
    notes: Sequence[str] = ()
    headline: str | None = None
    learned: str = ""
    """Whether it learned the task. By default, the headline says that."""
    how: str = ""
    """Its method, or why that could not be told."""
    listing: str = ""
    """The lines of its program."""
    sure: str = ""
    """One sentence of evidence."""
    proven: str = ""
    """One sentence that can be quoted, with its scope. Running every input is no proof."""
    advice: str = ""
    """What may help a model that has not learned the task."""
    unknown: Sequence[str] = ()
    """What the analysis leaves open, for the end of the page."""
    cautions: Sequence[str] = ()
    """Warnings about measurements that the summary does not mention."""


PARTS = ("task", "learned", "program", "evidence", "formation", "unknown", "measurements")
"""The story that every model's page tells."""


class Section(NamedTuple):
    """What an analysis adds to the page."""

    figures: Mapping[str, Sequence[Figure]]
    """In named groups. A group that is named after one of `PARTS` is shown there.

    A figure replaces an earlier analysis's of the same name. Any that are not placed end in a fold.
    """
    template: tuple[str, str] | None = None
    """A package and a file in its `templates/`, which defines macros and nothing else.

    Each is named after one of `PARTS`, or is `style`, `script` or `credit`.
    """
    values: Mapping[str, Any] = {}
    """Whatever else the template uses."""
    heading: str | None = None
    """What to call the task at the top of the page."""
    sentences: Mapping[str, Sequence[str]] = {}
    """Paragraphs for some of `PARTS`."""
    goal: str | None = None
    """The words after "How a neural network learned", if not the task's name."""
    frames: Callable[[Any], Sequence[Figure]] | None = None
    """Draws the same few figures for the subject at any step. One slider moves them all."""


class Analyser:
    """One analysis. It overrides `needs` and `measure`, and as much of the rest as it likes.

    `subject` is a `TableSubject` or a `SequenceSubject`. `result` has all the analyses' fields.
    """

    title: ClassVar[str]
    fields: ClassVar[type[Result] | None] = None
    """Declares the keys that it adds to the JSON, unless another analysis has declared them."""
    curves: ClassVar[Mapping[str, Sequence[str]]] = {}
    """The tables that `at_step` fills, each with the columns that it has even when empty."""
    columns: ClassVar[SweepColumns] = SweepColumns({})
    """What a sweep compares."""
    judges: ClassVar[bool] = False
    """Whether it gives the `outcome`. Of those that could, only the last is run."""
    runs_aside: ClassVar[bool] = False
    """Whether it may run on another thread, knowing only the fields of the one that `judges`."""

    def needs(self, task: Task) -> bool:
        """Whether the task has what this analysis needs, such as a group."""
        return True

    def obstacle(self, subject: Any) -> str | None:
        """Return a sentence on why it does not apply to this model, if it does not."""
        return None

    def measure(self, subject: Any, known: Known) -> Measured:
        raise NotImplementedError

    def claims(self, result: Any, subject: Any, curves: Curves | None) -> Claims:
        return Claims()

    def at_step(self, subject: Any, final: Any) -> Rows:
        """Measure one snapshot, for the curves. `final` is the trained model."""
        return {}

    def section(
        self, result: Any, subject: Any, curves: Curves | None, examples: Sequence[Any]
    ) -> Section:
        """Draw the figures. `examples` are inputs on which to show the model at work."""
        return Section({})

    def details(self, result: Any, examples: Sequence[dict[str, Any]]) -> list[RenderableType]:
        """Return the tables and lines that the terminal shows under the verdict."""
        return []

    def sweep_row(self, result: Any, curves: Curves) -> SweepRow:
        """Return the values of `columns`. By default they are the fields of those names."""
        return SweepRow({name: getattr(result, name) for name in self.columns.columns})

    def circuit(self, subject: Any) -> Any:
        """Return an object with which users can look further, to offer as `run.circuit`."""
        return None

    def example(self, subject: Any, given: Sequence[int]) -> dict[str, Any] | None:
        """Run the model on one input of the user's, and return the result as JSON."""
        return None

    def lets_stop(self, spec: RunSpec, checkpoint: Checkpoint, subject: Callable[[], Any]) -> bool:
        """Whether a run that has learned its task is also tidy enough to end."""
        return True
