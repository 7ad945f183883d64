"""A sweep's folder: a list of runs, their own folders, and the tables and report across them.

The runs' folders are the only record of progress, so nothing here can disagree with them.
"""

import json
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final, Literal

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from grokscope.errors import GrokscopeError
from grokscope.runs import files
from grokscope.runs.folder import RunFolder
from grokscope.runs.records import StoredSettings

FORMAT: Final = "grokscope-sweep"
FORMAT_VERSION: Final = 2


class Entry(BaseModel):
    """One run of a sweep."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(pattern=r"^\w[\w.^-]*$")
    """The name of the run's folder."""
    task: str
    settings: StoredSettings
    """As in its run.json. The engine is left out unless the user chose it."""
    digest: str | None = None
    """The task's `digest`. None in format 1."""
    keep_snapshots: bool | None = None
    """Whether the snapshots stay when the run is finished. None in format 1."""


class _Manifest(BaseModel):
    format: Literal["grokscope-sweep"] = FORMAT
    format_version: Literal[1, 2] = FORMAT_VERSION
    runs: list[Entry]


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.report = path / "report.html"
        self._manifest = path / "sweep.json"
        self._analysis = path / "analysis.json"
        self._token = path / ".running"

    @property
    def exists(self) -> bool:
        with files.reading(self.path):
            return self._manifest.is_file()

    def read_entries(self) -> list[Entry]:
        """Return none if a sweep could start here. Refuse a place that holds anything else."""
        fields = files.find_manifest(self._manifest, FORMAT, FORMAT_VERSION)
        with files.reading(self._manifest):
            return _Manifest.model_validate(fields).runs if fields else []

    def add_entries(self, entries: Iterable[Entry]) -> None:
        runs = {entry.name: entry for entry in (*self.read_entries(), *entries)}
        manifest = _Manifest(runs=[*runs.values()])
        files.write(self._manifest, manifest.model_dump_json(indent=1) + "\n")

    def run(self, name: str) -> RunFolder:
        return RunFolder(self.path / "runs" / name)

    def find_failure(self, name: str) -> str | None:
        with suppress(OSError):
            return self._failure(name).read_text("utf-8", "replace").strip()
        return None

    def set_failure(self, name: str, message: str | None) -> None:
        if message is not None:
            files.write(self._failure(name), message + "\n")
        else:
            files.remove(self._failure(name))

    def results(self, tables: Iterable[str]) -> list[Path]:
        """Return the files that `write_results` writes, given the names of its tables."""
        return [*map(self._table, tables), self._analysis]

    def write_results(self, analysis: str, tables: Mapping[str, pd.DataFrame]) -> None:
        for name, table in tables.items():
            files.write(self._table(name), files.spreadsheet(table))
        files.write(self._analysis, json.dumps(json.loads(analysis), indent=1) + "\n")

    def _table(self, name: str) -> Path:
        return self.path / f"{name}.csv"

    @contextmanager
    def running(self) -> Iterator[str]:
        """Leave a token, by which workers know that they see this folder and are still wanted."""
        files.write(self._token, token := secrets.token_hex(8))
        try:
            yield token
        finally:
            with suppress(OSError):
                self._token.unlink()

    def holds(self, token: str) -> bool:
        with suppress(GrokscopeError), files.reading(self._token):
            return self._token.read_bytes() == token.encode()
        return False

    def _failure(self, name: str) -> Path:
        return self.path / "failures" / f"{name}.txt"
