"""Measuring a model inside the user's own training loop."""

import operator
from typing import Any

from torch import nn

from grokscope.api.studies import Study
from grokscope.errors import GrokscopeError
from grokscope.experiment.monitored import (
    MonitoredModel,
    Recording,
    Watched,
    WatchedOnSequences,
    WatchedOnTable,
)
from grokscope.interop import splits
from grokscope.spec import Hints, Options, validate
from grokscope.tasks.base import Task
from grokscope.tasks.registry import parse_task, validate_settings
from grokscope.tasks.sequences.task import SequenceTask
from grokscope.tasks.tables.task import FixedTask
from grokscope.training.own import seeded


class Monitor:
    """Measures a model while your own loop trains it. See docs/experiments.md.

    It works on a copy, so the model's mode, gradients and random numbers are not touched.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        task: Any,
        train_split: Any = None,
        template: str | None = None,
        input_offset: int | None = None,
        output_offset: int | None = None,
        instance: int | None = None,
        **settings: Any,
    ) -> None:
        """Watch a module from tokens to logits.

        Args:
            model: The module whose weights your loop changes.
            task: Any task, as `train` takes it.
            train_split: A table's training examples, as `analyze` takes them. Likewise the rest.
            template: The tokens around its inputs, such as `a op b =`.
            input_offset: The token of the first element.
            output_offset: The logit of the first element, if only the elements' logits count.
            instance: Which output to read, if it has several for each input.
            **settings: Those of a built-in task on sequences, such as length and values.
        """
        parsed = parse_task(task)
        if not isinstance(model, nn.Module):
            raise GrokscopeError(f"A Monitor watches an nn.Module, not a {type(model).__name__}.")
        offsets = {"input_offset": input_offset, "output_offset": output_offset}
        hints = validate({"template": template, "instance": instance, **offsets}, Hints)
        with seeded(0):  # the user's own random numbers must not notice
            watched = _watched(model, parsed, train_split, hints, settings)
        self._recording = Recording(model, watched)

    def record(self, step: int) -> dict[str, float]:
        """Measure the model as it is now. Return a flat dictionary of numbers, for any logger."""
        if (step := operator.index(step)) < 0:
            raise GrokscopeError(f"The step cannot be {step}: it counts from 0.")
        return self._recording.record(step)

    def study(self, *, deep: bool = False) -> Study:
        """Return the analysis, curves and page of the model at the latest recorded step."""
        if not self._recording.rows:
            raise GrokscopeError("Nothing has been recorded yet. Call record(step) in your loop.")
        return Study(MonitoredModel(self._recording, deep=deep))


def _watched(
    model: nn.Module, task: Task, train_split: Any, hints: Options, settings: Options
) -> Watched:
    if isinstance(task, SequenceTask):
        strays = [*hints, *["train_split"] * (train_split is not None)]
    else:
        strays = [*settings]
    if strays:
        raise GrokscopeError(f"{strays[0]} does not apply to a Monitor of {task.noun}.")
    if isinstance(task, SequenceTask):
        return WatchedOnSequences(model, task, validate_settings(settings, task))
    assert isinstance(task, FixedTask)
    shape = task.values.shape
    mask = task.own_split if train_split is None else splits.train_mask(train_split, shape)
    return WatchedOnTable(model, task, mask, hints)
