"""An exact check that a table is a group's, with a witness if it is not.

A finite table with no repeat in any row or column is a group's exactly if it is associative.
"""

from collections.abc import Sequence

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import Table, closure


def check_group(table: Table, labels: Sequence[str], what: str) -> None:
    compact = table.astype(np.int16)  # a quarter of the memory traffic
    if witness := _repeat(compact, labels) or _non_associative(compact, labels):
        raise GrokscopeError(f"{what} is not a group: {witness}.")


def _repeat(table: Table, labels: Sequence[str]) -> str | None:
    for kind, other, lines in ("row", "columns", table), ("column", "rows", table.T.copy()):
        for label, line in zip(labels, lines, strict=True):
            if (counts := np.bincount(line)).max() > 1:
                first, second, *_ = np.flatnonzero(line == counts.argmax()).tolist()
                return (
                    f"the {kind} of {label} holds {labels[line[first]]} more than once, in the "
                    f"{other} of {labels[first]} and {labels[second]}"
                )
    return None


def _non_associative(table: Table, labels: Sequence[str]) -> str | None:
    """Light's test. The b with (ab)c = a(bc) for all a and c are closed under products.

    So generators are enough. Those that pass form a group, which each new one at least doubles.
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
