"""Someone else's model, as a run without training."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from grokscope.analyses.base import Curves
from grokscope.analyses.subject import Subject
from grokscope.errors import GrokscopeError
from grokscope.experiment.analysed import AnalysedModel
from grokscope.experiment.foreign import tables
from grokscope.experiment.foreign.authors import is_authors_folder
from grokscope.experiment.foreign.match import ForeignModel, Match
from grokscope.experiment.foreign.sequences import match as sequences
from grokscope.experiment.foreign.sequences.examples import HOW_TO_GIVE_EXAMPLES
from grokscope.experiment.foreign.sorters import match as sorters
from grokscope.interop import series
from grokscope.interop.hugging_face import Pretrained
from grokscope.interop.questions import Question
from grokscope.interop.saved import checkpoint_files, read_model
from grokscope.progress import stage
from grokscope.runs import RunFolder
from grokscope.runs.records import Origin
from grokscope.spec import Options
from grokscope.tasks.base import Task
from grokscope.tasks.sequences.sorting.settings import SortingHints
from grokscope.tasks.sequences.sorting.task import SortingTask
from grokscope.tasks.sequences.task import SequenceTask
from grokscope.tasks.tables.task import FixedTask

_OF_TABLES = {"template", "input_offset", "output_offset", "hidden", "as_is"}
_NAME_THE_TASK = (
    "Name its task with --task or --group. For a model of sequences, give examples:\n"
    f"{HOW_TO_GIVE_EXAMPLES}"
)


class ImportedModel(AnalysedModel):
    def __init__(
        self, foreign: ForeignModel, match: Match, checkpoints: Any, *, deep: bool
    ) -> None:
        super().__init__(match.subject.task, match.notes, deep=deep)
        self._foreign, self.match = foreign, match
        self._checkpoints = series.by_step(checkpoints, foreign.model)

    @property
    def origin(self) -> Origin:
        folder = self.match.folder
        return Origin([self._foreign.name], folder.config if folder else self._foreign.hints)

    @property
    def subject(self) -> Subject:
        return self.match.subject

    @property
    def tables(self) -> Curves:
        return Curves(self.match.folder.read_log()) if self.match.folder else super().tables

    def _explain(self) -> Any:
        verdict = super()._explain()
        if not (remark := self.match.remark):
            return verdict
        learned = {"learned": f"{verdict.summary.learned} {remark}"}
        summary = verdict.summary.model_copy(update=learned)
        headline = f"{verdict.headline} {remark}"
        return verdict.model_copy(update={"headline": headline, "summary": summary})

    def _measure_curves(self, skipped: Collection[str] = ()) -> Curves | None:
        curves = super()._measure_curves(skipped)
        if curves and (score := self.match.true_scores):
            rows = [score(self._checkpoints[step]) for step in curves.history.step]
            curves.history.update(pd.DataFrame(rows, curves.history.index))
        return curves

    def _snapshots(self) -> Iterator[tuple[int, Subject]] | None:
        if not self._checkpoints:
            return None
        return ((step, self._read_checkpoint(step)) for step in self._checkpoints)

    def _read_checkpoint(self, step: int) -> Subject:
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
    if isinstance(model, Path) and (pretrained := Pretrained.at(model)):
        name, model = pretrained.folder.resolve().name, pretrained.as_gpt2()
        if model is None and task is None:
            raise GrokscopeError(f"{name} is a {pretrained.kind} model. {_NAME_THE_TASK}")
        model = model or pretrained.read()
    elif isinstance(model, Path) and not is_foreign_run(model):
        if run := RunFolder.of_checkpoint(model):
            raise GrokscopeError(f"{name} is a checkpoint of a run. Name its folder, {run.path}.")
        model = read_model(model)
    if train_split is None and isinstance(task, FixedTask):
        train_split = task.own_split
    foreign = ForeignModel(name, model, hints, task, train_split)
    with stage("Working out how the model is run"):
        return ImportedModel(foreign, _match(foreign), checkpoints, deep=deep)


def is_foreign_folder(path: Path) -> bool:
    """Whether this is a folder of someone else's checkpoints, and not one of our runs or sweeps."""
    is_ours = any((path / name).exists() for name in ("run.json", "sweep.json", "task.safetensors"))
    has_checkpoints = bool(checkpoint_files(path)) and not is_ours
    return has_checkpoints or is_foreign_run(path) or bool(Pretrained.at(path))


def is_foreign_run(path: Path) -> bool:
    """Whether this is a run folder of another project that can be read."""
    return is_authors_folder(path)


def _match(foreign: ForeignModel) -> Match:
    """Read the model as the kind that the user's arguments name, or else that its answers show."""
    hints, task = foreign.hints.keys(), foreign.task
    # Only a transformer's format can be worked out. Any other sorter must take ours.
    is_other = callable(foreign.model) and task and not sorters.is_transformer(foreign)
    if isinstance(task, SequenceTask) and (is_other or not isinstance(task, SortingTask)):
        return sequences.match(foreign, task)
    of_sorters = sorted(hints & SortingHints.__annotations__.keys())
    is_sorter = bool(of_sorters) or isinstance(task, SortingTask)
    has_table = isinstance(foreign.model, Path) or foreign.train_split is not None
    has_table = has_table or isinstance(task, FixedTask) or bool(hints & _OF_TABLES)
    if is_sorter and has_table:
        raise GrokscopeError(
            f"{of_sorters[0] if of_sorters else 'The task'} describes a model for sorting, and the "
            "rest one for a table. Choose one."
        )
    if has_table:
        return tables.match(foreign)
    failure = None
    try:
        if found := sorters.match(foreign, is_requested=is_sorter):
            return found
    except GrokscopeError as error:
        if is_sorter or isinstance(error, Question):
            raise
        failure = error
    try:
        return tables.match(foreign)
    except Question:
        raise
    except GrokscopeError as error:
        raise GrokscopeError(f"{failure or error}\n{_NAME_THE_TASK}") from None
