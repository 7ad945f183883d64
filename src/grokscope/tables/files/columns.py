"""What each column of a list of examples holds: an input, the result, the split or a remark."""

import re
from typing import NamedTuple

from grokscope.errors import GrokscopeError
from grokscope.tables.files.cells import Row, is_number
from grokscope.tables.files.headers import without_empty_lines

RESULT = r"(result|label|target|output|out|value|answer|product|sum|class)s?"
INPUT = r"[a-z]|([a-z]|in|input|arg|op|operand|num|element)[ _]?([0-9]|[a-d])|left|right|lhs|rhs"

_FORMULA = r"\w+\(.*\)|.*\b[a-z] ?[-+*/^%×·∘] ?[a-z]\b.*"
_REMARK = r"(note|comment|remark|seed)s?|(row|example|sample)[ _]?(id|no|number)|id|idx|index"
_INDEX = ("", "#", "unnamed: 0")
_SPLIT = r"(data[ _]?)?(split|fold|partition|subset)"
_FLAG = r"(?:is|in)?[ _]?(train|training|test|held[ _-]?out)(?:[ _]?(?:set|mask))?"
_SIDES = dict.fromkeys(("train", "training"), True) | dict.fromkeys(
    ("test", "testing", "val", "valid", "validation", "dev", "eval", "holdout", "heldout"), False
)
_TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class Columns(NamedTuple):
    """Rows as a list of examples. Columns that are plainly no data are left out of `data`."""

    names: list[str] | None
    """In lower case."""
    body: list[Row]
    data: list[int]
    """The inputs in their order, and then the result."""
    result: int | None
    """The column that the names give as the result."""
    split: int | None

    def cells(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.body]

    def name(self, column: int) -> str:
        return repr(self.names[column]) if self.names else f"column {column + 1}"


def find_columns(rows: list[Row]) -> Columns:
    first, *rest = rows = without_empty_lines(rows)
    filled, names = list(range(len(first.cells))), [name.lower() for name in first.cells]
    if _are_names(first.cells, rest):
        found = Columns(names, rest, filled, _result_column(names), None)
    else:
        found = Columns(None, rows, filled, None, None)
    others = [j for j in filled if j != found.result]
    found = found._replace(split=next((j for j in others if _is_split(found, j)), None))
    remarks = {j for j in others if j == found.split or _is_remark(found, j)}
    return found._replace(data=_in_order([j for j in filled if j not in remarks], found))


def _in_order(data: list[int], columns: Columns) -> list[int]:
    """Sort columns called a, b, c or x, y, z or x1, x2, y, wherever they stand."""
    if (names := columns.names) is None:
        return data
    # Columns after the result are remarks, unless the result comes before the inputs.
    result = columns.result
    if result is not None and data.index(result) > 1:
        data = data[: data.index(result)]
    data = [j for j in data if j != result]
    if re.fullmatch("ab(c(de?)?)?|xyz?|(x[0-9])+y?", "".join(sorted(names[j] for j in data))):
        data.sort(key=names.__getitem__)
    return data if result is None else [*data, result]


def read_split(columns: Columns, what: str) -> list[bool] | None:
    """Return whether each example is for training, if a column says so."""
    if (j := columns.split) is None:
        return None
    name = columns.names[j] if columns.names else ""
    sides = {cell: is_training(name, cell) for cell in set(columns.cells(j))}
    for row in columns.body:
        if sides[row.cells[j]] is None:
            raise GrokscopeError(
                f"In {what}, {columns.name(j)} looks like a split, but {row.place} has "
                f"{row.cells[j]!r} there. Write train or test in each row, or remove the column."
            )
    return [bool(sides[cell]) for cell in columns.cells(j)]


def is_split_name(name: str) -> bool:
    return re.fullmatch(f"{_SPLIT}|{_FLAG}|set", name) is not None


def is_training(column: str, cell: str) -> bool | None:
    """Return whether a cell in a split's column marks a training example. None if unclear."""
    flag, word = re.fullmatch(_FLAG, column.lower()), cell.lower()
    return _TRUTH[word] == ("train" in flag[1]) if flag and word in _TRUTH else _SIDES.get(word)


def _are_names(header: list[str], rest: list[Row]) -> bool:
    """Return whether a first row names the columns. An index has no name."""
    if not rest or not all(header[1:]) or any(map(is_number, header)):
        return False
    cells = set().union(*(row.cells for row in rest)) - {""}
    new = [name for name in header if name not in cells]
    is_known = any(re.fullmatch(f"{RESULT}|{_SPLIT}|{_FORMULA}", name.lower()) for name in new)
    return is_known or len(new) == len(header)


def _result_column(names: list[str]) -> int | None:
    if named := [j for j, name in enumerate(names) if re.fullmatch(RESULT, name)]:
        return named[-1]
    formulas = [j for j, name in enumerate(names) if re.fullmatch(_FORMULA, name)]
    return formulas[0] if len(formulas) == 1 and formulas[0] else None


def _is_split(columns: Columns, j: int) -> bool:
    cells = {cell.lower() for cell in set(columns.cells(j))} - {""}
    name = columns.names[j] if columns.names else ""
    if re.fullmatch(_SPLIT, name) or (re.fullmatch(_FLAG, name) and cells.issubset(_TRUTH)):
        return True
    return bool(cells) and cells.issubset(_SIDES)


def _is_remark(columns: Columns, j: int) -> bool:
    """Return whether a column is named as a remark, is an index, or never changes."""
    cells, name = columns.cells(j), columns.names[j] if columns.names else None
    is_wide = len(columns.data) > 3
    if name is not None and re.fullmatch(_REMARK, name) and len(columns.data) > 2:
        return True
    if name in _INDEX:
        return len(columns.data) > 2 and all(map(str.isdecimal, cells))
    if len(set(cells)) == 1 < len(cells):  # such as the signs in `1 + 2 = 3`, or the modulus
        is_input = re.fullmatch(INPUT, name or "a") and not (is_wide and len(cells) > 4)
        return not (is_input and is_number(cells[0]))
    return False
