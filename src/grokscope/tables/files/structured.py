"""Loading nested lists, dictionaries and DataFrames, from JSON or from Python."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.tables.files.cells import Grid, Row, cell_text, check_cells, make_rows
from grokscope.tables.plain import MAX_INPUTS

_TABLE_KEYS = ("table", "cayley_table", "multiplication_table", "data", "matrix")
_LABEL_KEYS = ("labels", "elements", "columns", "names")


class Headed(NamedTuple):
    """A table whose labels were given separately from its entries."""

    body: list[Row]
    columns: list[str]
    rows: list[str] | None
    """The row labels. Without them, `columns` lists the elements, and labels the rows too."""

    def as_grid(self) -> Grid:
        """Return the column labels above the body, in case the row labels are in the body."""
        # pandas.read_csv gives an empty corner this name.
        header = [re.sub(r"^Unnamed: [0-9]+$", "", label) for label in self.columns]
        return Grid([Row("the header", header), *self.body], is_nested_list=True)


def load_structure(data: Any, what: str, *, is_compact: bool = False) -> np.ndarray | Grid | Headed:
    """Load nested lists or dictionaries. `is_compact` marks JSON without spaces, as from pandas."""
    if not isinstance(data, Mapping):
        return _load_lists(data, what)
    if "multtable" in data:  # Group Explorer, whose "names" are those of the whole group
        return _load_lists(data["multtable"], what)
    if data and all(isinstance(row, Mapping) for row in data.values()):
        return _load_keyed(data, what, is_compact)
    if data and all(isinstance(key, tuple) for key in data):
        names = [f"input {i}" for i in range(len(next(iter(data))))]
        return _load_lists([[*names, "result"], *([*k, v] for k, v in data.items())], what)
    table, labels = (
        next((data[k] for k in keys if k in data), None) for keys in (_TABLE_KEYS, _LABEL_KEYS)
    )
    if table is None and _are_columns(list(data.values())):
        return _load_lists([list(data), *zip(*data.values(), strict=True)], what)
    if table is None:
        raise GrokscopeError(f'{what} has no key "table". Its keys are {list(data)[:8]}.')
    if labels is None:
        return _load_lists(table, what)
    headed = _headed(table, labels, data.get("index"), what)
    if "columns" in data:  # from pandas, where these are not a list of the elements
        return headed
    return headed._replace(body=_name_entries(headed.body, headed.columns))


def load_frame(frame: Any, what: str) -> Headed:
    height, width = frame.shape
    check_cells((height - 1, width - 1 if width > MAX_INPUTS + 1 else 1), what)
    return _headed(frame.to_numpy(object), frame.columns, frame.index, what)


def _load_lists(data: Any, what: str) -> np.ndarray | Grid:
    if _is_list(data) and len(data) and all(isinstance(row, Mapping) for row in data):
        keys = list(dict.fromkeys(key for row in data for key in row))
        data = [keys, *([row.get(key) for key in keys] for row in data)]
    # Lists of one, three or four levels have no headers. Tuples at the third level are labels.
    shape: list[int] = []
    inner = data
    while len(shape) <= MAX_INPUTS and _is_list(inner) and len(inner):
        if len(shape) == 2 and isinstance(inner, tuple):
            break
        shape.append(len(inner))
        inner = inner[0]
    if len(shape) not in (0, 2) and not (len(shape) == 1 and any(map(_is_list, data))):
        check_cells(shape, what)
        if not _is_square_of_lists(data, shape):
            return _nested_array(data, shape, what)
    return Grid(list_rows(data, what), is_nested_list=True)


def _is_square_of_lists(data: Any, shape: list[int]) -> bool:
    """Return whether lists such as [1, 0, 2] are the entries of a table of two inputs.

    They are taken to be if the table is square and has as many distinct lists as rows, unless it
    is a cube: (a + b + c) mod n has n distinct lists too.
    """
    if len(shape) < 3 or shape[0] != shape[1] or len(set(shape)) == 1:
        return False
    return all(map(_is_list, data)) and len({str(x) for row in data for x in row}) == shape[0]


def _nested_array(data: Any, shape: list[int], what: str) -> np.ndarray:
    entries = [data]
    for size in shape:
        if not all(_is_list(part) and len(part) == size for part in entries):
            raise GrokscopeError(f"{what} has lists of different lengths. Fill gaps with null.")
        entries = [entry for part in entries for entry in part]
    return np.fromiter(entries, object, len(entries)).reshape(shape)


def _load_keyed(data: Mapping[Any, Mapping[Any, Any]], what: str, is_compact: bool) -> Headed:
    """Load {a: {b: ab}}."""
    columns = list(dict.fromkeys(key for row in data.values() for key in row))
    check_cells((len(data), len(columns)), what)
    if is_compact and any(
        data.get(b, {}).get(a) != value for a, row in data.items() for b, value in row.items()
    ):
        raise GrokscopeError(
            f"In {what}, the outer keys could be rows or, as pandas writes them, columns. Save "
            'it with to_json(orient="split"), or as {"labels": [...], "table": [[...], ...]}.'
        )
    body = [[row.get(column) for column in columns] for row in data.values()]
    return _headed(body, columns, list(data), what)


def _headed(table: Any, columns: Any, index: Any, what: str) -> Headed:
    def labels(values: Any) -> list[str]:
        return [cell for row in list_rows([values], what) for cell in row.cells]

    return Headed(list_rows(table, what), labels(columns), None if index is None else labels(index))


def _name_entries(body: list[Row], elements: list[str]) -> list[Row]:
    """Replace entries that are positions in the list of elements by those elements."""
    entries = {cell for row in body for cell in row.cells} - {""}
    for base in () if entries.issubset(elements) else (0, 1):
        names = {str(base + i): element for i, element in enumerate(elements)}
        if entries.issubset(names):
            return [Row(row.place, [names.get(cell, "") for cell in row.cells]) for row in body]
    return body


def list_rows(data: Any, what: str) -> list[Row]:
    """Convert a list of lists to rows of cells."""
    if not _is_list(data) or not all(map(_is_list, data)):
        raise GrokscopeError(f"{what} is not a table. Give a list of rows, each a list of entries.")
    raw = ((f"row {i}", map(cell_text, row)) for i, row in enumerate(data, 1))
    return make_rows(raw, what, len(data))


def _are_columns(values: list[Any]) -> bool:
    return len(values) > 1 and all(map(_is_list, values)) and len(set(map(len, values))) == 1


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
