"""Loading a table from a file, text or a Python object. A file's content decides its format."""

import os
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import MAX_ORDER
from grokscope.tables.files.cells import UNNAMED, Grid, Row, cell_text, check_cells, make_rows
from grokscope.tables.files.structured import Headed, load_frame, load_structure
from grokscope.tables.files.text import Text, load_text

MAX_BYTES = 500_000_000
"""Room for the largest group as text, with labels of about 20 characters."""

_FORMATS = "Save it as CSV, text, JSON, .npy or .xlsx."
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


class Workbook(NamedTuple):
    sheets: dict[str, Grid]


Content: TypeAlias = np.ndarray | Grid | Headed | Text | Workbook


def load(source: Any) -> tuple[Content, str]:
    """Return the content of a path, pasted text or Python object, and what messages call it."""
    what = UNNAMED
    if isinstance(source, str) and looks_like_table(source):
        return load_text(source, what), what
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path would raise)
        what = path.name or str(path)
        return _load_file(path, what), what
    return _load_object(source, what), what


def looks_like_table(text: str) -> bool:
    """Return whether text is a pasted table, rather than a name or a path."""
    return "\n" in text or re.match(r'\s*(\[\s*\[|(\[\s*)?\{\s*[{"])|.*\\begin\{', text) is not None


def _load_file(path: Path, what: str) -> Content:
    if not os.path.lexists(path):
        raise GrokscopeError(f"Cannot read {str(path)!r}: there is no such file.")
    try:
        _check_size(path.stat().st_size, what)
        with path.open("rb") as file:
            content = file.read(8)
            if content.startswith(b"\x93NUMPY"):
                return _load_object(_load_npy(path, what), what)
            if content.startswith(b"PK\x03\x04"):
                return Workbook(_sheets(path, what))
            # A pipe has no size to check beforehand.
            for chunk in iter(lambda: file.read(2**26), b""):
                _check_size(len(content := content + chunk), what)
    except OSError as error:
        raise GrokscopeError(f"Cannot read {path}: {error.strerror or error}.") from None
    return load_text(decode_text(content, what), what)


def _load_object(table: Any, what: str) -> Content:
    if hasattr(table, "columns") and hasattr(table, "index"):
        return load_frame(table, what)
    if isinstance(table, list | tuple | dict):
        return load_structure(table, what)
    if not hasattr(table, "__array__") or not hasattr(table, "shape"):
        raise GrokscopeError(
            f"A {type(table).__name__} is no group or table. Give a name, a file or an array."
        )
    is_square = len(table.shape) == 2 and table.shape[0] == table.shape[1]
    check_cells((n - 1 if is_square else n for n in table.shape), what)  # there may be headers
    array: np.ndarray = np.asanyarray(table.detach().cpu() if hasattr(table, "detach") else table)
    if array.ndim == 2 and array.dtype.kind not in "biuf":
        return load_structure(array, what)
    return array


def _check_size(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise GrokscopeError(
            f"{what} is over {MAX_BYTES // 10**6} MB, too large for any table within "
            f"the limit of {MAX_ORDER:,} x {MAX_ORDER:,} cells."
        )


def decode_text(content: bytes, what: str) -> str:
    """Decode a user's text file: UTF-8, UTF-16, UTF-32 or Windows-1252."""
    import chardet  # only needed once a file is read

    # DOS ends a file with Ctrl-Z, which the detector takes for a sign of binary data.
    found = chardet.detect(
        content.rstrip(b"\x1a"), include_encodings=_ENCODINGS, max_bytes=MAX_BYTES
    )
    try:
        return content.decode(found["encoding"] or "").rstrip("\x1a")
    except (LookupError, UnicodeDecodeError):
        raise GrokscopeError(
            f"{what} is not in a format that grokscope reads. {_FORMATS}"
        ) from None


def _load_npy(path: Path, what: str) -> np.ndarray:
    try:
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    except Exception as error:  # NumPy's header parser raises many kinds
        raise GrokscopeError(
            f"Cannot read {what} ({error}). Save a plain array of numbers or strings."
        ) from None


def _sheets(path: Path, what: str) -> dict[str, Grid]:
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
                rows = make_rows(((f"row {i}", map(cell_text, r)) for i, r in cells), what)
                sheets[sheet.title] = Grid(_padded(rows))
            return sheets
    except GrokscopeError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise GrokscopeError(f"{what} is not a readable .xlsx file ({error}). {_FORMATS}") from None


def _padded(rows: list[Row]) -> list[Row]:
    """Restore the empty cells that a workbook leaves off the end of a row."""
    width = max((len(row.cells) for row in rows), default=0)
    return [
        Row(row.place, row.cells + [""] * (width - len(row.cells))) if any(row.cells) else row
        for row in rows
    ]
