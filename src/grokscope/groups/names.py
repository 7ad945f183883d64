"""From a group's name to the group."""

import math
import re
from collections.abc import Callable

from grokscope.errors import GrokscopeError
from grokscope.groups.families import cyclic, dihedral
from grokscope.groups.group import MAX_ORDER, Group
from grokscope.groups.symmetric import alternating, symmetric

# By letter: the constructor, and the order that it would have.
_FAMILIES: dict[str, tuple[Callable[[int], Group], Callable[[int], int]]] = {
    "C": (cyclic, lambda n: n),
    "D": (dihedral, lambda n: 2 * n),
    "S": (symmetric, lambda n: math.factorial(min(n, 20))),
    "A": (alternating, lambda n: math.factorial(min(n, 20)) // 2),
}


def group(spec: "str | Group") -> Group:
    """The group with this name, such as `C113`, `D59`, `S5` or `A5`."""
    if isinstance(spec, Group):
        return spec
    match = re.fullmatch(r"([CDSA])_?([1-9][0-9]{0,17})", str(spec).strip().upper())
    if not match:
        raise GrokscopeError(
            f"{spec!r} is not a group that grokscope knows. Name a cyclic (C113), dihedral (D59), "
            "symmetric (S5) or alternating (A5) group."
        )
    (build, order), n = _FAMILIES[match[1]], int(match[2])
    if order(n) > MAX_ORDER:
        raise GrokscopeError(f"{spec} has more than {MAX_ORDER:,} elements, which is the limit.")
    return build(n)
