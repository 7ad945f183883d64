"""A run, read back from its folder."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pandas as pd
from pydantic import ValidationError

from grokscope.analysis.composition.circuit import Circuit
from grokscope.analysis.composition.clean import is_clean
from grokscope.analysis.composition.curves import Curves, trace
from grokscope.analysis.composition.explain import explain
from grokscope.analysis.composition.result import Analysis
from grokscope.errors import GrokscopeError
from grokscope.experiment.case import Origin
from grokscope.groups import Group
from grokscope.models.build import model_with
from grokscope.models.folded import freeze
from grokscope.models.network import Network
from grokscope.runs import Checkpoint, Manifest, Metrics, RunFolder, Weights
from grokscope.spec import Spec
from grokscope.tasks.composition import Composition

_TABLES = Curves._fields[1:]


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

    @property
    def origin(self) -> Origin:
        spec, step = self.manifest.settings, self.checkpoint.step
        length = f"{step:,} steps{'' if self.satisfies(spec) else ', unfinished'}"
        context = [spec.model.replace("mlp", "MLP"), f"{spec.preset} preset", f"seed {spec.seed}"]
        settings = spec.model_dump(exclude_none=True)
        return Origin([*context, length], settings, self.manifest.environments)

    @cached_property
    def stored_results(self) -> tuple[Analysis, list[pd.DataFrame]] | None:
        if found := self.folder.find_results(self.checkpoint.step, *_TABLES):
            with suppress(ValidationError):
                return Analysis.model_validate_json(found[0]), found[1]
        return None

    @cached_property
    def circuit(self) -> Circuit:
        return Circuit(self._network, self.task.group, self.task.train_mask)

    @cached_property
    def curves(self) -> Curves:
        """As stored or, for a run that was cut short, computed now. Likewise `analysis`."""
        history = pd.DataFrame(self.history, columns=list(Metrics._fields))
        if self.stored_results:
            return Curves(history, *self.stored_results[1])
        return trace(self._networks(), self.circuit)._replace(history=history)

    @cached_property
    def analysis(self) -> Analysis:
        return self.stored_results[0] if self.stored_results else explain(self.circuit, self.curves)

    def save_results(self) -> None:
        if not self.stored_results:
            tables = {name: getattr(self.curves, name) for name in _TABLES}
            self.folder.write_results(self.checkpoint.step, self.analysis.model_dump_json(), tables)

    @cached_property
    def _network(self) -> Network:
        return _frozen(self.manifest.settings, self.checkpoint.weights)

    def _networks(self) -> Iterator[tuple[int, Network]]:
        for step in self.folder.snapshot_steps(self.checkpoint.step - 1):
            # A curve can do without a snapshot that is damaged, or that a writer has just dropped.
            with suppress(GrokscopeError):
                yield step, _frozen(self.manifest.settings, self.folder.read_snapshot(step))
        yield self.checkpoint.step, self._network


def should_stop(spec: Spec, group: Group, at: Checkpoint, history: Sequence[Metrics]) -> bool:
    return spec.stop_when_clean and is_clean(
        group, at.step, lambda: _frozen(spec, at.weights), history
    )


def _frozen(spec: Spec, weights: Weights) -> Network:
    return freeze(model_with(spec, weights))
