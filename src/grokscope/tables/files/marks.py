"""Telling a mark for an empty cell, such as NA or -, from a value that is spelled like one."""

import re
from collections.abc import Collection

from grokscope.tables.files.cells import Ambiguous, is_number

_NEVER_VALUES = {"", "nan", "NaN", "NAN", "N/A", "n/a", "#N/A", "<NA>", "#DIV/0!", "undefined"}
_MARKS = _NEVER_VALUES | {"NA", "None", "null", "NULL", "missing", "fail", "?", ".", "_"}
_MARKS |= {"-", "--", "\N{EN DASH}", "\N{EM DASH}"}
_IN_ANY_CASE = {mark.lower() for mark in _MARKS}
_OPPOSITES = {"-": "+", "--": "++", "\N{EN DASH}": "+", "fail": "pass"}
_STYLES = (r"[^\w\s]+|_", "[A-Z]{2}", "[A-Z]{3,}", "[A-Z][a-z]+", "[a-z]{2,}")


def may_mean_empty(cell: str) -> bool:
    """Return whether a cell is blank, or would mark an empty cell among numbers."""
    return cell.lower() in _IN_ANY_CASE


def empty_marks(values: Collection[str], labels: Collection[str], what: str) -> set[str]:
    """Return those of a table's values that stand for no value. `labels` are its inputs'."""
    marks = {value for value in values if may_mean_empty(value) and value not in labels}
    others = set(values) - marks
    if all(map(is_number, others)) and (others or len(marks) < 2):
        return marks
    marks = {mark for mark in marks & _MARKS if _OPPOSITES.get(mark) not in others}
    if others and others.issubset(labels):  # an operation on one set
        return marks
    for mark in sorted(marks - _NEVER_VALUES):
        style = next(style for style in _STYLES if re.fullmatch(style, mark))
        alike = sorted(value for value in values if value != mark and re.fullmatch(style, value))
        if alike:
            raise Ambiguous(
                f"In {what}, {mark!r} could be a value, as {alike[0]!r} is, or mark an empty cell. "
                "If it is a value, rename it. If not, leave those cells blank or write NaN."
            )
    return marks
