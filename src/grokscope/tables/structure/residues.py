"""Cyclic groups whose elements are the residues themselves, or their discrete logarithms.

These are tried before the general searches, so that frequencies mean what the user expects.
"""

import itertools
import math
from contextlib import suppress

import numpy as np

from grokscope.groups import named_group
from grokscope.tables.formula.evaluate import evaluate
from grokscope.tables.formula.expression import Mistake
from grokscope.tables.formula.parser import parse
from grokscope.tables.plain import PlainTable
from grokscope.tables.structure.core import Core, set_aside
from grokscope.tables.structure.fit import Fit, largest_order, read_outputs
from grokscope.tables.structure.numberings import as_residues, fit_cyclic, numberings, small_powers
from grokscope.tables.structure.products import factorise

_MAX_PARTS = 4  # of a formula, tried as the argument of h
_PROBE = 8  # rows on which a guess is tried first


def fit_values(table: PlainTable, core: Core) -> Fit | None:
    """Fit a sum of functions of the inputs that is the value itself, or its logarithm."""
    for n in _moduli(table):
        residues = as_residues(table.value_labels, n)
        found = _fit_sum(table, core, residues, n)
        if found and found.is_one_to_one:
            return found
    return None


def fit_formula_part(table: PlainTable) -> Fit | None:
    """Fit h(part), for a part of the table's formula that is a sum or product."""
    if table.expression is None or (n := table.modulus) is None:
        return None
    with suppress(Mistake):
        expression = parse(table.expression)[0]
        parts = [node for node in expression.walk() if node.inputs == expression.inputs]
        for part in list(dict.fromkeys(parts))[1:][-_MAX_PARTS:]:
            values = evaluate(part, n, [np.arange(n)] * len(table.shape))
            if values.max() >= 0 and (found := _fit_sum(table, set_aside(values), np.arange(n), n)):
                return found
    return None


def fit_shifts(table: PlainTable, core: Core) -> Fit | None:
    """Fit h(a + g(b)) or h(a g(b)), or the same with a and b exchanged, for any h."""
    for axis, n in enumerate(table.shape):
        residues = as_residues(table.input_labels[axis], n)[core.lines[axis] >= 0]
        if residues.min() < 0 or n > largest_order(table):
            continue
        for numbering in numberings(n, zero=0):
            numbers = numbering.numbers[residues]
            if len(numbers) != numbering.order or numbers.min() < 0:
                continue
            rows = np.moveaxis(core.values, axis, 0)[np.argsort(numbers)]
            if (shifts := _cyclic_shifts(rows)) is not None:
                maps = (shifts, numbers) if axis else (numbers, shifts)
                return fit_cyclic(table, core.expand(*maps), numbering.order, n, numbering.root)
    return None


def fit_powers(table: PlainTable) -> Fit | None:
    """Fit h(a^j + c b^k) for any h and c, and small j and k."""
    if (n := table.modulus or table.shape[0]) > largest_order(table):
        return None
    candidates = []
    for labels, rows in zip(table.input_labels, (table.values, table.values.T), strict=True):
        if (residues := as_residues(labels, n)).min() < 0:
            return None
        distinct = len({row.tobytes() for row in rows})
        powers = small_powers(residues, n)
        candidates.append([power for power in powers if len(np.unique(power)) == distinct < n][:2])
    for first, second, c in itertools.product(candidates[0], candidates[1], range(1, n)):
        sums = (first[:_PROBE, None] + c * second) % n
        if read_outputs(table.values[:_PROBE], sums, n) is None:
            continue
        if found := fit_cyclic(table, (first, c * second % n), n, n, None):
            return found
    return None


def _cyclic_shifts(rows: np.ndarray) -> np.ndarray | None:
    """Return how far each column is the first one rotated, if all are."""
    shifts = {np.roll(rows[:, 0], -s).tobytes(): s for s in range(len(rows))}
    found = np.array([shifts.get(column.tobytes(), -1) for column in rows.T])
    return found if found.min() >= 0 else None


def _fit_sum(table: PlainTable, core: Core, residues: np.ndarray, n: int) -> Fit | None:
    """Fit the table through maps whose sum gives the core's values, which are these residues."""
    zero = 0 if core.absorbing is None else max(int(residues[core.absorbing]), 0)
    for numbering in numberings(n, zero):
        order = numbering.order
        sums = np.append(np.append(numbering.numbers, -1)[residues], -1)[core.values]
        if order > largest_order(table) or not np.array_equal(sums < 0, core.values < 0):
            continue
        if _has_unequal_steps(sums, order):
            continue
        if (maps := factorise(sums, named_group(f"C{order}"))) is None:
            continue
        # If every step is a multiple of d, the group is d times smaller.
        step = math.gcd(order, *(int(np.gcd.reduce(one - one[0])) for one in maps))
        inputs = core.expand(*(one // step for one in maps))
        if step < order and (found := fit_cyclic(table, inputs, order // step, n, numbering.root)):
            return found
    return None


def _has_unequal_steps(sums: np.ndarray, order: int) -> bool:
    """Rule out most tables from two of their rows, before any group is built."""
    first, last = sums[0].ravel(), sums[-1].ravel()
    return len(np.unique(((last - first) % order)[(first >= 0) & (last >= 0)])) > 1


def _moduli(table: PlainTable) -> list[int]:
    if table.modulus is not None:
        return [table.modulus]
    # A table of the units mod n has neither a row nor a value for 0.
    return sorted({table.n_values, table.n_values + 1, *table.shape} - {1})
