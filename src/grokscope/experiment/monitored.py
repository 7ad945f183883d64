"""A model that someone else's loop is training: its measurements, and a few of its snapshots."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
from torch import Tensor, nn

from grokscope.analyses.assembler import Assembler
from grokscope.analyses.base import Curves
from grokscope.analyses.sorting.circuit import SortingCircuit
from grokscope.analyses.sorting.imported import ImportedSorter
from grokscope.analyses.subject import SequenceSubject, Subject, TableSubject
from grokscope.errors import GrokscopeError
from grokscope.experiment.analysed import AnalysedModel
from grokscope.experiment.foreign.sequences.examples import (
    samples_of,
    spread,
    whole,
    without_reading_ahead,
)
from grokscope.experiment.foreign.sequences.modules import ModuleReader
from grokscope.experiment.foreign.sequences.weights import Run
from grokscope.experiment.foreign.tables import count_all_logits
from grokscope.interop.black_box import private_copy
from grokscope.interop.live import LiveReader
from grokscope.interop.stand_in import is_plain
from grokscope.models.transformer import Transformer
from grokscope.runs.records import Origin
from grokscope.spec import Options
from grokscope.tasks.base import Task
from grokscope.tasks.sequences.sorting.sorter import Sorter
from grokscope.tasks.sequences.sorting.task import SortingTask
from grokscope.tasks.sequences.task import SequenceTask
from grokscope.tasks.tables.task import FixedTask
from grokscope.training.own import seeded

_MOST_ROWS = 2000
_TOKENS = 2**13  # of each kind of sequences, at each step
_MOST_SNAPSHOTS, _SNAPSHOT_BYTES = 48, 200_000_000


class Watched(Protocol):
    """How to read the copies of a module that is being trained on one task."""

    task: Task

    def subject(self, module: nn.Module, *, is_final: bool) -> Subject: ...

    def scores(self, subject: Any, module: nn.Module) -> dict[str, float]:
        """Return what adds to the analyses' row of the history, or replaces part of it."""


class WatchedOnTable(Watched):
    task: FixedTask

    def __init__(
        self, model: nn.Module, task: FixedTask, train_mask: np.ndarray | None, hints: Options
    ) -> None:
        self.task, self._mask = task, train_mask
        self._reader = LiveReader(model, hints, task.values, task.classes, train_mask)

    def subject(self, module: nn.Module, *, is_final: bool) -> Subject:
        scores = self._reader.true_scores(module, is_final=True) if is_final else {}
        subject = TableSubject(self.task, self._reader.network(module), self._mask)
        count_all_logits(subject, scores)
        return subject

    def scores(self, subject: Subject, module: nn.Module) -> dict[str, float]:
        return self._reader.true_scores(module)


class WatchedOnSequences(Watched):
    def __init__(self, model: nn.Module, task: SequenceTask, settings: Options) -> None:
        self.task, self._reader = task, ModuleReader(model, samples_of(task, settings))
        self._samples, self._sampler = self._reader.samples, None
        if isinstance(task, SortingTask):
            self._sampler = replace(task.complete(settings, "torch").sampler, is_split=False)

    def subject(self, module: nn.Module, *, is_final: bool) -> Subject:
        model = self._reader.read(module, is_final=is_final)
        model = without_reading_ahead(model, whole(self._samples))
        if not (self._sampler and isinstance(model, Transformer)):
            return SequenceSubject(self.task, model, given=self._samples)
        values = self._sampler.values
        sorter = Sorter(model, values, values + 1, "own" if is_plain(module) else "sampled")
        circuit = SortingCircuit(sorter, self._sampler)
        return ImportedSorter(self.task, model, given=self._samples, circuit=circuit)

    def scores(self, subject: SequenceSubject, module: nn.Module) -> dict[str, float]:
        samples = subject.samples
        parts = {"all": whole(samples), "longer": samples.longer}
        if samples.is_unseen:
            parts |= {"train": samples.fit, "test": samples.fresh}
        runs = {k: Run(subject.model, spread(v, _TOKENS, 64)) for k, v in parts.items() if v}
        accuracies = {f"{name}_accuracy": run.accuracy for name, run in runs.items()}
        return accuracies | {f"{name}_loss": run.loss for name, run in runs.items()}


