"""A run, read back from its folder."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import pandas as pd
from pydantic import ValidationError

from grokscope.analysis.composition.clean import is_clean
from grokscope.analysis.composition.explain import explain, trace
from grokscope.analysis.composition.result import Analysis
from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.models.mlp import MLP
from grokscope.runs import Checkpoint, Manifest, Metrics, RunFolder
from grokscope.spec import Spec
from grokscope.tasks.composition import Composition


class Results(NamedTuple):
    analysis: Analysis
    progress: pd.DataFrame
    irrep_history: pd.DataFrame


_TABLES = Results._fields[1:]


@dataclass(frozen=True, eq=False)
class Experiment:
    """A run folder as it stood at its latest checkpoint."""

    folder: RunFolder
    manifest: Manifest
    task: Composition
    checkpoint: Checkpoint
    history: list[Metrics]
    notes: list[str]

    @classmethod
    def find(cls, folder: RunFolder) -> Self | None:
        """None if no training has been saved there."""
        if not (manifest := folder.find_manifest()):
            return None
        checkpoint, notes = folder.find_checkpoint()
        if not checkpoint:
            return None
        table, labels, train_mask = folder.read_task()
        task = Composition(Group(table, name=manifest.settings.group, labels=labels), train_mask)
        return cls(folder, manifest, task, checkpoint, folder.read_history(checkpoint.step), notes)

    @classmethod
    def open(cls, folder: RunFolder) -> Self:
        if not (experiment := cls.find(folder)):
            raise GrokscopeError(f"There is no run in {folder.path}. `grokscope train` makes one.")
        return experiment

    def satisfies(self, spec: Spec) -> bool:
        """Whether a run with these settings has no training left to do."""
        step = self.checkpoint.step
        if not self.history or self.history[-1].step != step:
            return False
        return step >= spec.steps or should_stop(
            spec, self.task.group, self.checkpoint, self.history
        )

    @cached_property
    def stored_results(self) -> Results | None:
        if found := self.folder.find_results(self.checkpoint.step, *_TABLES):
            with suppress(ValidationError):
                return Results(Analysis.model_validate_json(found[0]), *found[1])
        return None

    @cached_property
    def analysis(self) -> Analysis:
        if self.stored_results:
            return self.stored_results.analysis
        model = MLP.from_weights(self.checkpoint.weights)
        return explain(model, self.task.group, self.task.train_mask, self.history)

    @cached_property
    def results(self) -> Results:
        """As stored or, for a run that was cut short, computed now."""
        if self.stored_results:
            return self.stored_results
        return Results(self.analysis, *trace(self._models(), self.task, self.analysis.key_irreps))

    def save_results(self) -> None:
        if not self.stored_results:
            tables = {name: getattr(self.results, name) for name in _TABLES}
            self.folder.write_results(self.checkpoint.step, self.analysis.model_dump_json(), tables)

    def _models(self) -> Iterator[tuple[int, MLP]]:
        for step in self.folder.snapshot_steps(self.checkpoint.step - 1):
            # A curve can do without a snapshot that is damaged, or that a writer has just dropped.
            with suppress(GrokscopeError):
                yield step, MLP.from_weights(self.folder.read_snapshot(step))
        yield self.checkpoint.step, MLP.from_weights(self.checkpoint.weights)


def should_stop(spec: Spec, group: Group, at: Checkpoint, history: Sequence[Metrics]) -> bool:
    return spec.stop_when_clean and is_clean(group, at, history)
