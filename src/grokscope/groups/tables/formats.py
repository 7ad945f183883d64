"""Tables in files and in Python objects. A file's content decides its format, not its name."""

import codecs
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import MAX_ORDER, Cayley, check_order
from grokscope.groups.tables.entries import decode
from grokscope.groups.tables.layout import NoTable, Row, find_layout, make_rows
from grokscope.groups.tables.structured import cell_text, read_labelled, read_structure
from grokscope.groups.tables.text import read_text

MAX_BYTES = 500_000_000
"""Room for the largest group as text, with labels of about 20 characters."""

_FORMATS = "Save it as CSV, text, JSON, .npy or .xlsx."


def read_file(path: Path) -> Cayley:
    what = path.name or str(path)
    try:
        _check_size(path.stat().st_size, what)
        with path.open("rb") as file:
            content = file.read(8)
            if content.startswith(b"\x93NUMPY"):
                return read_object(_load_npy(path, what), what)
            if content.startswith(b"PK\x03\x04"):
                return _read_workbook(path, what)
            # A pipe has no size to check beforehand.
            for chunk in iter(lambda: file.read(2**26), b""):
                _check_size(len(content := content + chunk), what)
    except OSError as error:
        raise GrokscopeError(f"Cannot read {path}: {error.strerror or error}.") from None
    return read_text(decode_text(content, what), what)


def read_object(table: Any, what: str = "The table") -> Cayley:
    """Read a table from an array, a tensor, a DataFrame, or nested lists or dictionaries."""
    if hasattr(table, "shape") and len(table.shape):
        check_order(max(table.shape) - 1, what)  # one may be a header
    if hasattr(table, "columns") and hasattr(table, "index"):
        return read_labelled(table.to_numpy(object), table.columns, table.index, what)
    if hasattr(table, "detach"):
        table = table.detach().cpu().numpy()
    if not isinstance(table, np.ndarray | list | tuple | dict):
        raise GrokscopeError(
            f"A {type(table).__name__} is no group. Give a name, generators or a table."
        )
    if isinstance(table, np.ndarray) and table.ndim != 2:
        raise GrokscopeError(f"{what} has the shape {table.shape}. A table is n x n.")
    if isinstance(table, np.ndarray) and table.dtype.kind in "iu" and table.size:
        n, base = len(table), int(table.min())
        if table.shape == (n, n) and base in (0, 1) and table.max() == base + n - 1:
            return Cayley(np.asarray(table, np.int64) - base, [str(base + i) for i in range(n)])
    return read_structure(table, what)


def _check_size(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise GrokscopeError(
            f"{what} is over {MAX_BYTES // 10**6} MB, too large for the table of any group within "
            f"the limit of {MAX_ORDER:,} elements."
        )


def decode_text(content: bytes, what: str) -> str:
    start = content[:200]
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif 0 in start:
        encodings = ["utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            text = content.decode(encoding).rstrip("\x1a")  # DOS's end of file
        except UnicodeDecodeError:
            continue
        if not any(chr(control) in text for control in range(8)):
            return text
    raise GrokscopeError(f"{what} is not in a format that grokscope reads. {_FORMATS}")


def _load_npy(path: Path, what: str) -> np.ndarray:
    try:
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    except Exception as error:  # NumPy's header parser raises many kinds
        raise GrokscopeError(
            f"Cannot read {what} ({error}). Save a plain array of numbers or strings."
        ) from None


def _read_workbook(path: Path, what: str) -> Cayley:
    layouts, failures = {}, []
    for title, rows in _sheets(path, what).items():
        try:
            layouts[title] = find_layout(rows, what)
        except NoTable as failure:
            failures.append(failure)
    # A sheet that holds only a note reads as a table of one cell.
    layouts = {title: one for title, one in layouts.items() if len(one.body) > 1} or layouts
    if len(layouts) > 1:
        raise GrokscopeError(f"{what} has tables on the sheets {list(layouts)}. Keep only one.")
    if not layouts:
        raise max(failures, key=lambda f: f.size, default=NoTable(f"{what} holds no table."))
    return decode(layouts.popitem()[1], what)


def _sheets(path: Path, what: str) -> dict[str, list[Row]]:
    import openpyxl  # slow to import, and rarely needed

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles, which do not matter here
            with zipfile.ZipFile(file) as archive:
                _check_size(sum(member.file_size for member in archive.infolist()), what)
            sheets = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some writers get them wrong
                cells = enumerate(sheet.iter_rows(values_only=True), 1)
                sheets[sheet.title] = make_rows(
                    ((f"row {i}", map(cell_text, r)) for i, r in cells), what
                )
            return sheets
    except GrokscopeError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise GrokscopeError(f"{what} is not a readable .xlsx file ({error}). {_FORMATS}") from None
