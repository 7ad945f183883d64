"""An exact check that a table is a group, with a counterexample if it is not.

A finite table with no repeat in any row or column is a group if and only if it is associative.
"""

from collections.abc import Sequence

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import Table, closure


class NotAGroupError(GrokscopeError):
    """The table was read, but is not a group. `grokscope.task` accepts it."""

    @classmethod
    def because(cls, cause: str) -> "NotAGroupError":
        return cls(f"{cause} For a table that is no group, use `grokscope task`.")


def check_group(table: Table, labels: Sequence[str], what: str) -> None:
    if problem := find_counterexample(table, labels):
        raise NotAGroupError.because(f"{what} is not a group: {problem}.")


def find_counterexample(table: Table, labels: Sequence[str]) -> str | None:
    compact = table.astype(np.int16)  # a quarter of the memory traffic
    return _find_repeat(compact, labels) or _find_bad_triple(compact, labels)


def _find_repeat(table: Table, labels: Sequence[str]) -> str | None:
    for kind, other, lines in ("row", "columns", table), ("column", "rows", table.T.copy()):
        for label, line in zip(labels, lines, strict=True):
            if (counts := np.bincount(line)).max() > 1:
                first, second, *_ = np.flatnonzero(line == counts.argmax()).tolist()
                return (
                    f"the {kind} of {label} holds {labels[line[first]]} more than once, in the "
                    f"{other} of {labels[first]} and {labels[second]}"
                )
    return None


def _find_bad_triple(table: Table, labels: Sequence[str]) -> str | None:
    """Describe a triple with (ab)c != a(bc), or return None if there is none (Light's test).

    The b that pass for all a and c are closed under products, so only generators are tested.
    """
    generators: list[int] = []
    passed = np.zeros(len(table), bool)
    while not passed.all():
        b = int(passed.argmin())
        left, right = table[table[:, b]], table.take(table[b], axis=1)
        if not np.array_equal(left, right):
            a, c = divmod(int((left != right).argmax()), len(table))
            return (
                f"it is not associative. For a = {labels[a]}, b = {labels[b]} and c = {labels[c]}, "
                f"(ab)c = {labels[left[a, c]]} but a(bc) = {labels[right[a, c]]}"
            )
        generators.append(b)
        passed[b] = True
        passed = closure(table, passed, generators)
    return None
