"""Building a group from a name, generators or a SymPy group."""

import hashlib
from contextlib import suppress
from typing import Any

from grokscope.errors import GrokscopeError
from grokscope.groups import permutations
from grokscope.groups.cayley import Cayley
from grokscope.groups.group import Group
from grokscope.groups.identify import identify
from grokscope.groups.names import parse_name
from grokscope.groups.notations import looks_like_generators, parse_generators


def named_group(name: str) -> Group:
    """The group with this name, whatever files there are."""
    parsed = parse_name(name)
    return as_group(parsed.build(), parsed.name)


def as_group(made: Cayley, name: str | None = None) -> Group:
    """Check a table, and name it by its order and digest if it has no name."""
    if name is None:
        digest = hashlib.sha256(made.table.astype("<i2").tobytes()).hexdigest()[:6]
        name = f"G{made.order}-{digest}"
    return Group(made.table, name=name, labels=made.labels)


def _written(generator: Any) -> str:
    """SymPy's own text for the identity on 13 points is (12), which reads as a cycle."""
    if isinstance(generator, str):
        return generator
    return "".join(f"({' '.join(map(str, cycle))})" for cycle in generator.cyclic_form) or "()"


def is_generator(item: object) -> bool:
    is_cycles = isinstance(item, str) and looks_like_generators(item)
    return is_cycles or hasattr(item, "cyclic_form")


def from_generators(*given: Any) -> Group:
    """Each is a SymPy permutation, or text with one or more generators."""
    generators, points = parse_generators(", ".join(map(_written, given)))
    made = permutations.permutation_group(permutations.generate(generators, len(points)), points)
    name = f"<{', '.join(permutations.cycle_notation(g, points) for g in generators)}>"
    return as_group(made, name if len(name) <= 60 else None)


def from_sympy(spec: Any) -> Group:
    """Build the table in the order of `spec.generate()`, which the user's own code will use."""
    permutations.check_points(spec.degree)
    # SymPy would take minutes to find that a huge group is too large.
    permutations.generate([tuple(g.array_form) for g in spec.generators], spec.degree)
    elements = list(dict.fromkeys(tuple(p) for p in spec.generate(af=True)))
    return as_group(permutations.permutation_group(elements, range(spec.degree)))


def known_name(group: Group) -> str | None:
    """Return a name from which `grokscope.group` builds this group, if one is known."""
    with suppress(GrokscopeError):
        if parse_name(group.name).order == group.order:
            return group.name
    return identify(group)
