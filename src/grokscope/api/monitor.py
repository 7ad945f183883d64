"""Measuring a model inside the user's own training loop."""

import operator
from typing import Any

from torch import nn

from grokscope.api.studies import Study
from grokscope.errors import GrokscopeError
from grokscope.experiment.monitored import MonitoredModel, Recording
from grokscope.interop import splits
from grokscope.spec import Hints, validate
from grokscope.tasks.registry import parse_task
from grokscope.tasks.tables.task import FixedTask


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
    ) -> None:
        """Watch a module from `[batch, inputs]` indices to logits, or one of grokscope's own.

        Args:
            model: The module whose weights your loop changes.
            task: A group, a formula or a table, as `train` takes it.
            train_split: Its training examples, as `analyze` takes them. Likewise the rest.
            template: The tokens around its inputs, such as `a op b =`.
            input_offset: The token of the first element.
            output_offset: The logit of the first element, if only the elements' logits count.
            instance: Which output to read, if it has several for each input.
        """
        parsed = parse_task(task)
        if not isinstance(parsed, FixedTask):
            raise GrokscopeError(f"A Monitor needs a task with a table, and not {parsed.noun}.")
        if not isinstance(model, nn.Module):
            raise GrokscopeError(f"A Monitor watches an nn.Module, not a {type(model).__name__}.")
        shape = parsed.values.shape
        mask = parsed.own_split if train_split is None else splits.train_mask(train_split, shape)
        offsets = {"input_offset": input_offset, "output_offset": output_offset}
        hints = {"template": template, "instance": instance, **offsets}
        self._recording = Recording(model, parsed, mask, validate(hints, Hints))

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
