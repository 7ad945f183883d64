"""A run, read back from its folder."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd
from pydantic import ValidationError

from grokscope.errors import GrokscopeError
from grokscope.experiment.case import Origin
from grokscope.experiment.subject import Subject
from grokscope.experiment.subjects import SUBJECTS
from grokscope.runs import Checkpoint, Manifest, RunFolder, Weights


@dataclass(frozen=True, eq=False)
class Experiment:
    """A run folder as it stood at its latest checkpoint."""

    folder: RunFolder
    manifest: Manifest
    subject: Subject
    checkpoint: Checkpoint
    notes: list[str]
    deep: bool
    """Whether the slow analyses are wanted."""

    @classmethod
    def find(cls, folder: RunFolder, *, deep: bool = False) -> Self | None:
        """None if no training has been saved there."""
        if not (manifest := folder.find_manifest()):
            return None
        checkpoint, notes = folder.find_checkpoint()
        if not checkpoint:
            return None
        subject = SUBJECTS[manifest.settings.task].read(manifest.settings, folder)
        return cls(folder, manifest, subject, checkpoint, notes, deep)

    @classmethod
    def open(cls, folder: RunFolder, *, deep: bool = False) -> Self:
        if not (experiment := cls.find(folder, deep=deep)):
            raise GrokscopeError(f"There is no run in {folder.path}. `grokscope train` makes one.")
        return experiment

    def satisfies(self, subject: Subject) -> bool:
        """Whether a run with those settings has no training left to do."""
        at = self.checkpoint
        return at.is_measured and (at.step >= subject.spec.steps or subject.should_stop(at))

    @property
    def origin(self) -> Origin:
        spec, step = self.manifest.settings, self.checkpoint.step
        length = f"{step:,} steps{'' if self.satisfies(self.subject) else ', unfinished'}"
        context = [spec.model.replace("mlp", "MLP"), f"{spec.preset} preset", f"seed {spec.seed}"]
        settings = spec.model_dump(exclude_none=True)
        return Origin([*context, length], settings, self.manifest.environments)

    @cached_property
    def circuit(self) -> Any:
        return self.subject.circuit(self.checkpoint.weights)

    @cached_property
    def curves(self) -> Any:
        """As stored or, for a run that was cut short, computed now. Likewise `analysis`."""
        history = self.checkpoint.history_table
        if self._stored:
            return self.subject.curves_type(history, *self._stored[1])
        traced = self.subject.trace(self._snapshots(), self.checkpoint.step, self.circuit)
        # Where a sweep has dropped the snapshots, the rows from before the run was extended stay.
        for name, old in zip(
            self._tables, self.folder.find_tables(*self._tables) or (), strict=False
        ):
            new = getattr(traced, name)
            if len(new) and len(old := old[old["step"] < new["step"].min()]):
                traced = traced._replace(**{name: pd.concat([old, new], ignore_index=True)})
        return traced._replace(history=history)

    @cached_property
    def analysis(self) -> Any:
        if self._stored and self.has_results:
            return self._stored[0]
        return self.subject.explain(self.circuit, self.curves, deep=self.deep)

    @property
    def is_analysed(self) -> bool:
        """Results are only saved once training has ended."""
        return self._stored is not None

    @property
    def has_results(self) -> bool:
        return self._stored is not None and self._stored[0].deep >= self.deep

    def save_results(self) -> None:
        if not self.has_results:
            tables = {name: getattr(self.curves, name) for name in self._tables}
            self.folder.write_results(self.checkpoint.step, self.analysis.model_dump_json(), tables)

    @property
    def _tables(self) -> list[str]:
        return [name for name in self.subject.curves_type._fields if name != "history"]

    @cached_property
    def _stored(self) -> tuple[Any, list[pd.DataFrame]] | None:
        if found := self.folder.find_results(self.checkpoint.step, *self._tables):
            with suppress(ValidationError):
                return self.subject.analysis_type.model_validate_json(found[0]), found[1]
        return None

    def _snapshots(self) -> Iterator[tuple[int, Weights]]:
        for step in self.folder.snapshot_steps(self.checkpoint.step - 1):
            # A curve can do without a snapshot that is damaged, or that a writer has just dropped.
            with suppress(GrokscopeError):
                yield step, self.folder.read_snapshot(step)
