"""Reading a table from text. Several separators are tried, and the largest square is kept."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeAlias

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import Cayley
from grokscope.groups.tables.entries import decode
from grokscope.groups.tables.layout import Layout, NoTable, find_layout, make_rows
from grokscope.groups.tables.structured import read_structure

Raw: TypeAlias = Iterator[tuple[str, Iterable[str]]]

# Cycles, matrices and quoted labels keep their spaces and commas.
_WORD = re.compile(r"""(?:\([^()\n]*\)|\[[^\[\]\n]*\]|"[^"\n]*"|(?<!\S)'[^'\n]*'|[^\s,;|│])+""")
_CERTAIN_SIZE = 8  # a square this large cannot come from the wrong separator


def read_text(text: str, what: str) -> Cayley:
    text = re.sub(r"\r\n?", "\n", text)
    if (data := _as_json(text, what)) is not None:
        return read_structure(data, what, is_compact=not re.search(r'":\s', text))
    text = text.replace("\\\n", "")  # how GAP wraps long lines

    fits: list[Layout] = []
    failures: list[NoTable] = []
    for mark, split in _SPLITTERS:
        if mark not in text:
            continue
        try:
            rows = make_rows(split(text), what)
            fits.append(find_layout(rows, what, titles_have_cells=not mark.strip(" ")))
        except NoTable as failure:
            failures.append(failure)
        except csv.Error:
            continue
        if fits and len(fits[-1].body) >= _CERTAIN_SIZE:
            break
    best = max(fits, key=lambda layout: len(layout.body), default=None)
    nearest = max(failures, key=lambda failure: failure.size, default=None)
    if best and (len(best.body) > 1 or not nearest or nearest.size <= 4):
        return decode(best, what)
    raise nearest or NoTable(f"{what} holds no table.")


def _as_json(text: str, what: str) -> Any:
    if not re.match(r"\s*[\[{]", text):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if re.match(r'\s*\{\s*"', text):
            raise GrokscopeError(f"{what} is not valid JSON: {error}.") from None
        return None  # GAP, Sage and NumPy print brackets too


def _delimited(delimiter: str, text: str) -> Raw:
    reader = csv.reader(text.split("\n"), delimiter=delimiter, skipinitialspace=True)
    return ((f"line {reader.line_num}", cells) for cells in reader)


def _by_line(split: Callable[[str], Iterable[str]], text: str) -> Raw:
    return ((f"line {i}", split(line)) for i, line in enumerate(text.split("\n"), 1))


def _markdown(line: str) -> list[str]:
    return [re.sub(r"\\([^\w\s]|_)", r"\1", cell) for cell in re.findall(r"(?:\\.|[^|│\\])+", line)]


def _bracketed(text: str) -> Raw:
    """Split nested lists into rows: one for each innermost pair of brackets."""
    for i, row in enumerate(re.finditer(r"\[([^\[\]]*)\]", text), 1):
        yield f"row {i}", _WORD.findall(row[1].replace("\n", " "))


# Each splitter is tried only if the text contains the string beside it.
_SPLITTERS: list[tuple[str, Callable[[str], Raw]]] = [
    ("[", _bracketed),
    *((delimiter, partial(_delimited, delimiter)) for delimiter in "\t;,"),
    *((bar, partial(_by_line, _markdown)) for bar in "|│"),
    ("", partial(_by_line, _WORD.findall)),
    ("  ", partial(_by_line, re.compile(r"\s{2,}|\|").split)),
]
