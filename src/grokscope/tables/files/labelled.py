"""`LabelledTable`, and how labels are put in order and numbered."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from grokscope.errors import GrokscopeError
from grokscope.tables.files.cells import (
    UNNAMED,
    Row,
    cell_text,
    check_cells,
    is_number,
    make_rows,
    natural_key,
)
from grokscope.tables.files.marks import empty_marks, may_mean_empty
from grokscope.tables.plain import MAX_INPUTS


class LabelledTable(NamedTuple):
    """A function of one to four finite inputs.

    Inputs and values with the same set of labels have them in the same order, which is numeric if
    all are numbers, except in a group's square. `value_labels` has only values that occur.
    """

    values: Int[np.ndarray, "..."]
    """Indices into `value_labels`, with one axis for each input, and -1 for an empty cell."""
    input_labels: tuple[tuple[str, ...], ...]
    value_labels: tuple[str, ...]
    train_mask: Bool[np.ndarray, "..."] | None = None
    """The cells to train on, if the source has a split."""
    layout: str = "bare"
    """How the source was read: one of `readings.LAYOUTS`."""
    what: str = UNNAMED
    """What messages call the source."""
    square_problem: str | None = None
    """Why the source was not read as a square of a group's elements, if that was tried."""


def number_cells(cells: Sequence[str]) -> tuple[Int[np.ndarray, "cells"], list[str]]:
    """Return each cell's index among the distinct cells, and those in natural order."""
    distinct = sorted(set(cells), key=natural_key)
    index = {cell: i for i, cell in enumerate(distinct)}
    return np.fromiter(map(index.__getitem__, cells), np.int64, len(cells)), distinct


def from_array(array: np.ndarray, what: str) -> LabelledTable:
    """Read an array that has no headers. NaN, None and masked entries are empty."""
    if not 1 <= array.ndim <= MAX_INPUTS:
        raise GrokscopeError(
            f"{what} has the shape {array.shape}. A table has one axis for each of 1 to "
            f"{MAX_INPUTS} inputs."
        )
    check_cells(array.shape, what)
    entries = np.asarray(array, np.int64 if array.dtype == bool else None).ravel()
    if entries.dtype.kind not in "iuf":
        entries = np.array([cell_text(entry) for entry in entries], str)
    distinct = np.unique(entries)
    # The leading word keeps a row of dashes from being dropped as a ruled line.
    (row,) = make_rows([("", ["values", *map(cell_text, distinct.tolist())])], what)
    codes, values = number_cells([*row.cells[1:], ""])
    indices = codes[np.searchsorted(distinct, entries)].reshape(array.shape)
    indices[np.ma.getmaskarray(array)] = codes[-1]
    return assemble(indices, [None] * array.ndim, values, what)


def assemble(
    indices: Int[np.ndarray, "..."],
    headers: Sequence[Sequence[str] | None],
    values: Sequence[str],
    what: str,
    train_mask: Bool[np.ndarray, "..."] | None = None,
) -> LabelledTable:
    """Put each axis and the values in order. `indices` point into `values`, or are -1.

    An axis without a header is numbered from 0, or from 1 if the values are 1 to n, with n the
    length of an axis.
    """
    named = {label for header in headers for label in header or ()} - {""}
    occurs = np.bincount(indices.ravel() + 1, minlength=len(values) + 1)[1:] > 0
    used = [value for value, is_used in zip(values, occurs, strict=True) if is_used]
    empty = empty_marks(used, named, what)
    used = [value for value in used if value not in empty]
    if not used:
        raise GrokscopeError(f"{what} holds no table.")
    if bad := [label for label in (*named, *used) if not label.isprintable()]:
        raise GrokscopeError(f"{bad[0]!r} holds a character that cannot be shown. Remove it.")
    base = int(len(used) in indices.shape and set(used) == set(_numbers(1, len(used))))
    axes = [header or _numbers(base, n) for header, n in zip(headers, indices.shape, strict=True)]

    # As in a group's table, the order of the columns comes first.
    input_labels = tuple(_in_order(axis, reversed(axes)) for axis in axes)
    value_labels = _in_order(used, reversed(input_labels))
    for i, (axis, labels) in enumerate(zip(axes, input_labels, strict=True)):
        if tuple(axis) != labels:
            indices = indices.take(order := _positions(labels, axis), axis=i)
            train_mask = None if train_mask is None else train_mask.take(order, axis=i)
    renumber = np.array([*_positions(values, value_labels), -1], np.int64)
    return LabelledTable(renumber[indices], input_labels, value_labels, train_mask)


def check_no_typo(
    entries: Sequence[str], body: list[Row], headers: Collection[str], what: str
) -> None:
    """Refuse a word that occurs once among entries that are otherwise all numbers.

    Likewise one that is a commoner entry but for its case, its width or a full stop.

    `body` has the rows that the entries came from, for the message.
    """
    counts = Counter(entries)
    words = [c for c in counts if not (is_number(c) or may_mean_empty(c) or c in headers)]
    words = [word for word in words if word != "+" or "-" not in counts]
    numbers = sum(count for entry, count in counts.items() if is_number(entry))
    is_rare = 0 < len(words) <= min(2, counts.total() // 8) and all(counts[w] == 1 for w in words)
    if is_rare and 2 * numbers > counts.total():
        place = next(row.place for row in body if words[0] in row.cells)
        raise GrokscopeError(
            f"In {what}, {place} holds {words[0]!r} among numbers. Correct it, or leave it empty."
        )
    common = {_plain(entry): entry for entry, count in counts.items() if count > 2}
    for word in words:
        if counts[word] == 1 and len(word) > 2 and _plain(word) in common and word[:-1].isalpha():
            place = next(row.place for row in body if word in row.cells)
            raise GrokscopeError(
                f"In {what}, {place} holds {word!r} where others hold {common[_plain(word)]!r}. "
                "Correct it, or rename it if it is another value."
            )


def _plain(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().rstrip(".")


def _in_order(labels: Sequence[str], models: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """Sort numbers by value, and other labels as in the first of `models` that has them all."""
    if all(map(is_number, labels)):
        return tuple(sorted(labels, key=lambda x: (float(x) if set(x) & {".", "e"} else int(x), x)))
    wanted = set(labels)
    model = next((model for model in models if wanted.issubset(model)), labels)
    return tuple(label for label in model if label in wanted)


def _positions(labels: Sequence[str], among: Sequence[str]) -> list[int]:
    index = {label: i for i, label in enumerate(among)}
    return [index.get(label, -1) for label in labels]


def _numbers(first: int, count: int) -> list[str]:
    return [str(first + i) for i in range(count)]
