"""Someone else's model, as a run without training."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from grokscope.errors import GrokscopeError
from grokscope.experiment.analysed import AnalysedModel
from grokscope.interop import series
from grokscope.interop.questions import Question
from grokscope.interop.saved import checkpoint_files, read_model
from grokscope.runs import RunFolder
from grokscope.runs.records import Origin
from grokscope.spec import Options
from grokscope.tasks import registry
from grokscope.tasks.base import ForeignModel, Match, Task
from grokscope.tasks.fixed.task import FixedTask


class ImportedModel(AnalysedModel):
    def __init__(
        self, foreign: ForeignModel, match: Match, checkpoints: Any, *, deep: bool
    ) -> None:
        super().__init__(match.task, match.notes, deep=deep)
        self._foreign, self.match = foreign, match
        self._checkpoints = series.by_step(checkpoints, foreign.model)

    @property
    def origin(self) -> Origin:
        folder = self.match.folder
        return Origin([self._foreign.name], folder.config if folder else self._foreign.hints)

    @property
    def circuit(self) -> Any:
        return self.match.circuit

    @property
    def tables(self) -> Mapping[str, pd.DataFrame]:
        return self.match.folder.read_log() if self.match.folder else super().tables

    def _explain(self) -> Any:
        verdict = super()._explain()
        headline = " ".join(filter(None, [verdict.headline, self.match.remark]))
        return verdict.model_copy(update={"headline": headline})

    def _measure_curves(self) -> Any:
        curves = super()._measure_curves()
        if curves and (score := self.match.true_accuracies):
            rows = [score(self._checkpoints[step]) for step in curves.history.step]
            curves.history.update(pd.DataFrame(rows, curves.history.index))
        return curves

    def _circuits_by_step(self) -> Iterator[tuple[int, Any]] | None:
        if not self._checkpoints:
            return None
        return ((step, self._read_checkpoint(step)) for step in self._checkpoints)

    def _read_checkpoint(self, step: int) -> Any:
        try:
            return self.match.read_checkpoint(self._checkpoints[step])
        except GrokscopeError as error:
            raise GrokscopeError(f"Cannot use the checkpoint of step {step:,}. {error}") from None


def import_model(
    model: Any,
    hints: Options,
    *,
    task: Task | None = None,
    train_split: Any = None,
    checkpoints: Any = None,
    deep: bool = False,
) -> ImportedModel:
    """Read a file, folder, module, function or array, and find the task that it is a model of."""
    name = model.name if isinstance(model, Path) else type(model).__name__
    if isinstance(model, Path) and not registry.is_foreign_run(model):
        if run := RunFolder.of_checkpoint(model):
            raise GrokscopeError(f"{name} is a checkpoint of a run. Name its folder, {run.path}.")
        model = read_model(model)
    if train_split is None and isinstance(task, FixedTask):
        train_split = task.own_split
    foreign = ForeignModel(name, model, hints, task, train_split)
    return ImportedModel(foreign, _first_match(foreign), checkpoints, deep=deep)


def is_foreign_folder(path: Path) -> bool:
    """Whether this is a folder of someone else's checkpoints, and not one of our runs or sweeps."""
    is_ours = any((path / name).exists() for name in ("run.json", "sweep.json", "task.safetensors"))
    has_checkpoints = bool(checkpoint_files(path)) and not is_ours
    return has_checkpoints or registry.is_foreign_run(path)


def _first_match(foreign: ForeignModel) -> Match:
    """Return the match of the first kind of task that the model's answers confirm."""
    failures: list[GrokscopeError] = []
    for kind in (kinds := _possible_kinds(foreign)):
        try:
            if match := kind.match(foreign):
                return match
        except Question:
            raise
        except GrokscopeError as error:
            failures.append(error)
    cause = str(failures[0]) if failures else f"No task was recognised in {foreign.name}."
    others = (kind.recognised for kind in kinds if kind.recognised and len(kinds) > 1)
    raise GrokscopeError("\n".join([cause, *others]))


def _possible_kinds(foreign: ForeignModel) -> Sequence[type[Task]]:
    requested = [kind for kind in registry.task_types() if kind.is_requested(foreign)]
    # Tasks on a table share their hints and splits, so those do not choose between them.
    if any(issubclass(kind, FixedTask) for kind in requested):
        others = [kind for kind in requested if not issubclass(kind, FixedTask)]
        tables = [kind for kind in registry.task_types() if issubclass(kind, FixedTask)]
        named = [type(foreign.task)] if isinstance(foreign.task, FixedTask) else tables
        if not others:
            return named
        requested = [*others, named[0]]
    if len(requested) > 1:
        first, second, *_ = requested
        own = sorted(foreign.hints.keys() & first.hints_type.__annotations__.keys())
        raise GrokscopeError(
            f"{own[0] if own else 'The task'} describes a model for {first.noun}, and the rest "
            f"one for {second.noun}. Choose one."
        )
    return requested or list(registry.task_types())
