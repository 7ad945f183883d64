"""One run's folder.

A checkpoint is the commit point. It holds the history and is written after the snapshots before
it. Readers ignore whatever lies beyond it, so the folder is consistent wherever a process dies.
"""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from grokscope.errors import GrokscopeError
from grokscope.runs import checkpoints, files
from grokscope.runs.arrays import ArrayFile, arrays_checksum, read_arrays, write_arrays
from grokscope.runs.records import FORMAT, FORMAT_VERSION, Checkpoint, Manifest, Weights
from grokscope.runs.results import ResultFiles, as_csv

REPORT_MARK = '<meta name="generator" content="grokscope">'


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.report = path / "report.html"
        self.manifest = path / "run.json"
        self._task = path / "task.safetensors"
        self.history = path / "history.csv"
        self.results = ResultFiles(path)
        self._check_lock: Callable[[], None] = lambda: None

    @classmethod
    def of_checkpoint(cls, file: Path) -> Self | None:
        run = cls(file.absolute().parent.parent)
        return run if file.absolute().parent.name == "checkpoints" and run.exists else None

    @property
    def exists(self) -> bool:
        return os.path.isfile(self.manifest)  # noqa: PTH113 (Path may raise)

    def find_manifest(self) -> Manifest | None:
        """Return None if a run could start here. Refuse a place that holds anything else."""
        fields = files.find_manifest(self.manifest, FORMAT, FORMAT_VERSION)
        if not fields:
            return None
        with files.reading(self.manifest):
            if fields.pop("crc32") != files.checksum(json.dumps(fields)):
                raise ValueError("it was changed, since its checksum does not match")
            return Manifest.model_validate(fields)

    def check_report_only(self, *beside: Path) -> None:
        """Refuse to put a report in place of another run's, or of files that are not ours."""
        with files.reading(self.report):
            is_ours = self.report.exists() and REPORT_MARK.encode() in self.report.read_bytes()
            taken = [
                self.manifest,
                self.path / "sweep.json",
                *([] if is_ours else [self.report, *beside]),
            ]
            if path := next((one for one in taken if one.exists()), None):
                raise GrokscopeError(
                    f"{path} belongs to something else. Choose another folder with --out."
                )

    @contextmanager
    def locked(self) -> Iterator[None]:
        unlocked = self._check_lock
        try:
            with files.locked(self.path) as self._check_lock:
                yield
        finally:
            self._check_lock = unlocked

    def write_manifest(self, manifest: Manifest) -> None:
        """Record the settings. A run keeps the name that it was first given."""
        earlier = self.find_manifest()
        if earlier and earlier.run_id:
            name = {"run_id": earlier.run_id, "unnamed_until": earlier.unnamed_until}
        else:
            until = self.latest_step if earlier else None
            name = {"run_id": _run_id(manifest.settings), "unnamed_until": until}
        fields = json.loads(manifest.model_copy(update=name).model_dump_json())
        fields["crc32"] = files.checksum(json.dumps(fields))
        files.write(self.manifest, json.dumps(fields, indent=2) + "\n")

    def write_task(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Store the data that the settings do not determine, such as a table and its split."""
        write_arrays(self._task, arrays)
        self.__dict__.pop("_task_checksum", None)

    def read_task(self) -> dict[str, np.ndarray]:
        return read_arrays(self._task).arrays

    def commit(
        self, checkpoint: Checkpoint, snapshots: Mapping[int, Weights], keep: Collection[int]
    ) -> None:
        """Save training up to a checkpoint, adding `snapshots` and dropping those not in `keep`."""
        self._check_lock()
        for step, weights in snapshots.items():
            write_arrays(self._file("snapshots", step), weights, **self._label(step))
        self.write_checkpoint(checkpoint)
        with suppress(GrokscopeError):  # a spreadsheet that has it open must not stop training
            self.write_history(checkpoint)
        # The checkpoint before stays, in case this one is damaged later.
        earlier = [step for step in self._steps("checkpoints") if step < checkpoint.step]
        self._prune("checkpoints", [*earlier[-1:], checkpoint.step])
        self._prune("snapshots", keep)

    def keep_only(self, step: int) -> None:
        """Drop all weights but that checkpoint's."""
        self._prune("snapshots", [])
        self._prune("checkpoints", [step])

    @property
    def latest_step(self) -> int:
        return max(self._steps("checkpoints"), default=0)

    def checkpoint_path(self, step: int) -> Path:
        return self._file("checkpoints", step)

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        path, label = self.checkpoint_path(checkpoint.step), self._label(checkpoint.step)
        write_arrays(path, checkpoints.pack(checkpoint), **label, columns=checkpoint.extra_columns)

    def write_history(self, checkpoint: Checkpoint) -> None:
        """Write a copy of the history for people to read. It is never read back."""
        files.write(self.history, as_csv(checkpoint.history_table))

    def find_checkpoint(self) -> tuple[Checkpoint | None, list[Path]]:
        """Return the latest sound checkpoint, or None, and the later ones that are damaged."""
        damaged: dict[Path, GrokscopeError] = {}
        for step in reversed(self._steps("checkpoints")):
            path = self.checkpoint_path(step)
            try:
                file = read_arrays(path)
            except files.DamageError as error:
                damaged[path] = error
                continue
            return self._unpack(file, step), [*damaged]
        if damaged:
            raise next(iter(damaged.values()))
        if self.history.exists():
            raise GrokscopeError(
                f"{self.path / 'checkpoints'} has lost its files. Restore them from a copy, or "
                "train again in another folder with --out."
            )
        return None, []

    def checkpoint_before(self, step: int) -> Checkpoint | None:
        if not (steps := [one for one in self._steps("checkpoints") if one < step]):
            return None
        return self._unpack(read_arrays(self.checkpoint_path(steps[-1])), steps[-1])

    def _unpack(self, file: ArrayFile, step: int) -> Checkpoint:
        self._check_label(path := self.checkpoint_path(step), file, step)
        with files.reading(path):
            return checkpoints.unpack(step, file.arrays, file.label.get("columns", []))

    def snapshot_steps(self, until: int) -> list[int]:
        return [step for step in self._steps("snapshots") if step <= until]

    def read_snapshot(self, step: int) -> Weights:
        file = read_arrays(path := self._file("snapshots", step))
        self._check_label(path, file, step)
        return file.arrays

    def write_results(self, step: int, analysis: str, tables: Mapping[str, pd.DataFrame]) -> None:
        """Save the analysis of a step, given as JSON, and its tables. The report is now stale."""
        self._check_lock()
        files.remove(self.report)
        self.results.write(step, analysis, tables)

    @property
    def was_analysed(self) -> bool:
        """Whether the latest checkpoint has results, which are saved when training ends."""
        return self.results.read_analysis().is_of(self.latest_step)

    def _label(self, step: int) -> dict[str, Any]:
        """Return what identifies this run's weights at a step."""
        manifest = self.find_manifest()
        return {"run": manifest and manifest.run_id, "task": self._task_checksum, "step": step}

    @cached_property
    def _task_checksum(self) -> str | None:
        return arrays_checksum(self.read_task()) if self._task.exists() else None

    def _check_label(self, path: Path, file: ArrayFile, step: int) -> None:
        """Refuse weights that were saved by another run, for other data or at another step."""
        if not file.label:
            manifest = self.find_manifest()
            until = manifest.unnamed_until if manifest and manifest.run_id else step
            if until is not None and step <= until:
                return
            raise not_of_this_run(path)
        expected = self._label(step)
        if (file.label.get("run"), file.label.get("step")) != (expected["run"], step):
            raise not_of_this_run(path)
        if file.label.get("task") != expected["task"]:
            self.read_task()  # says so if it is missing
            raise GrokscopeError(
                f"{path} was not trained on the data in {self._task}, so one of them is another "
                "run's. Move the checkpoint out of the folder, or restore the data from a copy."
            )

    def _file(self, kind: str, step: int) -> Path:
        return self.path / kind / f"{step:08d}.safetensors"

    def _steps(self, kind: str) -> list[int]:
        stems = [path.stem for path in (self.path / kind).glob("*.safetensors")]
        return sorted(int(s) for s in stems if s.isdecimal() and s == f"{int(s):08d}")

    def _prune(self, kind: str, keep: Collection[int]) -> None:
        for step in set(self._steps(kind)) - set(keep):
            files.remove(self._file(kind, step))


def not_of_this_run(path: Path) -> GrokscopeError:
    return GrokscopeError(
        f"{path} was saved by another run, or under another name. Move it out of the folder."
    )


def _run_id(settings: Mapping[str, Any]) -> str:
    """Hash the settings but for the run's length, so that equal runs write equal files."""
    defining = {k: v for k, v in settings.items() if k not in ("steps", "stops_early")}
    return hashlib.sha256(json.dumps(defining, default=str).encode()).hexdigest()[:16]
