"""Writing a group's table, in forms that read back as the same group."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import Cayley


def write_table(group: Cayley, path: Path) -> None:
    """Write the table in the format that the suffix names. An existing file is never replaced."""
    if (encode := _FORMATS.get(path.suffix.lower())) is None:
        raise GrokscopeError(f"Cannot write {path}: its name must end in {', '.join(_FORMATS)}.")
    content = encode(group)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("xb")
        try:
            with file:
                file.write(content)
        except BaseException:
            path.unlink()
            raise
    except OSError as error:
        raise GrokscopeError(
            f"Cannot write {path}: {error.strerror}. Choose another name."
        ) from None


def _rows(group: Cayley, escape: Callable[[str], str] = str) -> Iterator[list[str]]:
    labels = [escape(label) for label in group.labels]
    yield ["×", *labels]
    for label, row in zip(labels, group.table, strict=True):
        yield [label, *map(labels.__getitem__, row.tolist())]


def defuse(text: str) -> str:
    """Keep a spreadsheet from running a cell of a CSV file as a formula."""
    return f"'{text}" if re.match(r"[=+@]|-(?![0-9]+$)", text) else text


def _delimited(delimiter: str, group: Cayley) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(_rows(group, defuse))
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to see UTF-8


def _markdown(group: Cayley) -> bytes:
    header, *rows = _rows(group, partial(re.sub, r"[\\|*_`<>&\[$]", r"\\\g<0>"))
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines).encode()


def _json(group: Cayley) -> bytes:
    (_, *labels), *rows = _rows(group)
    return json.dumps({"labels": labels, "table": [row[1:] for row in rows]}).encode() + b"\n"


def _npy(group: Cayley) -> bytes:
    np.save(content := io.BytesIO(), group.table)
    return content.getvalue()


def _xlsx(group: Cayley) -> bytes:
    import openpyxl  # slow to import, and rarely needed

    workbook = openpyxl.Workbook()
    for i, row in enumerate(_rows(group), 1):
        for j, label in enumerate(row, 1):
            cell = workbook.worksheets[0].cell(i, j, label)
            cell.data_type = "s"  # text, even if it starts with =
    workbook.save(content := io.BytesIO())
    return content.getvalue()


_FORMATS: dict[str, Callable[[Cayley], bytes]] = {
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".txt": partial(_delimited, "\t"),
    ".md": _markdown,
    ".json": _json,
    ".npy": _npy,
    ".xlsx": _xlsx,
}
