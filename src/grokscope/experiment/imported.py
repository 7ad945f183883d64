"""Someone else's model, as a run without training."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from grokscope.errors import GrokscopeError
from grokscope.experiment.analysed import AnalysedModel
from grokscope.interop import series
from grokscope.interop.saved import checkpoint_files, read_model
from grokscope.interop.state_dicts import SeveralNetworksError
from grokscope.runs import RunFolder
from grokscope.runs.records import Origin
from grokscope.spec import Options
from grokscope.tasks import registry
from grokscope.tasks.base import ForeignModel, Match, Task
from grokscope.tasks.fixed.task import FixedTask


class ImportedModel(AnalysedModel):
    def __init__(
        self,
        foreign: ForeignModel,
        match: Match,
        checkpoints: Any,
        warnings: Sequence[str] = (),
        *,
        deep: bool,
    ) -> None:
        super().__init__(match.task, match.notes, deep=deep)
        self._foreign, self.match, self._warnings = foreign, match, warnings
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
        return verdict.model_copy(update={"warnings": [*self._warnings, *verdict.warnings]})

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
    foreign = ForeignModel(name, model, hints, task, train_split)
    try:
        return ImportedModel(foreign, _best_match(foreign), checkpoints, deep=deep)
    except SeveralNetworksError as error:
        if error.last is None or not callable(model):
            raise
        # A module's extra axis may also hold positions, where the last is the usual one.
        foreign = foreign._replace(hints={**hints, "instance": error.last})
        warning = f"Only the last of the model's outputs is analysed. {error}"
        logging.getLogger("grokscope").warning("Warning: %s", warning)
        return ImportedModel(foreign, _best_match(foreign), checkpoints, [warning], deep=deep)


def is_foreign_folder(path: Path) -> bool:
    """Whether this is a folder of someone else's checkpoints, and not one of our runs or sweeps."""
    is_ours = any((path / name).exists() for name in ("run.json", "sweep.json", "task.safetensors"))
    has_checkpoints = bool(checkpoint_files(path)) and not is_ours
    return has_checkpoints or registry.is_foreign_run(path)


def _best_match(foreign: ForeignModel) -> Match:
    """Return the first match that the model's answers confirm, or else the first by shape alone."""
    unconfirmed: list[Match] = []
    failures: list[GrokscopeError] = []
    for kind in _possible_kinds(foreign):
        try:
            match = kind.match(foreign)
        except SeveralNetworksError:
            raise
        except GrokscopeError as error:
            failures.append(error)
            continue
        if match and match.is_confirmed:
            return match
        if match:
            unconfirmed.append(match)
    if unconfirmed:
        return unconfirmed[0]
    if failures:
        raise failures[0]
    raise GrokscopeError(f"{foreign.name} is not a model of any task that grokscope knows.")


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
