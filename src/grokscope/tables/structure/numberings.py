"""Number residues by themselves or by their discrete logarithms, and put such maps into words."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from grokscope.groups import named_group
from grokscope.tables.formula.expression import INPUT_NAMES
from grokscope.tables.plain import PlainTable
from grokscope.tables.structure.fit import Fit, fit
from grokscope.tables.symmetry import positions

_MAX_POWER = 8  # of an input, in the formulas tried for its map


class Numbering(NamedTuple):
    """A number mod `order` for each residue: itself, or its logarithm to the base `root`."""

    numbers: np.ndarray
    order: int
    root: int | None


def fit_cyclic(
    table: PlainTable, inputs: Sequence[np.ndarray], order: int, n: int, root: int | None
) -> Fit | None:
    """Fit a sum mod `order`, and write its maps as formulas in residues mod n, if it can."""
    if (found := fit(table, named_group(f"C{order}"), inputs)) is None:
        return None
    for period in range(2, order):  # if h repeats, a smaller group does as well
        if order % period == 0 and np.array_equal(found.outputs[period:], found.outputs[:-period]):
            smaller = [np.where(elements < 0, -1, elements % period) for elements in inputs]
            return fit_cyclic(table, smaller, period, n, root)
    formulas = tuple(
        _formula(name, as_residues(labels, n), elements, order, n, root)
        for name, labels, elements in zip(INPUT_NAMES, table.input_labels, inputs, strict=False)
    )
    total = " + ".join(
        formula or f"{function}({name})"
        for formula, function, name in zip(formulas, "fgkl", INPUT_NAMES, strict=False)
    )
    frequencies_of = "the discrete logarithm" if root else total.replace("+ -", "- ")
    return replace(
        found, input_formulas=formulas, frequencies_of=frequencies_of, logarithm_base=root
    )


def _formula(
    name: str, residues: np.ndarray, elements: np.ndarray, order: int, n: int, root: int | None
) -> str | None:
    """Return c a^k + d or c log(a + z) + d, if that is the map from residues to elements."""
    kept = elements >= 0
    if residues.min() < 0:
        return None
    if root is None:
        powers = small_powers(residues, order)
        terms = {name if k == 1 else f"{name}^{k}": power for k, power in enumerate(powers, 1)}
    else:
        zero = int(residues[kept.argmin()]) if not kept.all() else 0
        terms = {f"log({name}{_signed(-zero, n)})": _logarithms(n, root)[(residues - zero) % n]}
    for text, term in terms.items():
        xs, ys = term[kept], elements[kept]
        if xs.min() < 0 or not (np.any(xs == 0) and np.any(xs == 1)):
            continue
        offset = int(ys[np.argmax(xs == 0)])
        slope = int(ys[np.argmax(xs == 1)]) - offset
        if np.array_equal((slope * xs + offset) % order, ys):
            coefficient = _signed(slope, order).replace(" ", "").lstrip("+")
            coefficient = {"1": "", "-1": "-"}.get(coefficient, coefficient)
            return f"{coefficient}{text}{_signed(offset, order)}"
    return None


def _signed(number: int, modulus: int) -> str:
    """Return " + 3" or " - 3", whichever form of the residue is smaller, or "" for 0."""
    number %= modulus
    if number == 0:
        return ""
    return f" + {number}" if 2 * number <= modulus else f" - {modulus - number}"


def small_powers(residues: np.ndarray, n: int) -> list[np.ndarray]:
    """Return x, x², x³, ... mod n."""
    return list(itertools.accumulate([residues % n] * _MAX_POWER, lambda x, y: x * y % n))


def as_residues(labels: Sequence[str], n: int) -> np.ndarray:
    """Return the residue that each label names, or -1 if it names none."""
    return positions(labels, [str(residue) for residue in range(n)])


def numberings(n: int, zero: int) -> Iterator[Numbering]:
    """Yield the residues x themselves and, for a prime n, the logarithms of x - zero."""
    yield Numbering(np.arange(n), n, None)
    if root := _primitive_root(n):
        yield Numbering(np.roll(_logarithms(n, root), zero), n - 1, root)


def _primitive_root(n: int) -> int | None:
    """Return the least primitive root of n, if n is an odd prime."""
    if n < 3 or any(n % d == 0 for d in range(2, math.isqrt(n) + 1)):
        return None
    divisors = [d for d in range(1, n - 1) if (n - 1) % d == 0]
    return next(g for g in range(2, n) if all(pow(g, d, n) != 1 for d in divisors))


def _logarithms(p: int, root: int) -> np.ndarray:
    logarithms = np.full(p, -1)
    logarithms[[pow(root, k, p) for k in range(p - 1)]] = np.arange(p - 1)
    return logarithms
