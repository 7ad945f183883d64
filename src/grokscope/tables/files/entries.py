"""Converting a table's labels and cells to element indices."""

from collections import Counter

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import Cayley, check_order
from grokscope.tables.files.cells import Layout, Row, counts_up, natural_key

_IDENTITIES = ("e", "E", "1", "0", "()", "id", "Id", "I", "ε")


def decode(layout: Layout, what: str) -> Cayley:
    """Convert the cells to indices. Elements keep their labels, in the order of the columns."""
    body, n = layout.body, len(layout.body)
    check_order(n, what)
    counts = Counter(cell for row in body for cell in row.cells)
    symbols = {symbol for symbol, _ in counts.most_common(n)}  # which leaves out stray typos
    numbering = _numbering(counts, n)
    columns, rows = (_drop_line_numbers(labels, symbols) for labels in layout[1:])
    if columns and rows and symbols == set(rows) and symbols.isdisjoint(columns):
        columns = None  # placeholders, such as R's V1, V2...

    labels = columns or rows or numbering or _unheaded_labels(body, what)
    check_distinct(columns, rows, what)
    if stray := [label for label in rows or [] if label not in set(labels)][:1]:
        raise GrokscopeError(
            f"In {what}, a row has the label {stray[0]} but no column has. Rows and columns need "
            "the same labels, in any order."
        )

    # Numbers under a header of names count along that header, even if a name is a number.
    keys = max(labels, numbering or labels, key=lambda option: sum(counts[key] for key in option))
    index = {key: i for i, key in enumerate(keys)}
    position = {label: i for i, label in enumerate(labels)}
    table = np.zeros((n, n), np.int64)
    for label, row in zip(rows or labels, body, strict=True):
        try:
            table[position[label]] = [index[cell] for cell in row.cells]
        except KeyError as error:
            shown = ", ".join(list(index)[:8]) + ", ..." * (n > 8)
            raise GrokscopeError(
                f"In {what}, {row.place} holds {error.args[0]!r}, which is not one of the {n} "
                f"elements ({shown})."
            ) from None
    return Cayley(table, labels)


def check_distinct(columns: list[str] | None, rows: list[str] | None, what: str) -> None:
    for kind, header in ("columns", columns), ("rows", rows):
        label, count = Counter(header or [""]).most_common(1)[0]
        if count > 1:
            raise GrokscopeError(f"In {what}, {count} {kind} have the label {label}. Rename one.")


def _numbering(counts: Counter[str], n: int) -> list[str] | None:
    """Return 0..n-1 or 1..n, whichever fits better, if nearly all entries are such numbers."""
    options = [[str(i) for i in range(base, base + n)] for base in (0, 1)]
    best = max(options, key=lambda numbers: sum(counts[number] for number in numbers))
    misfits = counts.total() - sum(counts[number] for number in best)
    return best if misfits < n else None


def _drop_line_numbers(labels: list[str] | None, symbols: set[str]) -> list[str] | None:
    """Drop a header that only counts the rows or columns, as pandas, R and spreadsheets add."""
    if labels is None or set(labels) == symbols or len(symbols) < len(labels):
        return labels
    return None if counts_up(labels) else labels


def _unheaded_labels(body: list[Row], what: str) -> list[str]:
    """Take the labels of a table without headers from the identity's row, if it can be found."""
    square = [row.cells for row in body]
    columns = [list(column) for column in zip(*square, strict=True)]
    fitting = [i for i, row in enumerate(square) if row == columns[i] and len(set(row)) == len(row)]
    in_order = [i for i in fitting if square[i] == sorted(square[i], key=natural_key)]
    named = [i for i in fitting if square[i][i] in _IDENTITIES]
    if len(square) == 1 and not named:
        raise GrokscopeError(f"{what} holds no table.")
    if 0 in in_order + named:
        return square[0]
    for candidates in fitting, in_order, named:
        if len(candidates) == 1:
            return square[candidates[0]]
    problem = "several rows could be the identity's" if fitting else "no row is the identity's"
    raise GrokscopeError(
        f"{what} has no headers, and {problem}, so the order of its elements is not clear. Add a "
        "first row and column of labels."
    )
