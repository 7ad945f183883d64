"""A run, read back from its folder."""

import json
import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
from pydantic import ValidationError

from grokscope.analyses.base import Curves
from grokscope.analyses.subject import Subject
from grokscope.errors import GrokscopeError
from grokscope.experiment.analysed import AnalysedModel
from grokscope.experiment.subjects import has_ended, subject_of
from grokscope.runs import Checkpoint, Environment, RunFolder, Weights, files
from grokscope.runs.folder import not_of_this_run
from grokscope.runs.records import Origin
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.spec import CUSTOM, RunSpec
from grokscope.tasks.base import Setup
from grokscope.tasks.registry import task_type
from grokscope.training import loop
from grokscope.training.data import has_cheap_steps
from grokscope.training.schedule import is_measured, snapshot_steps
from grokscope.versions import versions

if TYPE_CHECKING:
    from grokscope.report.page import Page

_LOG = logging.getLogger(__name__)


def read_spec(folder: RunFolder) -> RunSpec | None:
    """Return the settings of the folder's run, or None if a run could start there."""
    if not (manifest := folder.find_manifest()):
        return None
    with files.reading(folder.manifest):
        return task_type(manifest.settings["task"]).spec_type.model_validate(manifest.settings)


def is_from_another_release(folder: RunFolder) -> bool:
    """Whether the folder's run was begun by a release whose defaults may have been others."""
    manifest = folder.find_manifest()
    return bool(manifest and any(map(_is_other_release, manifest.environments[:1])))


def _is_other_release(environment: Environment) -> bool:
    return environment.versions.get("grokscope") != versions()["grokscope"]


def planned_snapshots(setup: Setup, step: int, weights: Weights) -> list[int]:
    """Return the steps before this one at which training leaves snapshots of such weights."""
    room = loop.FOLDER_BYTES // sum(w.nbytes for w in weights.values()) - 6
    sparse = has_cheap_steps(setup.data)
    return [one for one in snapshot_steps(step, room) if one < step and is_measured(one, sparse)]


