"""Lists of examples, one a row: `a,b,result`. Also how such a list is told from a narrow table."""

import re

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.tables.files.borders import Evidence
from grokscope.tables.files.cells import (
    Ambiguous,
    Row,
    check_cells,
    counts_up,
    is_corner,
    is_number,
    is_series,
)
from grokscope.tables.files.columns import INPUT, RESULT, Columns, read_split
from grokscope.tables.files.keys import distinct_rows, is_key, smaller_keys, values_recur
from grokscope.tables.files.labelled import LabelledTable, assemble, check_no_typo, number_cells
from grokscope.tables.files.lines import are_permutations
from grokscope.tables.files.marks import empty_marks, may_mean_empty
from grokscope.tables.plain import MAX_INPUTS

_SEQUENCE = r"[^\s()\[\]]+( [^\s()\[\]]+)+|\W*[0-9]+([^\w.]+[0-9]+)+\W*"


def list_evidence(columns: Columns, *, is_nested_list: bool) -> Evidence:
    """Judge whether rows are examples rather than a table's rows."""
    names, body, data, result, split = columns
    left, width = columns.cells(0), len(body[0].cells)
    has_row_labels = len(set(left)) == len(left) and 0 in data
    if len(data) < 2 or (has_row_labels and is_corner((names or left)[0])):
        return Evidence.NONE
    if result is not None or (split is not None and len(data) <= MAX_INPUTS + 1):
        return Evidence.CLEAR
    if len(body) <= width or (not names and _is_plainly_a_table(columns, is_nested_list)):
        return Evidence.NONE
    # Names such as V1 and V2 may label a table's columns.
    is_numbered = names is not None and is_series([names[j] for j in data[len(data) > 2 :]])
    keys = smaller_keys(body, data, at_least=2) if len(data) > 3 and not is_numbered else []
    if names and any(all(re.fullmatch(INPUT, names[j]) for j in key) for key in keys):
        return Evidence.CLEAR
    if len(data) > MAX_INPUTS + 1 or (keys and has_row_labels):
        return Evidence(bool(keys))
    rows = distinct_rows(body, data)
    is_counted = len(data) == 2 and counts_up(columns.cells(data[0]))
    if is_counted or is_key(rows, range(len(data) - 1), repeats=0.1):
        return Evidence.CLEAR
    if (is_numbered or not names) and width > MAX_INPUTS + 1:
        return Evidence.NONE
    has_labels = width > 2 and (has_row_labels or 0 not in data)
    is_table = (is_numbered or has_labels) if names else is_nested_list
    return Evidence(not is_table or (values_recur(rows) and not (is_numbered and has_labels)))


def _is_plainly_a_table(columns: Columns, is_nested_list: bool) -> bool:
    """Return whether rows without names are permutations, or begin with a table's header."""
    cells = [row.cells for row in columns.body]
    (corner, *top), left = cells[0], {row[0] for row in cells}
    is_headed = not is_number(corner) and len(left) == len(cells) and len(set(top)) == len(top) > 1
    if is_headed and (is_series(top) or not left.isdisjoint(top)):
        return True
    is_square = len(cells) == len(top) + 2 and counts_up(cells[0]) and len(top) > 1
    return is_square or are_permutations(cells) or (is_nested_list and len(top) == 1)


def read_examples(columns: Columns, what: str, *, is_chosen: bool) -> LabelledTable:
    """Fill a table from the examples. With `is_chosen`, doubtful columns are inputs."""
    _, body, data, *_ = columns
    if len(data) < 2:
        raise GrokscopeError(f"{what} needs a column for an input and one for the result.")
    *inputs, result = data
    try:
        inputs = _needed_inputs(columns, inputs, result, what)
    except Ambiguous:
        if not is_chosen:
            raise
    if not is_chosen:
        _check_no_sequences(columns, inputs, what)
    if len(inputs) > MAX_INPUTS:
        raise GrokscopeError(
            f"{what} has {len(inputs)} inputs, and the limit is {MAX_INPUTS}. Keep only the "
            "columns of the inputs and the result."
        )
    examples = [Row(row.place, [row.cells[j] for j in (*inputs, result)]) for row in body]
    return _fill(examples, read_split(columns, what), what)


def _needed_inputs(columns: Columns, inputs: list[int], result: int, what: str) -> list[int]:
    """Drop the columns that the inputs fix, if the names say which the inputs are."""
    body = columns.body
    if len(inputs) > 2 and counts_up(columns.cells(inputs[0])):  # it may number the rows
        rest = distinct_rows(body, inputs)
        inputs = inputs[is_key(rest, range(1, len(inputs))) :]
    if not (keys := smaller_keys(body, inputs, at_least=2) or smaller_keys(body, inputs)):
        return inputs
    names = columns.names or [""] * len(columns.body[0].cells)
    named = [j for j in inputs if re.fullmatch(INPUT, names[j])]
    has_one_result = not any(re.fullmatch(RESULT, names[j]) for j in inputs)
    is_result = result == columns.result or re.fullmatch(INPUT, names[result])
    if named in keys and has_one_result and is_result:
        return named
    key = named if named in keys else keys[0]
    extra = ", ".join(columns.name(j) for j in inputs if j not in key)
    raise Ambiguous(
        f"In {what}, each example is fixed by {' and '.join(map(columns.name, key))}, so {extra} "
        "could be an input, the result or a remark. Call the result's column 'result' and put "
        "only the inputs before it. If all are inputs, add ' as examples' to the file's name."
    )


def _check_no_sequences(columns: Columns, inputs: list[int], what: str) -> None:
    for j in inputs:
        cells = set(columns.cells(j))
        several = sorted(cell for cell in cells if re.fullmatch(_SEQUENCE, cell))
        is_main = len(inputs) == 1 or len(cells) > len(columns.body) / 2 > 2
        if is_main and len(several) > len(cells) / 2:
            raise Ambiguous(
                f"In {what}, {columns.name(j)} has cells such as {several[0]!r}, which could be "
                "sequences or single labels. For sequences, call the columns input and target, put "
                "spaces between the tokens and, in Python, use gs.sequences(path). For labels, add "
                "' as examples' to the file's name."
            )


def _fill(examples: list[Row], is_training: list[bool] | None, what: str) -> LabelledTable:
    """Each example has its result last. A cell that has no example is empty."""
    *inputs, results = zip(*(row.cells for row in examples), strict=True)
    for column in inputs:
        marks = {cell for cell in set(column) if may_mean_empty(cell)}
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
    empty = empty_marks(values, set().union(*headers), what)
    given = np.flatnonzero(np.array([value not in empty for value in values])[codes])
    indices = np.full(shape, -1, np.int64)
    indices.flat[places[given]] = codes[given]
    for i in given[indices.flat[places[given]] != codes[given]][:1]:
        other = examples[given[places[given] == places[i]][-1]]
        raise GrokscopeError(
            f"In {what}, the examples contradict each other: for the inputs "
            f"{', '.join(other.cells[:-1])}, {examples[i].place} gives {results[i]} but "
            f"{other.place} gives {other.cells[-1]}. Remove one."
        )
    train_mask = None
    if is_training is not None:  # an example that is listed on both sides is trained on
        train_mask = np.zeros(shape, bool)
        train_mask.flat[places[given[np.array(is_training)[given]]]] = True
    return assemble(indices, headers, values, what, train_mask)
