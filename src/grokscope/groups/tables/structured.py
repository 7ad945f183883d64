"""Tables as nested lists and dictionaries, from JSON or from Python."""

from collections.abc import Iterable, Mapping
from typing import Any

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import Cayley
from grokscope.groups.tables.entries import decode
from grokscope.groups.tables.layout import Layout, Row, find_layout, make_rows

_TABLE_KEYS = ("table", "cayley_table", "multiplication_table", "data", "matrix")
_LABEL_KEYS = ("labels", "elements", "columns", "names")


def read_structure(data: Any, what: str, *, is_compact: bool = False) -> Cayley:
    """Read nested lists or dictionaries. `is_compact` marks JSON without spaces, as from pandas."""
    if not isinstance(data, Mapping):
        return decode(find_layout(_rows(data, what), what), what)
    if data and all(isinstance(row, Mapping) for row in data.values()):
        made = read_structure([["", *next(iter(data.values()))], *_keyed_rows(data)], what)
        if is_compact and (made.table != made.table.T).any():
            raise GrokscopeError(
                f"In {what}, the outer keys could be rows or, as pandas writes them, columns. Save "
                'it with to_json(orient="split"), or as {"labels": [...], "table": [[...], ...]}.'
            )
        return made
    table, labels = (
        next((data[k] for k in keys if k in data), None) for keys in (_TABLE_KEYS, _LABEL_KEYS)
    )
    if table is None:
        raise GrokscopeError(f'{what} has no key "table". Its keys are {list(data)[:8]}.')
    if labels is None:
        return read_structure(table, what)
    return read_labelled(table, labels, data.get("index"), what)


def read_labelled(table: Any, columns: Any, index: Any, what: str) -> Cayley:
    """Read a table whose column and row labels are given separately from its entries."""
    body = _rows(table, what)
    headers = [row.cells for row in _rows([columns, columns if index is None else index], what)]
    if (
        len({len(body), *map(len, headers), *(len(row.cells) for row in body)}) > 1
        or len(headers) < 2
    ):
        # Then the labels may be among the data, as after `pandas.read_csv`.
        return read_structure([columns, *table], what)
    return decode(Layout(body, headers[0], None if index is None else headers[1]), what)


def _keyed_rows(data: Mapping[Any, Mapping[Any, Any]]) -> Iterable[list[Any]]:
    columns = next(iter(data.values()))
    return ([label, *(row.get(column) for column in columns)] for label, row in data.items())


def _rows(data: Any, what: str) -> list[Row]:
    if _is_list(data) and len(data) and all(isinstance(row, Mapping) for row in data):
        data = [list(data[0]), *([row.get(key) for key in data[0]] for row in data)]
    if not _is_list(data) or not all(map(_is_list, data)):
        raise GrokscopeError(f"{what} is not a table. Give a list of rows, each a list of entries.")
    return make_rows(((f"row {i}", map(cell_text, row)) for i, row in enumerate(data, 1)), what)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def cell_text(value: Any) -> str:
    is_missing = value is None or (isinstance(value, float) and value != value)
    return "" if is_missing else str(value)
