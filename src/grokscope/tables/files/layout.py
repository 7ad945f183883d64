"""Finding a group's square table and its headers among rows of cells, skipping titles and notes."""

from collections import Counter

from grokscope.errors import GrokscopeError
from grokscope.tables.files.cells import Grid, Layout, Row


class NoTable(GrokscopeError):
    """The rows do not form a square table. `size` counts the cells of the closest candidate."""

    def __init__(self, message: str, size: int = 0) -> None:
        super().__init__(message)
        self.size = size


def find_layout(grid: Grid, what: str) -> Layout:
    """Find the body and headers. A group's table is full, so empty cells are only padding."""
    above, rows = _table_rows([row.filled() for row in grid.rows if any(row.cells)], what)
    (first, *rest), count = rows, len(rows)
    widths = Counter(len(row.cells) for row in rest or rows)
    width = max(widths, key=lambda one: (widths[one], one == len(first.cells)))
    size = count * width
    check_not_abridged(rows, what, size)
    if len(first.cells) == width + 1 and count == width + 1:  # a corner, but no row labels under it
        first = Row(first.place, first.cells[1:])
    has_blank_corner = len(first.cells) == width - 1 and len(_symbols(rest, 1)) != width
    for row in rest if has_blank_corner else [first, *rest]:
        if len(row.cells) != width:
            raise NoTable(
                f"In {what}, {row.place} has {len(row.cells)} entries where others have {width}. "
                "Fill in or remove cells so that the table is square.",
                size,
            )

    # A row of other words just above may be a header that names numbered elements.
    words = above.cells if above and not grid.split_on_spaces else []
    if has_blank_corner and count == width:
        return _with_row_labels(rest, first.cells)
    if not has_blank_corner and count == width:
        if _has_corner(rows):
            return _with_row_labels(rest, first.cells[1:])
        return Layout(rows, words if len(set(words)) == len(words) == width else None)
    if not has_blank_corner and count == width + 1 and len(_symbols(rest, 0)) == width:
        return Layout(rest, first.cells)
    if not has_blank_corner and count == width - 1 and len(_symbols(rows, 1)) == count:
        words = above.cells if above and len(above.cells) in (count, width) else []
        labels = {row.cells[0] for row in rows}
        is_header = words and (not grid.split_on_spaces or labels == set(words[-count:]))
        return _with_row_labels(rows, words[-count:] if is_header else None)
    raise NoTable(
        f"{what} is not a square table: from {first.place} to {rows[-1].place} it has {count} rows "
        f"of {width} entries.",
        size,
    )


def check_not_abridged(rows: list[Row], what: str, size: int = 0) -> None:
    dots = {"...", "…", "⋯", r"\cdots", r"\ldots", r"\dots", r"\vdots"}
    if any(dots.intersection(row.cells) for row in rows[:8]):
        raise NoTable(
            f"{what} was printed with '...' in place of entries. Save the whole table, such as "
            "with numpy.savetxt.",
            size,
        )


def _table_rows(rows: list[Row], what: str) -> tuple[Row | None, list[Row]]:
    """Return the row just above the table, if any, and the rows of the table itself."""
    if not rows:
        raise NoTable(f"{what} holds no table.")
    # A table's elements come back in most of its rows. A title's words do not.
    appearances = Counter(cell for row in rows for cell in set(row.cells))
    most = max(appearances.values())
    elements = {cell for cell, count in appearances.items() if 2 * count > most}
    inside = [
        i for i, row in enumerate(rows) if 2 * len(elements.intersection(row.cells)) > len(elements)
    ]
    if most == 1 or not inside:
        return None, rows
    chosen = rows[inside[0] : inside[-1] + 1]
    chosen[1:] = [row for row in chosen[1:] if row.cells[0][0] != "#" or row.cells[0] in elements]
    return rows[inside[0] - 1] if inside[0] else None, chosen


def _has_corner(rows: list[Row]) -> bool:
    """Whether a square's first row and column are headers. In a bare table the corner recurs."""
    corner, inner = rows[0].cells[0], _symbols(rows[1:], 1)
    header, stub = rows[0].cells[1:], [row.cells[0] for row in rows[1:]]
    if corner in inner:
        return len(inner) == len(rows) - 1 and set(header) == set(stub) == inner
    counts = Counter(cell for row in rows for cell in row.cells)
    if sum(count > 2 for count in counts.values()) == len(rows):  # a typo in a bare table's corner
        return False
    return len(rows) > 1 and corner not in header and (len(rows) > 2 or header == [*inner])


def _symbols(rows: list[Row], skip: int) -> set[str]:
    return set().union(*(row.cells[skip:] for row in rows))


def _with_row_labels(rows: list[Row], columns: list[str] | None) -> Layout:
    body = [Row(row.place, row.cells[1:]) for row in rows]
    return Layout(body, columns, [row.cells[0] for row in rows])
