"""The usual names of the irreps of cyclic, dihedral, symmetric and alternating groups.

The group is recognised from its table. Labels are used only where the table leaves a choice: which
element is the unit rotation, and which of two similar irreps is `standard`.
"""

import math
import re
from collections.abc import Iterator

import numpy as np
from jaxtyping import Int

from grokscope.groups.cayley import Cayley, Elements, powers
from grokscope.groups.characters import Character
from grokscope.groups.permutations import are_cycles

_PAPER_NAMES = {
    (2, 2, 1): "5d_a",
    (3, 2): "5d_b",
    (3, 1, 1): "6d",
    (3, 3): "5d_a",
    (2, 2, 2): "5d_b",
}


def familiar_names(group: Cayley, characters: list[Character]) -> list[tuple[str, ...]]:
    """Return each non-trivial irrep's usual name followed by its aliases, or () if it has none."""
    turns = rotations(group)
    labelled = _fixed_points_by_label(group, characters)
    fixed = _fixed_points_by_count(group, characters) if labelled is None else labelled
    names = []
    for one in characters:
        as_rotation = () if turns is None else _rotation_name(one, turns)
        as_permutation = () if fixed is None else _permutation_names(one, fixed)
        both = as_rotation + as_permutation if labelled is None else as_permutation + as_rotation
        names.append(tuple(dict.fromkeys(both)))
    return names


def rotations(group: Cayley) -> Elements | None:
    """Return the powers of the unit rotation, or None unless the group is cyclic or dihedral."""
    orders = group.element_orders
    m = orders.max()
    candidates = np.flatnonzero(orders == m).tolist()
    turns = powers(
        group, next((g for g in candidates if group.labels[g] in ("1", "r")), candidates[0])
    )
    is_dihedral = m >= 3 and group.order == 2 * m and np.all(np.delete(orders, turns) == 2)
    return turns if m == group.order or is_dihedral else None


def frequency(character: np.ndarray, turns: Elements) -> int:
    return int(np.abs(np.fft.rfft(character[turns])).argmax())


def _rotation_name(one: Character, turns: Elements) -> tuple[str, ...]:
    k = frequency(one.values, turns)
    return (f"freq_{k}",) if one.dim == 2 else ("sign",) if k == 0 else ()


def _fixed_points_by_label(
    group: Cayley, characters: list[Character]
) -> Int[np.ndarray, "n"] | None:
    """Count each element's fixed points from its label in cycle notation, if that fits an irrep."""
    if not are_cycles(group.labels):
        return None
    moved = [re.findall(r"[0-9]+", label) for label in group.labels]
    fixed = len(set().union(*moved)) - np.array([len(points) for points in moved])
    return fixed if any(np.array_equal(one.values, fixed - 1) for one in characters) else None


def _fixed_points_by_count(
    group: Cayley, characters: list[Character]
) -> Int[np.ndarray, "n"] | None:
    """Count each element's fixed points from the standard character, if the group is S_k or A_k."""
    for one in characters:
        k = one.dim + 1
        if k > 7 or group.order not in (math.factorial(k), math.factorial(k) // 2):
            continue
        even_only = group.order < math.factorial(k)
        expected = [math.comb(k, f) * _derangements(k - f, even_only) for f in range(k + 1)]
        if [np.sum(one.values == f - 1) for f in range(k + 1)] == expected:
            return one.values.astype(np.int64) + 1
    return None


def _derangements(m: int, even_only: bool) -> int:
    count: int = sum((-1) ** i * math.factorial(m) // math.factorial(i) for i in range(m + 1))
    return (count + (m - 1) * (1 if m % 2 else -1)) // 2 if even_only else count


def _permutation_names(one: Character, fixed: Int[np.ndarray, "n"]) -> tuple[str, ...]:
    """Name an irrep of S_k or A_k. In S_k, its dimension and character give its Young diagram.

    The hook length formula gives a diagram's dimension. By Frobenius, the character on a
    transposition is the dimension times the sum of (column - row) over the boxes, over C(k, 2).
    """
    k = int(fixed.max())
    if (len(fixed), k, one.dim) == (60, 5, 5):
        return "5d", "5d_a"  # the paper's name for A5's only irrep of dimension 5
    if len(fixed) != math.factorial(k):
        return ("standard",) if np.array_equal(one.values, fixed - 1) else ()
    content = round(one.values[np.argmax(fixed == k - 2)] * math.comb(k, 2) / one.dim)
    (shape,) = (s for s in _partitions(k, k) if _dim_and_content(s) == (one.dim, content))
    written = f"[{','.join(map(str, shape))}]"
    if len(shape) == k:
        return "sign", written
    if shape == (k - 1, 1):
        return "standard", written
    if len(shape) == k - 1:
        return "standard_sign", written
    return (written, _PAPER_NAMES[shape]) if shape in _PAPER_NAMES else (written,)


def _dim_and_content(shape: tuple[int, ...]) -> tuple[int, int]:
    boxes = [(row, column) for row, length in enumerate(shape) for column in range(length)]
    hooks = [shape[i] - j + sum(length > j for length in shape[i + 1 :]) for i, j in boxes]
    return math.factorial(len(boxes)) // math.prod(hooks), sum(j - i for i, j in boxes)


def _partitions(n: int, largest: int) -> Iterator[tuple[int, ...]]:
    if n == 0:
        yield ()
    for first in range(min(n, largest), 0, -1):
        for rest in _partitions(n - first, first):
            yield (first, *rest)