class Recording:
    """Keeps a bounded number of rows and snapshots, about evenly spread on a log scale.

    A snapshot is a copy of the whole module, since a loop may change more than its weights.
    """

    def __init__(self, model: nn.Module, watched: Watched) -> None:
        self.task, self.name = watched.task, type(model).__name__
        self._model, self.watched = model, watched
        self.rows: dict[int, dict[str, float]] = {}
        self.snapshots: dict[int, nn.Module] = {}
        self._room = max(3, min(_MOST_SNAPSHOTS, _SNAPSHOT_BYTES // max(_bytes(model), 1)))

    def record(self, step: int) -> dict[str, float]:
        if step < (latest := max(self.rows, default=0)):
            raise GrokscopeError(
                f"Step {step:,} comes before step {latest:,}, which is already recorded. If your "
                "loop has begun again, make a new Monitor."
            )
        module = private_copy(self._model)
        with seeded(0):  # the user's own random numbers must not notice
            subject = self.watched.subject(module, is_final=False)
            curves = Assembler(self.task).curves([(step, subject)], subject)
            row = _flatten(curves.history) | self.watched.scores(subject, module)
        self.rows[step], self.snapshots[step] = row, module
        _thin(self.rows, _MOST_ROWS)
        _thin(self.snapshots, self._room)
        measures = {k: v for table in curves.values() for k, v in _flatten(table).items()} | row
        return {"step": step} | {k: v for k, v in measures.items() if not math.isnan(v)}


class MonitoredModel(AnalysedModel):
    """A recording as it stood at its latest step."""

    def __init__(self, recording: Recording, *, deep: bool) -> None:
        super().__init__(recording.task, (), deep=deep)
        self._recording, self._modules = recording, dict(recording.snapshots)
        self._rows, self._step = dict(recording.rows), max(recording.rows)

    @property
    def origin(self) -> Origin:
        return Origin([self._recording.name, f"{self._step:,} steps"], {})

    @cached_property
    def subject(self) -> Subject:
        return self._recording.watched.subject(self._modules[self._step], is_final=True)

    def _snapshots(self) -> Iterator[tuple[int, Subject]]:
        for step, module in self._modules.items():
            watched, is_final = self._recording.watched, step == self._step
            yield step, self.subject if is_final else watched.subject(module, is_final=False)

    def _measure_curves(self, skipped: Collection[str] = ()) -> Curves:
        history = pd.DataFrame([{"step": step, **row} for step, row in self._rows.items()])
        return Curves(history=history, **(super()._measure_curves(["history"]) or {}))


def _bytes(model: nn.Module) -> int:
    kept = (x for part in model.modules() for x in vars(part).values() if isinstance(x, Tensor))
    return sum(x.nbytes for x in (*model.parameters(), *model.buffers(), *kept))


def _flatten(table: pd.DataFrame) -> dict[str, float]:
    """Name each number of one step's rows by its column and, if it has any, its row's labels."""
    labels = table.select_dtypes(exclude="number")
    numbers = table.drop(columns=["step", *labels.columns])
    suffixes = ["".join(f"/{label}" for label in row) for row in labels.to_numpy()]
    return {
        f"{name}{suffix}": float(value)
        for suffix, row in zip(suffixes, numbers.to_numpy(), strict=True)
        for name, value in zip(numbers.columns, row, strict=True)
    }


def _thin(by_step: dict[int, Any], most: int) -> None:
    """Drop the entry whose neighbours are closest on a log scale. The two ends stay."""
    if len(by_step) > most:
        steps = sorted(by_step)
        places = np.log(np.array(steps) + 10)
        del by_step[steps[1 + int((places[2:] - places[:-2]).argmin())]]
