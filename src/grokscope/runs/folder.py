"""One run's folder.

A checkpoint is the commit point. It holds the history and is written after the snapshots before
it. Readers ignore whatever lies beyond it, so the folder is consistent wherever a process dies.
"""

import json
import os
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from grokscope.errors import GrokscopeError
from grokscope.runs import files
from grokscope.runs.records import (
    FORMAT,
    FORMAT_VERSION,
    SCHEDULE,
    Checkpoint,
    Manifest,
    Metrics,
    Weights,
)
from grokscope.runs.results import ResultFiles, as_csv

REPORT_MARK = '<meta name="generator" content="grokscope">'

_PREFIXES = ("", "adam_mean.", "adam_square.")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.report = path / "report.html"
        self.manifest = path / "run.json"
        self._task = path / "task.safetensors"
        self.history = path / "history.csv"
        self.results = ResultFiles(path)

    @classmethod
    def of_checkpoint(cls, file: Path) -> Self | None:
        run = cls(file.absolute().parent.parent)
        return run if file.absolute().parent.name == "checkpoints" and run.exists else None

    @property
    def exists(self) -> bool:
        return os.path.isfile(self.manifest)  # noqa: PTH113 (Path may raise)

    def find_manifest(self) -> Manifest | None:
        """None if a run could start here. Refuses a place that holds anything else."""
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

    def locked(self) -> AbstractContextManager[None]:
        return files.locked(self.path)

    def write_manifest(self, manifest: Manifest) -> None:
        fields = json.loads(manifest.model_dump_json())
        fields["crc32"] = files.checksum(json.dumps(fields))
        files.write(self.manifest, json.dumps(fields, indent=2) + "\n")

    def write_task(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Store the data that the settings do not determine, such as a table and its split."""
        files.write_arrays(self._task, arrays)

    def read_task(self) -> dict[str, np.ndarray]:
        return files.read_arrays(self._task)

    def commit(
        self, checkpoint: Checkpoint, snapshots: Mapping[int, Weights], keep: Collection[int]
    ) -> None:
        """Save training up to a checkpoint, adding `snapshots` and dropping those not in `keep`."""
        for step, weights in snapshots.items():
            files.write_arrays(self._file("snapshots", step), weights)
        self.write_checkpoint(checkpoint)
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

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        arrays = {name: one for name, one in checkpoint.state.items() if name.startswith(SCHEDULE)}
        for name in checkpoint.weights:
            arrays |= zip(
                (prefix + name for prefix in _PREFIXES), checkpoint.state[name], strict=True
            )
        arrays["history"] = np.array(checkpoint.history, float).reshape(-1, len(Metrics._fields))
        files.write_arrays(self._file("checkpoints", checkpoint.step), arrays)

    def write_history(self, checkpoint: Checkpoint) -> None:
        """A copy for people to read. We do not, so they may do with it what they like."""
        files.write(self.history, as_csv(checkpoint.history_table))

    def find_checkpoint(self) -> tuple[Checkpoint | None, list[str]]:
        """The latest sound checkpoint, None if training never began, and notes on damaged ones."""
        problems: list[GrokscopeError] = []
        notes: list[str] = []
        for step in reversed(self._steps("checkpoints")):
            try:
                return self._read_checkpoint(step), notes
            except GrokscopeError as error:
                problems.append(error)
                path = self._file("checkpoints", step)
                notes.append(f"{path} cannot be read, so an earlier checkpoint is used.")
        if problems:
            raise problems[0]
        if self.history.exists():
            raise GrokscopeError(
                f"{self.path / 'checkpoints'} has lost its files. Restore them from a copy, or "
                "train again in another folder with --out."
            )
        return None, []

    def _read_checkpoint(self, step: int) -> Checkpoint:
        arrays = files.read_arrays(path := self._file("checkpoints", step))
        with files.reading(path):
            rows = arrays.pop("history").tolist()
            state = {
                name: array
                if name.startswith(SCHEDULE)
                else np.stack([arrays[prefix + name] for prefix in _PREFIXES])
                for name, array in arrays.items()
                if not name.startswith(_PREFIXES[1:])
            }
            return Checkpoint(step, state, tuple(Metrics(int(at), *rest) for at, *rest in rows))

    def snapshot_steps(self, until: int) -> list[int]:
        return [step for step in self._steps("snapshots") if step <= until]

    def read_snapshot(self, step: int) -> Weights:
        return files.read_arrays(self._file("snapshots", step))

    def write_results(self, step: int, analysis: str, tables: Mapping[str, pd.DataFrame]) -> None:
        """Save the analysis of a step, given as JSON, and its tables. The report is now stale."""
        with files.writing(self.path):
            self.report.unlink(missing_ok=True)
        self.results.write(step, analysis, tables)

    @property
    def was_analysed(self) -> bool:
        """Whether the latest checkpoint has results, which are saved when training ends."""
        return self.results.read_analysis().is_of(self.latest_step)

    def _file(self, kind: str, step: int) -> Path:
        return self.path / kind / f"{step:08d}.safetensors"

    def _steps(self, kind: str) -> list[int]:
        stems = [path.stem for path in (self.path / kind).glob("*.safetensors")]
        return sorted(int(s) for s in stems if s.isdecimal() and s == f"{int(s):08d}")

    def _prune(self, kind: str, keep: Collection[int]) -> None:
        with files.writing(self.path / kind):
            for step in set(self._steps(kind)) - set(keep):
                self._file(kind, step).unlink()
