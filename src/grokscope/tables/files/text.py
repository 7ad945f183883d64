"""Splitting text into cells: JSON, LaTeX, Group Explorer's XML, nested lists and separators."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.tables.files.cells import Grid, make_rows
from grokscope.tables.files.latex import is_latex, latex_rows
from grokscope.tables.files.structured import Headed, load_structure

Raw: TypeAlias = Iterator[tuple[str, Iterable[str]]]

# Cycles, matrices and quoted labels keep their spaces and commas.
_WORD = re.compile(r"""(?:\([^()\n]*\)|\[[^\[\]\n]*\]|"[^"\n]*"|(?<!\S)'[^'\n]*'|[^\s,;|│])+""")


class Text(NamedTuple):
    """Text whose separator is not known yet."""

    text: str
    what: str

    def splittings(self) -> Iterator[tuple[str, Grid]]:
        """Yield each separator that occurs in the text, and the cells that it gives."""
        height = sum(1 for _ in re.finditer(r"\n[ \t]*[^\s,;+|-]", self.text))
        for separator, split in _SPLITTERS:
            if separator not in self.text:
                continue
            try:
                rows = make_rows(split(self.text), self.what, height)
            except csv.Error:
                continue
            yield separator, Grid(rows, split_on_spaces=not separator.strip(" "))


def load_text(text: str, what: str) -> np.ndarray | Grid | Headed | Text:
    text = re.sub(r"\r\n?", "\n", text).lstrip("\ufeff")
    if (data := _as_json(text, what)) is not None:
        return load_structure(data, what, is_compact=not re.search(r'":\s', text))
    if "<multtable" in text:
        return Grid(make_rows(_group_explorer(text), what))
    if is_latex(text):
        return Grid(make_rows(latex_rows(text, what), what))
    return Text(text.replace("\\\n", ""), what)  # GAP wraps long lines with a backslash


def _as_json(text: str, what: str) -> Any:
    text = re.sub(r"\A(```|//|#).*\n", "", text).rstrip("`\n")  # a comment, or Markdown's fence
    if not re.match(r"\s*[\[{]", text):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if re.match(r'[\s\[]*\{\s*"[^"]*"\s*:', text):
            raise GrokscopeError(f"{what} is not valid JSON: {error}.") from None
        return None  # GAP, Sage and NumPy print brackets too


def _group_explorer(text: str) -> Raw:
    """Read the <row> elements of <multtable>.

    An XML parser would need the file's DTD, for the entities in the parts that are not read.
    """
    table = text.partition("<multtable")[2].partition("</multtable")[0]
    for i, row in enumerate(re.findall(r"<row\b[^<>]*>([^<]*)", table), 1):
        yield f"row {i}", row.split()


def _delimited(delimiter: str, text: str) -> Raw:
    reader = csv.reader(text.split("\n"), delimiter=delimiter, skipinitialspace=True)
    return ((f"line {reader.line_num}", cells) for cells in reader)


def _by_line(split: Callable[[str], Iterable[str]], text: str) -> Raw:
    return ((f"line {i}", split(line)) for i, line in enumerate(text.split("\n"), 1))


def _markdown(line: str) -> list[str]:
    cells = re.findall(r"[|│]((?:\\.|[^|│\\])*)", "|" + line.strip())
    if not cells[0] and not cells[-1]:  # the bars at both ends of the line
        cells = cells[1:-1]
    return [re.sub(r"\\([^\w\s]|_)", r"\1", cell) for cell in cells]


def _bracketed(innermost: str, text: str) -> Raw:
    """Split nested lists into rows: one for each innermost pair of brackets."""
    for i, row in enumerate(re.finditer(innermost, text), 1):
        yield f"row {i}", _WORD.findall(row[1].replace("\n", " "))


_SPLITTERS: list[tuple[str, Callable[[str], Raw]]] = [
    ("[", partial(_bracketed, r"\[([^\[\]]*)\]")),
    ("{", partial(_bracketed, r"(?<![\w^])\{([^{}]*)\}")),
    *((delimiter, partial(_delimited, delimiter)) for delimiter in "\t;,"),
    *((bar, partial(_by_line, _markdown)) for bar in "|│"),
    ("", partial(_by_line, _WORD.findall)),
    ("  ", partial(_by_line, lambda line: filter(None, re.split(r"\s{2,}|\|", line)))),
]
