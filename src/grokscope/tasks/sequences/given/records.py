"""Finding the input, the target and the split in each line of a CSV or JSON file."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from grokscope.errors import GrokscopeError
from grokscope.tables.files.columns import INPUT, is_split_name

# Of several columns that could be meant, the one whose name comes first here is taken.
_INPUT = ["input", "token", "prompt", "source", "src", "question", "sequence", "seq"]
_INPUT += ["text", "in", "x"]
_TARGET = ["target", "output", "answer", "completion", "label", "result", "response", "tgt", "trg"]
_TARGET += ["out", "y"]
_TITLE_ROWS = 20


class Record(NamedTuple):
    place: str
    """Where the user will find it, such as "line 3"."""
    input: Any
    target: Any
    split: Any = None


class Columns(NamedTuple):
    input: str
    target: str
    split: str | None = None

    @classmethod
    def among(cls, names: Iterable[str]) -> "Columns | None":
        plain = {re.sub(r"[\s_-]+", "_", name.strip("# \t").lower()): name for name in names}

        def find(words: Sequence[str]) -> str | None:
            endings = ("", "s", "_text", "_tokens", "_seq", "_sequence")
            return next(
                (plain[x + end] for x in words for end in endings if x + end in plain), None
            )

        first, second = find(_INPUT), find(_TARGET)
        operands = [name for word, name in plain.items() if re.fullmatch(INPUT, word)]
        if len({*operands} - {second}) > 1 and first != find(("input", "prompt")):
            return None  # a table's examples, perhaps with a column of remarks
        split = next((name for word, name in plain.items() if is_split_name(word)), None)
        return cls(first, second, split) if first and second else None


def text_records(text: str, what: str) -> tuple[Columns | None, Iterator[Record]]:
    """Return the columns' names, if the file has any, and its examples."""
    text = re.sub(r"\r\n?", "\n", text).lstrip("\ufeff")
    text = re.sub(r"(?m)^```\w*$", "", text)  # Markdown's fence
    if re.match(r'(\s|(#|//).*\n)*(\[\s*)?\{\s*"', text):
        objects = _objects(text, what)
        place, first = next(objects)
        if not (columns := Columns.among(first)):
            raise GrokscopeError(
                f"In {what}, {place} has the keys {', '.join(first)}. It needs input and target."
            )
        return columns, _of_objects(columns, _objects(text, what))
    tables = [_rows(text, delimiter, what) for delimiter in "\t,;|"]
    starts = [[*islice(rows, _TITLE_ROWS)] for rows in tables]
    best = max(range(len(starts)), key=lambda i: _plausibility([row for _, row in starts[i]]))
    return row_records([*starts[best], *tables[best]], what)


def row_records(
    rows: Sequence[tuple[str, list[str]]], what: str
) -> tuple[Columns | None, Iterator[Record]]:
    """Skip any title above the header. With no header, the columns are input, target and split."""
    for i, (_, header) in enumerate(rows[:_TITLE_ROWS]):
        if columns := Columns.among(header):
            return columns, _under(header, columns, rows[i + 1 :], what)
    widths = {len("\0".join(cells).rstrip("\0").split("\0")) for _, cells in rows[:_TITLE_ROWS]}
    is_headed = (
        len(rows) > 1
        and " " not in rows[0][1][0]
        and not any(
            cell in other.split() for cell in rows[0][1] for _, cells in rows[1:] for other in cells
        )
    )
    if widths not in ({2}, {3}) or is_headed:
        raise GrokscopeError(
            f"{what} needs a header that names the columns input and target, and then one example "
            "in each line, with spaces between its tokens."
        )
    names = ["input", "target", "split"][: max(widths)]
    return None, _under(names, Columns(*names), rows, what)


def _under(
    header: list[str], columns: Columns, rows: Iterable[tuple[str, list[str]]], what: str
) -> Iterator[Record]:
    for name in columns:
        if name and header.count(name) > 1:
            raise GrokscopeError(f"{what} has two columns called {name!r}. Rename one.")
    for place, cells in rows:
        if cells == header or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if any(cells[len(header) :]):
            raise GrokscopeError(
                f"In {what}, {place} has more than the {len(header)} columns of the first. Put "
                "spaces between tokens, and quotation marks round a cell that holds a comma."
            )
        named = dict(zip(header, cells, strict=False))
        yield Record(place, *(named.get(name, "") for name in columns if name))


def _rows(text: str, delimiter: str, what: str) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if not re.fullmatch(r"[\s|:]*(-{3,}[\s|:]*)*", "|".join(cells)):  # empty, or a rule
                yield f"line {reader.line_num}", [cell.strip() for cell in cells]
    except csv.Error as error:
        raise GrokscopeError(f"Cannot read line {reader.line_num} of {what}: {error}.") from None


def _plausibility(rows: list[list[str]]) -> tuple[bool, bool]:
    """Prefer the separator that shows a header, and then one that gives rows of one width."""
    widths = {*map(len, rows)}
    return any(map(Columns.among, rows)), len(widths) == 1 and widths != {1}


def _objects(text: str, what: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield the objects of JSON lines, or of one list."""
    decoder, between = json.JSONDecoder(), re.compile(r"([\s,\[\]]|(#|//).*)*")
    end, line = 0, 1
    while (gap := between.match(text, end)) and (start := gap.end()) < len(text):
        line += text.count("\n", end, start)
        try:
            found, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise GrokscopeError(f"{what} is not valid JSON at line {line}: {error}.") from None
        if not isinstance(found, dict):
            raise GrokscopeError(f"In {what}, line {line} is not an object with input and target.")
        yield f"line {line}", found
        line += text.count("\n", start, end)


def _of_objects(
    columns: Columns, objects: Iterable[tuple[str, Mapping[str, Any]]]
) -> Iterator[Record]:
    for place, found in objects:
        yield Record(place, *(found.get(name, "") for name in columns if name))
