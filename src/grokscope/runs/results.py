"""A run's saved analysis and the tables of its curves.

A sweep drops its runs' snapshots, so the tables may be the only record of the curves. They are
therefore read and kept whatever becomes of the analysis.
"""

import io
import itertools
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, NamedTuple

import pandas as pd

from grokscope.errors import GrokscopeError
from grokscope.runs import files

ANALYSIS_VERSION: Final = 5
"""Raise it whenever an analysis gains a field or may give another verdict."""


class SavedAnalysis(NamedTuple):
    fields: dict[str, Any]
    """Empty if the file cannot be read."""
    checksums: dict[str, str]
    """Of the fields and of each table, by file name."""

    @property
    def is_intact(self) -> bool:
        return self.checksums.get("analysis.json") == files.checksum(json.dumps(self.fields))

    @property
    def is_current(self) -> bool:
        return self.is_intact and self.fields.get("analysis_version", 1) >= ANALYSIS_VERSION

    def is_of(self, step: int) -> bool:
        return self.fields.get("step") == step


class ResultFiles:
    def __init__(self, folder: Path) -> None:
        self._folder, self._analysis = folder, folder / "analysis.json"

    def read_analysis(self) -> SavedAnalysis:
        with suppress(GrokscopeError), files.reading(self._analysis):
            fields = dict(json.loads(self._analysis.read_bytes()))
            return SavedAnalysis(fields, dict(fields.pop("crc32", {})))
        return SavedAnalysis({}, {})

    def table_path(self, name: str) -> Path:
        return self._folder / f"{name}.csv"

    def find_table(self, name: str, saved: SavedAnalysis) -> pd.DataFrame | None:
        """Return None if it is lost or damaged. If its checksum is lost, it is taken as it is."""
        path = self.table_path(name)
        with suppress(GrokscopeError), files.reading(path):
            content = path.read_bytes()
            expected = saved.checksums.get(path.name)
            if expected == files.checksum(content) or (not expected and content.endswith(b"\n")):
                table = _parse_table(content)
                return table if table["step"].dtype == "int64" or table.empty else None
        return None

    def write(self, step: int, analysis: str, tables: Mapping[str, pd.DataFrame]) -> None:
        """Save the analysis of a step, given as JSON, and its tables."""
        earlier = self.read_analysis()
        for name in tables:
            if self.find_table(name, earlier) is None:
                self._set_aside(self.table_path(name))
        if earlier.fields:
            # If the process dies below, the old checksums must not mark the new tables as damaged.
            files.write(self._analysis, json.dumps(earlier.fields, indent=2) + "\n")
        fields = {"step": step, "analysis_version": ANALYSIS_VERSION, **json.loads(analysis)}
        checksums = {self._analysis.name: files.checksum(json.dumps(fields))}
        for name, table in tables.items():
            files.write(path := self.table_path(name), text := as_csv(table))
            checksums[path.name] = files.checksum(text)
        files.write(self._analysis, json.dumps(fields | {"crc32": checksums}, indent=2) + "\n")

    def _set_aside(self, path: Path) -> None:
        """Rename a table that was changed, as it may still be the best record there is."""
        names = (path.with_suffix(f".changed-{i}.csv") for i in itertools.count(1))
        with files.writing(path), suppress(FileNotFoundError):
            path.rename(next(name for name in names if not name.exists()))


def as_csv(table: pd.DataFrame) -> str:
    return table.to_csv(index=False, lineterminator="\n")


def _parse_table(content: bytes) -> pd.DataFrame:
    table, text = (pd.read_csv(io.BytesIO(content), dtype=kind) for kind in (None, str))
    floats = table.select_dtypes(float).columns  # pandas 2 would misread their last bit
    return table.assign(**{name: text[name].astype(float) for name in floats})
