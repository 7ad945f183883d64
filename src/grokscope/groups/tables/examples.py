"""Lists of examples, one a row: `a,b,result`. Also how such a list is told from a narrow table."""

import re

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.tables.cells import MAX_INPUTS, Grid, Row, check_cells, counts_up, is_number
from grokscope.groups.tables.headers import is_corner, is_series
from grokscope.groups.tables.labelled import (
    LabelledTable,
    assemble,
    check_no_typo,
    means_empty,
    number_cells,
)

_RESULT = r"result|label|target|output|out|value|answer|product|sum|class"
_FORMULA = r"\w+\(.*\)|.*\b[a-z] ?[-+*/^%×·∘] ?[a-z]\b.*"


def find_examples(grid: Grid, what: str) -> list[Row] | None:
    """Return the examples, each with its result last, or None if the rows are a table.

    `grid` has no titles or notes left.
    """
    rows = [row for row in grid.rows if any(row.cells)]
    if len(rows) < 3 and _result_column(rows[0].cells, rows[1:]) is None:
        return None
    columns = _data_columns(rows)
    first, *rest = rows = [Row(row.place, [row.cells[j] for j in columns]) for row in rows]
    if len(columns) < 2 or not rest:
        return None
    if (result := _result_column(first.cells, rest)) is not None:
        # Columns after the result are remarks, unless the result comes before the inputs.
        inputs = [j for j in range(result if result > 1 else len(columns)) if j != result]
        if len(inputs) > MAX_INPUTS:
            raise GrokscopeError(
                f"{what} has {len(inputs)} inputs, and the limit is {MAX_INPUTS}. Keep only the "
                "columns of the inputs and the result."
            )
        if {first.cells[j].lower() for j in inputs} == set("abcd"[: len(inputs)]):
            inputs.sort(key=lambda j: first.cells[j].lower())
        order = [*inputs, result]
        return [Row(row.place, [row.cells[j] for j in order]) for row in rest]
    if len(columns) > MAX_INPUTS + 1 or len(rows) <= len(columns) or _has_row_labels(rows):
        return None
    if _are_names(first.cells, rest):
        is_table = len(rest) == len(columns) or (is_series(first.cells) and not _fit(rest))
        return None if is_table else rest
    if _are_permutations(rows) or (len(rest) == len(columns) and counts_up(first.cells)):
        return None
    if _fit(rows) and not (grid.is_nested_list and len(columns) == 2):
        return rows
    if grid.is_nested_list:
        return None
    raise GrokscopeError(
        f"{what} could be a table with {len(columns)} columns or a list of examples. For a list, "
        "add a first row of names that ends in 'result'. For a table, add a first row and column "
        "of labels, with an empty corner."
    )


def from_examples(examples: list[Row], what: str) -> LabelledTable:
    """Fill a table from the examples. A cell that has no example is empty."""
    *inputs, results = zip(*(row.cells for row in examples), strict=True)
    for column in inputs:
        marks = {cell for cell in set(column) if means_empty(cell)}
        # Among words, "none" or "-" may be a label.
        if "" in marks or (marks and all(map(is_number, set(column) - marks))):
            place = examples[min(map(column.index, marks))].place
            raise GrokscopeError(f"In {what}, {place} lacks an input. Fill it in or remove it.")
    for column in *inputs, results:
        check_no_typo(column, examples, (), what)
    coordinates, headers = zip(*map(number_cells, inputs), strict=True)
    shape = tuple(map(len, headers))
    check_cells(shape, f"The table of the examples in {what}")

    codes, values = number_cells(results)
    places = np.asarray(np.ravel_multi_index(coordinates, shape))
    named = set().union(*headers)
    given = np.flatnonzero(np.array([v in named or not means_empty(v) for v in values])[codes])
    indices = np.full(shape, -1, np.int64)
    indices.flat[places[given]] = codes[given]
    for i in given[indices.flat[places[given]] != codes[given]][:1]:
        other = examples[given[places[given] == places[i]][-1]]
        raise GrokscopeError(
            f"In {what}, the examples contradict each other: for the inputs "
            f"{', '.join(other.cells[:-1])}, {examples[i].place} gives {results[i]} but "
            f"{other.place} gives {other.cells[-1]}. Remove one."
        )
    return assemble(indices, headers, values, what)


def _data_columns(rows: list[Row]) -> list[int]:
    """Return the columns left without pandas's index and constant text, as in `1 + 2 = 3`."""
    header, columns = rows[0].cells, []
    for j, cells in enumerate(zip(*(row.cells for row in rows), strict=True)):
        is_constant = len(set(cells[1:])) == 1 and not is_number(cells[-1])
        is_result = header[j] and (not cells[-1] or re.fullmatch(_RESULT, header[j].lower()))
        if not is_constant or is_result:
            columns.append(j)
    if len(columns) > 2 and header[columns[0]].lower() in ("", "index", "id", "unnamed: 0"):
        names = [header[j] for j in columns[1:]]
        rest = [Row(row.place, [row.cells[j] for j in columns[1:]]) for row in rows[1:]]
        is_narrow = len(names) <= MAX_INPUTS + 1 and len(names) < len(rest)
        if all(row.cells[columns[0]].isdecimal() for row in rows[1:]) and (
            _result_column(names, rest) is not None
            or (is_narrow and _are_names(names, rest) and not is_series(names) and _fit(rest))
        ):
            return columns[1:]
    return columns


def _result_column(header: list[str], rest: list[Row]) -> int | None:
    """Return the column that a header names as the result, if it does."""
    if not all(header) or any(map(is_number, header)):
        return None
    named = [j for j, name in enumerate(header) if re.fullmatch(f"({_RESULT})s?", name.lower())]
    if not named and re.fullmatch(_FORMULA, header[-1]) and len(header) <= MAX_INPUTS + 1:
        named = [] if re.fullmatch(_FORMULA, header[-2]) else [len(header) - 1]
    if named and not any(header[named[-1]] in row.cells for row in rest):
        return named[-1]
    return None


def _are_names(header: list[str], rest: list[Row]) -> bool:
    are_words = all(name and not is_number(name) for name in header)
    return are_words and all(map(set(header).isdisjoint, (row.cells for row in rest)))


def _has_row_labels(rows: list[Row]) -> bool:
    """Return whether the first column has distinct labels under a corner mark or a column name."""
    (corner, *columns), left = rows[0].cells, [row.cells[0] for row in rows]
    are_names = is_series(columns) or not is_number(left[1])
    is_named = not is_number(corner) and len(columns) > 1 and are_names
    return len(set(left)) == len(rows) and (is_corner(corner) or is_named)


def _are_permutations(rows: list[Row]) -> bool:
    """Return whether each row permutes the same points, as when a group acts on them."""
    points = sorted(set(rows[0].cells))
    return all(sorted(row.cells) == points for row in rows)


def _fit(rows: list[Row]) -> bool:
    """Return whether rows look like examples: each input's values recur, but combinations don't."""
    *inputs, _ = zip(*(row.cells for row in rows), strict=True)
    recur = len(inputs) == 1 or all(2 <= len(set(one)) <= len(rows) / 2 for one in inputs)
    return recur and len(set(zip(*inputs, strict=True))) >= 0.75 * len(rows)
