"""What is known of someone else's model, before and after its task is found."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from grokscope.analyses.subject import Subject
from grokscope.spec import Options
from grokscope.tasks.base import Task


class ForeignModel(NamedTuple):
    """A model that was trained elsewhere, and what the user says about it."""

    name: str
    model: Any
    """A module, a function, the content of a file, or the path of another project's run folder."""
    hints: Options
    task: Task | None = None
    train_split: Any = None


class ForeignRun(NamedTuple):
    """What another project's run folder holds besides the weights."""

    config: Options
    """Its settings, as they are stored."""
    settings: Options
    """The same under our names."""
    read_log: Callable[[], dict[str, pd.DataFrame]]
    """Returns the curves that it logged, by our names for them."""


class Match(NamedTuple):
    """A foreign model, read as a model of one task."""

    subject: Subject
    read_checkpoint: Callable[[Any], Subject]
    """Reads an earlier checkpoint in the same way."""
    notes: Sequence[str]
    """What had to be assumed."""
    remark: str | None = None
    """What the headline must add: that the task was inferred, or that the model does another."""
    true_scores: Callable[[Any], Mapping[str, float]] | None = None
    """Scores a checkpoint with all of its logits, if the subject leaves some out."""
    folder: ForeignRun | None = None
