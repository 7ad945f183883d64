"""The look of tables in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.table import Table


def plain_table(*left: str, right: Sequence[str]) -> Table:
    """Columns of text, then columns of numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for title in left:
        table.add_column(title, overflow="fold")
    for title in right:
        table.add_column(title, justify="right", no_wrap=True)
    return table
