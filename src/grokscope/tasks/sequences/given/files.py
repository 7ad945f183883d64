"""Files of examples: telling them from tables, and turning their cells into tokens."""

import ast
import json
import math
import os
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.tables.files.columns import is_training
from grokscope.tables.files.formats import MAX_BYTES, Workbook, decode_text, load
from grokscope.tasks.sequences.examples import NOT_ASKED
from grokscope.tasks.sequences.given.arrays import from_arrays, read_npz
from grokscope.tasks.sequences.given.pairs import Pairs
from grokscope.tasks.sequences.given.records import Columns, Record, row_records, text_records
from grokscope.tasks.sequences.given.stored import StoredExamples
from grokscope.tasks.sequences.split import TEST, TRAIN, VALIDATION

_START, _GLANCE = 2**16, 200  # the bytes and the examples that show what a file holds
_CYCLES = r"(\(\w+( \w+)+\))+"  # a permutation's label, which is one element of a table


def holds_sequences(given: Any) -> bool:
    """Whether this is a file of sequences. One whose inputs are single labels is a table."""
    if not isinstance(given, str | os.PathLike):
        return False
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (Path would raise)
    if not os.path.isfile(path):  # noqa: PTH113 (likewise)
        return False
    if _is_npz(path):
        return True
    found, columns = list[Record](), None
    with suppress(GrokscopeError):  # the last line that was read may be cut short
        columns, records = _records(path, _START)
        found.extend(records)
    inputs = [*{str(one.input): one.input for one in found}.values()]
    inputs = inputs[:: 1 + len(inputs) // _GLANCE]
    several = sum(len(_tokens(x)) > 1 and not re.fullmatch(_CYCLES, str(x)) for x in inputs)
    if 2 * several < len(inputs) or not several:
        return False
    # With no header, a third column that is no split holds a table's results.
    return bool(columns) or found[0].split is None or is_training("", found[0].split) is not None


def read_file(path: Path, *, each_position: bool) -> StoredExamples:
    if not os.path.lexists(path):
        raise GrokscopeError(f"There is no file {str(path)!r}.")
    if _is_npz(path):
        return read_npz(path)
    what, (columns, found) = path.name, _records(path, MAX_BYTES + 1)
    if not (records := [*found]):
        raise GrokscopeError(f"{what} has no examples.")
    parts = _parts(records, (columns and columns.split) or "split", what)
    if columns and columns[:2] == ("tokens", "targets") and _are_arrays(records):
        tokens, targets = ([_tokens(one[i]) for one in records] for i in (1, 2))
        return replace(from_arrays(tokens, targets, what), parts=parts)
    pairs, checked = Pairs(what, each_position=each_position), []
    for place, prompt, answer, _ in records:
        try:
            prompt, answer = _tokens(prompt), _tokens(answer)
            if not (prompt and answer):
                raise GrokscopeError(f"has no {'target' if prompt else 'input'}. Fill it in.")
            checked.append(pairs.check(prompt, [_answer(x, each_position) for x in answer]))
            pairs.add(checked[-1], place)
        except GrokscopeError as error:
            raise GrokscopeError(f"In {what}, {place} {error}") from None
    examples = pairs.encode(checked, [len(one.prompt) for one in checked])
    return StoredExamples(pairs.labels, examples, parts)


def _is_npz(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return any(name.endswith(".npy") for name in archive.namelist())
    return path.suffix.lower() == ".npz"


def _records(path: Path, most: int) -> tuple[Columns | None, Iterator[Record]]:
    """Read the examples in the first `most` bytes."""
    try:
        with path.open("rb") as file:
            content = file.read(most)
    except OSError as error:
        raise GrokscopeError(f"Cannot read {path}: {error.strerror or error}.") from None
    if len(content) > MAX_BYTES:
        raise GrokscopeError(f"{path.name} is past the limit of {MAX_BYTES // 10**6} MB.")
    if content.startswith(b"PK\x03\x04") and isinstance(book := load(path)[0], Workbook):
        rows = [row for sheet in book.sheets.values() for row in sheet.rows if any(row.cells)]
        return row_records(rows, path.name)
    if len(content) == most and b"\0" not in content:  # end with a whole character of UTF-8
        content = content.rstrip(bytes(range(128, 256)))
    return text_records(decode_text(content, path.name), path.name)


def _tokens(cell: Any) -> list[Any]:
    """Read tokens with spaces between them, or a list as JSON, Python or NumPy writes it."""
    if isinstance(cell, str) and re.fullmatch(
        r"(?s)\[\s*[\w'\"\[{-].*(?<!\s)\]", cell := cell.strip()
    ):
        if re.fullmatch(r"\[(\s*-?[0-9]+)+\]", cell):
            cell = cell[1:-1]
        for parse in json.loads, ast.literal_eval:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                cell = parse(cell) if isinstance(cell, str) and cell[0] == "[" else cell
    if cell is None or (isinstance(cell, float) and not math.isfinite(cell)):
        return []
    tokens = cell.split() if isinstance(cell, str) else cell if isinstance(cell, list) else [cell]
    return [*map(_token, tokens)]


def _token(given: Any) -> Any:
    """Make 7, "7" and 7.0 one token."""
    if isinstance(given, list | set):
        return [*map(_token, given)]
    if given is None:
        return None
    number = re.fullmatch(r"(0|-?[1-9][0-9]{0,17})(\.0+)?", text := str(given))
    return int(number[1]) if number else unicodedata.normalize("NFC", text)


def _answer(token: Any, each_position: bool) -> Any:
    if isinstance(token, list):
        return {str(one) if isinstance(one, list) else one for one in token}
    return None if each_position and token == NOT_ASKED else token


def _are_arrays(records: list[Record]) -> bool:
    """Whether the examples are the rows of `tokens` and `targets`, as in a .npz file."""
    rows = [(_tokens(one.input), _tokens(one.target)) for one in records[:_GLANCE]]
    return all(len(x) == len(y) and all(type(t) is int for t in x + y) for x, y in rows)


def _parts(records: list[Record], column: str, what: str) -> np.ndarray | None:
    if not any(one.split not in (None, "") for one in records):
        return None
    parts = []
    for one in records:
        if (side := is_training(column, word := str(one.split).strip().lower())) is None:
            raise GrokscopeError(
                f"In {what}, {one.place} has {one.split!r} as its split. Write train, validation "
                "or test in each line, or remove the column."
            )
        parts.append(TRAIN if side else VALIDATION if word.startswith(("val", "dev")) else TEST)
    # A file of one part, such as a test set, says nothing about how to divide it.
    return np.array(parts) if TRAIN in parts and len({*parts}) > 1 else None
