"""Make a table from an array of values, a Python function or a group."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.tables.plain import MAX_LABELS, check_shape
from grokscope.tables.table import Table

_MAX_DEGREE = 8  # of a polynomial that marks a table's inputs as residues


def from_values(
    values: np.ndarray,
    input_labels: Sequence[Sequence[str]] | None = None,
    value_labels: Sequence[str] | None = None,
    train_mask: np.ndarray | None = None,
    *,
    name: str | None = None,
) -> Table:
    """Return the table with these value indices, where -1 is undefined. Labels default to 0, 1, ...

    The default name gives the shape and the start of the digest, as in `table-97x97-3fa2c1`.
    """
    check_shape(values.shape, name or "The table")
    if input_labels is None:
        input_labels = [_numerals(size) for size in values.shape]
    if value_labels is None:
        value_labels = _numerals(min(int(values.max()), MAX_LABELS) + 1)
    inputs = tuple(tuple(map(str, labels)) for labels in input_labels)
    outputs = tuple(map(str, value_labels))
    table = Table(name or "The table", values, inputs, outputs, train_mask=train_mask)
    name = name or f"table-{'x'.join(map(str, table.shape))}-{table.digest[:6]}"
    return replace(table, name=name, modulus=_polynomial_modulus(table))


def from_group(group: Group) -> Table:
    """Return a group's multiplication table, under the group's name."""
    labels = group.labels
    table = Table(group.name, group.table, (labels, labels), labels, named_group=group)
    return replace(table, modulus=_polynomial_modulus(table)) if group.is_abelian else table


def from_function(
    function: Callable[..., Hashable], sizes: int | Sequence[int], *, name: str | None = None
) -> Table:
    """Return the table of a function of integers, where input i runs from 0 to `sizes[i] - 1`.

    A result of None or NaN is undefined. Results that are all integers from 0 up to the largest
    size are their own indices. Others are numbered in sorted order, or else in order of appearance.
    """
    shape = _shape(sizes)
    check_shape(shape, name or "The function's table")
    seen: dict[Hashable, int] = {}
    cells = itertools.product(*map(range, shape))
    indices = (_index(function, inputs, seen) for inputs in cells)
    values = np.fromiter(indices, np.int32, math.prod(shape)).reshape(shape)
    results = _in_order(list(seen), max(shape))
    position = {result: i for i, result in enumerate(results)}
    renumber = np.array([*(position[result] for result in seen), -1], np.int32)
    if name is None and getattr(function, "__name__", "").isidentifier():
        name = function.__name__
    return from_values(renumber[values], None, _labels(results), name=name)


def _shape(sizes: Any) -> tuple[int, ...]:
    listed = list(sizes) if np.iterable(sizes) else [sizes]
    if not all(isinstance(size, Integral) for size in listed):
        raise GrokscopeError(f"sizes needs one integer per input, such as (97, 97), not {sizes!r}.")
    return tuple(map(int, listed))


def _index(function: Callable[..., Any], inputs: tuple[int, ...], seen: dict[Hashable, int]) -> int:
    try:
        result = function(*inputs)
    except Exception as error:
        raise GrokscopeError(
            f"The function raised {type(error).__name__} on the inputs {inputs}: {error}. It must "
            "take one integer for each of `sizes`, and return None where it is undefined."
        ) from error
    if getattr(result, "ndim", None) == 0:  # a tensor hashes by identity, not by value
        result = result.item()
    if result is None or (isinstance(result, float) and math.isnan(result)):
        return -1
    if hasattr(result, "ndim") or not _is_hashable(result):
        raise GrokscopeError(
            f"The function returned a {type(result).__name__} on the inputs {inputs}. Return one "
            "hashable value, such as an integer, a string or a tuple."
        )
    index = seen.setdefault(result, len(seen))
    if index >= MAX_LABELS:
        raise GrokscopeError(
            f"The function has more than {MAX_LABELS:,} different results, which is the limit."
        )
    return index


def _is_hashable(result: object) -> bool:
    try:
        hash(result)
    except TypeError:
        return False
    return True


def _in_order(results: list[Any], side: int) -> list[Any]:
    are_indices = (
        isinstance(x, Real) and not isinstance(x, bool) and x in range(side) for x in results
    )
    if results and all(are_indices):
        return list(range(int(max(results)) + 1))
    try:
        return sorted(results)
    except TypeError:
        return results


def _labels(results: list[Hashable]) -> list[str]:
    """Return distinct labels that are the same in every process."""
    for spell in str, repr:
        labels = [spell(result) for result in results]
        is_plain = all(label.isprintable() and " at 0x" not in label for label in labels)
        if is_plain and len(set(labels)) == len(labels):
            return labels
    return [f"value {i}" for i in range(len(results))]


def _numerals(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _polynomial_modulus(table: Table) -> int | None:
    """Return n if the table is a polynomial mod n of low degree in each input.

    Its repeated differences then vanish. Labels 0 to n - 1 alone do not make inputs residues.
    """
    n = table.shape[0]
    numerals = _numerals(n)
    is_numbered = set(table.input_labels) == {numerals}
    if table.n_undefined or not is_numbered or table.value_labels != numerals[: table.n_values]:
        return None
    for axis in range(len(table.shape)):
        differences = table.values
        for _ in range(min(_MAX_DEGREE, n // 2) + 1):
            differences = (np.roll(differences, -1, axis) - differences) % n
            if not differences.any():
                break
        else:
            return None
    return n if n > 1 else None
