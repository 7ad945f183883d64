"""A run, read back from its folder."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import pandas as pd
from pydantic import ValidationError

from grokscope.errors import GrokscopeError
from grokscope.experiment.analysed import AnalysedModel
from grokscope.runs import Checkpoint, RunFolder, files
from grokscope.runs.records import Origin
from grokscope.spec import RunSpec
from grokscope.tasks.base import Setup
from grokscope.tasks.registry import task_type


def read_spec(folder: RunFolder) -> RunSpec | None:
    """Return the settings of the folder's run, or None if a run could start there."""
    if not (manifest := folder.find_manifest()):
        return None
    with files.reading(folder.manifest):
        return task_type(manifest.settings["task"]).spec_type.model_validate(manifest.settings)


def has_ended(setup: Setup, checkpoint: Checkpoint) -> bool:
    """Whether a run with this setup has no training left to do at this checkpoint."""
    if not checkpoint.is_measured:
        return False
    spec = setup.spec
    return checkpoint.step >= spec.steps or (spec.stops_early and setup.is_done(checkpoint))


class StoredRun(AnalysedModel):
    """A run folder as it stood at its latest checkpoint. Saved results are not computed again."""

    def __init__(
        self,
        folder: RunFolder,
        setup: Setup,
        checkpoint: Checkpoint,
        problems: Sequence[str],
        *,
        deep: bool,
    ) -> None:
        super().__init__(setup.task, (), deep=deep)
        self.folder, self.setup, self.checkpoint = folder, setup, checkpoint
        self.problems = problems
        """A sentence for each later checkpoint that is damaged."""
        manifest = folder.find_manifest()
        self.environments = manifest.environments if manifest else ()

    @classmethod
    def find(cls, folder: RunFolder, *, deep: bool = False) -> Self | None:
        """Return None if no training has been saved there."""
        if not (spec := read_spec(folder)):
            return None
        checkpoint, problems = folder.find_checkpoint()
        if not checkpoint:
            return None
        setup = task_type(spec.task).restore(spec, folder.read_task)
        return cls(folder, setup, checkpoint, problems, deep=deep)

    @classmethod
    def open(cls, folder: RunFolder, *, deep: bool = False) -> Self:
        if not (run := cls.find(folder, deep=deep)):
            raise GrokscopeError(f"There is no run in {folder.path}. `grokscope train` makes one.")
        return run

    def deepened(self) -> Self:
        """Return the same run, with the slow analyses included."""
        return type(self)(self.folder, self.setup, self.checkpoint, self.problems, deep=True)

    @property
    def is_trained(self) -> bool:
        return has_ended(self.setup, self.checkpoint)

    @property
    def origin(self) -> Origin:
        spec = self.setup.spec
        length = f"{self.checkpoint.step:,} steps{'' if self.is_trained else ', unfinished'}"
        context = [spec.model.replace("mlp", "MLP"), f"{spec.preset} preset", f"seed {spec.seed}"]
        return Origin([*context, length], spec.model_dump(exclude_none=True), self.environments)

    @cached_property
    def circuit(self) -> Any:
        return self.setup.circuit(self.checkpoint.weights)

    @property
    def is_analysed(self) -> bool:
        """Results are only saved once training has ended."""
        return self._stored is not None

    @property
    def has_results(self) -> bool:
        return self._stored is not None and self._stored[0].deep >= self.deep

    def save_results(self) -> None:
        if not self.has_results:
            tables = {name: getattr(self.curves, name) for name in self._table_names}
            self.folder.write_results(self.checkpoint.step, self.analysis.model_dump_json(), tables)

    @property
    def _table_names(self) -> list[str]:
        return [name for name in self.analyser.curves_type._fields if name != "history"]

    @cached_property
    def _stored(self) -> tuple[Any, list[pd.DataFrame]] | None:
        if found := self.folder.find_results(self.checkpoint.step, *self._table_names):
            with suppress(ValidationError):
                return self.analyser.analysis_type.model_validate_json(found[0]), found[1]
        return None

    def _circuits_by_step(self) -> Iterator[tuple[int, Any]]:
        for step in self.folder.snapshot_steps(self.checkpoint.step - 1):
            # A curve can do without a snapshot that is damaged, or that a writer has just dropped.
            with suppress(GrokscopeError):
                yield step, self.setup.circuit(self.folder.read_snapshot(step))
        yield self.checkpoint.step, self.circuit

    def _measure_curves(self) -> Any:
        history = self.checkpoint.history_table
        if self._stored:
            return self.analyser.curves_type(history, *self._stored[1])
        curves = super()._measure_curves()
        # Where a sweep has dropped the snapshots, the rows from before the run was extended stay.
        earlier = self.folder.find_tables(*self._table_names) or ()
        for name, old in zip(self._table_names, earlier, strict=False):
            new = getattr(curves, name)
            if len(new) and len(old := old[old["step"] < new["step"].min()]):
                curves = curves._replace(**{name: pd.concat([old, new], ignore_index=True)})
        return curves._replace(history=history)

    def _explain(self) -> Any:
        return self._stored[0] if self._stored and self.has_results else super()._explain()