class StoredRun(AnalysedModel):
    """A run folder as it stood at its latest checkpoint.

    Saved results are used as they are, unless they are damaged or from an earlier version.
    """

    def __init__(
        self,
        folder: RunFolder,
        setup: Setup,
        checkpoint: Checkpoint,
        damaged: Sequence[Path],
        *,
        deep: bool,
    ) -> None:
        self._saved = folder.results.read_analysis()
        was_deep = self._saved.is_of(checkpoint.step) and self._saved.fields.get("deep") is True
        super().__init__(setup.task, setup.notes(checkpoint), deep=deep or was_deep)
        self.folder, self.setup, self.checkpoint = folder, setup, checkpoint
        self._damaged = damaged
        manifest = folder.find_manifest()
        self.environments = manifest.environments if manifest else ()

    @classmethod
    def find(cls, folder: RunFolder, *, deep: bool = False) -> Self | None:
        """Return None if no training has been saved there."""
        if not (spec := read_spec(folder)):
            return None
        checkpoint, damaged = folder.find_checkpoint()
        if not checkpoint:
            return None
        setup = task_type(spec.task).restore(spec, folder.read_task)
        manifest = folder.find_manifest()
        if manifest and not manifest.run_id:  # in format 1, only its shapes can give it away
            expected = {name: w.shape for name, w in setup.initial_model().state_dict().items()}
            if expected != {name: w.shape for name, w in checkpoint.weights.items()}:
                raise not_of_this_run(folder.checkpoint_path(checkpoint.step))
        return cls(folder, setup, checkpoint, damaged, deep=deep)

    @classmethod
    def open(cls, folder: RunFolder, *, deep: bool = False) -> Self:
        """Open a run, and log a warning for anything that it has lost."""
        if not (run := cls.find(folder, deep=deep)):
            raise GrokscopeError(f"There is no run in {folder.path}. `grokscope train` makes one.")
        run.log_problems()
        return run

    def deepened(self) -> Self:
        """Return the same run, with the slow analyses included."""
        return type(self)(self.folder, self.setup, self.checkpoint, self._damaged, deep=True)

    @cached_property
    def problems(self) -> list[str]:
        """A message for each loss that changes what the run shows."""
        step, analysed = self.checkpoint.step, self._saved.fields.get("step")
        lost = [f"{path} is damaged" for path in self._damaged]
        if not lost and isinstance(analysed, int) and analysed > step:
            lost = [f"{self.folder.checkpoint_path(analysed)} is missing"]
        messages = [
            f"{one}, so the checkpoint of step {step:,} is used. Repeating the command that "
            "trained the run makes up the rest."
            for one in lost
        ]
        return messages + [
            f"{self.folder.results.table_path(name)} is missing or was changed, and so are the "
            "snapshots to measure it again. Its curves lack some steps."
            for name in self._saved_tables
            if self._has_lost_rows(name)
        ]

    def _has_lost_rows(self, name: str) -> bool:
        table = self._saved_tables[name]
        if table is not None and (self._saved.checksums or table.empty):
            return False
        planned = planned_snapshots(self.setup, self.checkpoint.step, self.checkpoint.weights)
        steps = set(planned) - set(() if table is None else table["step"])
        return any(self.find_snapshot(step) is None for step in steps)

    def find_snapshot(self, step: int) -> Weights | None:
        """Return None if it is damaged, was never kept, or has just been dropped by a writer."""
        with suppress(GrokscopeError):
            return self.folder.read_snapshot(step)
        return None

    def log_problems(self) -> None:
        for problem in self.problems:
            _LOG.warning("Warning: %s", problem)

    @cached_property
    def is_trained(self) -> bool:
        """A run that another release stopped and analysed stays finished, whatever today's rule."""
        was_stopped = self.setup.spec.stops_early and self.is_analysed
        if was_stopped and any(map(_is_other_release, self.environments[-1:])):
            return True
        return has_ended(self.setup, self.checkpoint)

    @property
    def is_on_cpu(self) -> bool:
        """Whether the latest steps were taken on a CPU."""
        return all(one.device.startswith("cpu") for one in self.environments[-1:])

    @property
    def origin(self) -> Origin:
        spec = self.setup.spec
        length = f"{self.checkpoint.step:,} steps{'' if self.is_trained else ', unfinished'}"
        context = [spec.model.replace("mlp", "MLP"), f"{spec.preset} preset", f"seed {spec.seed}"]
        return Origin([*context, length], spec.model_dump(exclude_none=True), self.environments)

    def page(self, examples: Sequence[Sequence[int]] = ()) -> "Page":
        """Build the page for the run's own folder. In a sweep, it names its run and links back."""
        path = self.folder.path.resolve()
        sweep = SweepFolder(path.parent.parent)
        is_in_sweep = sweep.run(path.name).path == path and sweep.exists
        page = super().page(examples)
        if not is_in_sweep:
            return page
        origin = page.origin._replace(context=[*page.origin.context, f"run {path.name}"])
        return replace(page, origin=origin, back="../../report.html")

    @cached_property
    def subject(self) -> Subject:
        return self.subject_at(self.checkpoint.step, self.checkpoint.weights)

    def subject_at(self, step: int, weights: Weights) -> Subject:
        setup, folder = self.setup, self.folder  # not `self`, which holds the subject

        def untrained() -> Subject | None:
            with suppress(GrokscopeError):
                return subject_of(setup, 0, folder.read_snapshot(0))
            return None

        subject = subject_of(setup, step, weights)
        subject.untrained = untrained
        return subject

    @property
    def snapshot_steps(self) -> list[int]:
        return [*self.folder.snapshot_steps(self.checkpoint.step - 1), self.checkpoint.step]

    def weights_at(self, step: int) -> Weights:
        if isinstance(step, bool) or step not in (steps := self.snapshot_steps):
            known = ", ".join(map(str, self.snapshot_steps))
            raise GrokscopeError(f"There is no snapshot of step {step!r}. The run has {known}.")
        return (
            self.checkpoint.weights if step == steps[-1] else self.folder.read_snapshot(int(step))
        )

    @property
    def is_analysed(self) -> bool:
        """Whether results were saved, by any version. They are saved only once training ends."""
        return self._saved.is_of(self.checkpoint.step)

    @property
    def has_results(self) -> bool:
        """Whether the saved results are whole, current and as deep as was asked."""
        return self._can_reuse_analysis and self._saved_analysis.deep >= self.deep

    @property
    def _can_reuse_analysis(self) -> bool:
        """An outdated analysis has to do if the model is the user's own, and its code is absent."""
        lacks_code = self.setup.spec.model == CUSTOM and not self.setup.parts.model
        has_all = self._saved.fields.get("analyses", {}).keys() >= self.assembler.analysers.keys()
        is_current = self._saved.is_current and has_all
        return self._saved_analysis is not None and (is_current or lacks_code)

    def save_results(self) -> None:
        if not self.has_results:
            tables = {name: self.tables[name] for name in self._saved_tables}
            self.folder.write_results(self.checkpoint.step, self._verdict.model_dump_json(), tables)

    @cached_property
    def _saved_tables(self) -> dict[str, pd.DataFrame | None]:
        names = [name for name in self.assembler.curve_names if name != "history"]
        return {name: self.folder.results.find_table(name, self._saved) for name in names}

    @property
    def _has_tables(self) -> bool:
        """Whether every table was saved for this checkpoint, and can be read."""
        return self.is_analysed and all(one is not None for one in self._saved_tables.values())

    @cached_property
    def _saved_analysis(self) -> Any:
        if self._saved.is_intact and self._has_tables:
            with suppress(ValidationError):
                return self.assembler.parse(json.dumps(self._saved.fields))
        return None

    def snapshots_before(self, stop: int) -> Iterator[tuple[int, Subject]]:
        for step in self.folder.snapshot_steps(stop - 1):
            if weights := self.find_snapshot(step):
                yield step, subject_of(self.setup, step, weights, is_rough=True)

    def _snapshots(self) -> Iterator[tuple[int, Subject]]:
        yield from self.snapshots_before(self.checkpoint.step)
        yield self.checkpoint.step, self.subject

    def _measure_curves(self, skipped: Collection[str] = ()) -> Curves:
        history, saved = self.checkpoint.history_table, self._saved_tables
        if not saved or self._can_reuse_analysis or self._can_reuse_tables():
            return Curves(history=history, **{k: v for k, v in saved.items() if v is not None})
        curves = super()._measure_curves(["history"]) or Curves()
        tables = {name: self._merge(old, curves[name]) for name, old in saved.items()}
        return Curves(history=history, **tables)

    def _can_reuse_tables(self) -> bool:
        """Whether an earlier version saved all the columns that this one measures."""
        if not (self._has_tables and self._saved.checksums):
            return False
        final = self.assembler.curves(
            [(self.checkpoint.step, self.subject)], self.subject, ["history"]
        )
        return all(
            old is not None and {*final[name]} <= {*old} for name, old in self._saved_tables.items()
        )

    def _merge(self, old: pd.DataFrame | None, new: pd.DataFrame) -> pd.DataFrame:
        """Add to the new rows the saved ones whose snapshots were dropped or damaged."""
        if old is None or old.empty or new.empty:
            return new
        steps, last = old["step"], self.checkpoint.step
        planned = planned_snapshots(self.setup, last, self.checkpoint.weights)
        wanted = (steps < new["step"].min()) | steps.isin(planned) | (steps.max() == last)
        if (kept := old[wanted & ~steps.isin(new["step"])]).empty:
            return new
        return pd.concat([new, kept]).sort_values("step", kind="stable", ignore_index=True)

    @cached_property
    def _verdict(self) -> Any:
        """The analysis of the model alone, with no warnings about the folder."""
        return self._saved_analysis if self.has_results else super()._explain()

    def _explain(self) -> Any:
        warnings = [*self.problems, *self._verdict.warnings]
        if self.has_results and not self._saved.is_current:
            warnings.append(
                "This analysis is from an earlier version. To compute it again, pass the function "
                "that builds the model: gs.load(path, model=MyNet)."
            )
        return self._verdict.model_copy(update={"warnings": warnings})
