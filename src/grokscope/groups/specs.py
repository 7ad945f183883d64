"""`group`, which builds a group from a name, generators, a SymPy group or a table."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any, TypeAlias

from grokscope.errors import GrokscopeError
from grokscope.groups import permutations
from grokscope.groups.cayley import Cayley
from grokscope.groups.group import Group
from grokscope.groups.names import UnknownName, parse_name
from grokscope.groups.tables import formats, text

GroupSpec: TypeAlias = Any
"""Whatever `group` accepts. Most of those types belong to libraries that are not imported here."""


def group(spec: GroupSpec) -> Group:
    """A finite group, given any way. docs/groups.md has the details.

    Args:
        spec: A name (`"S5"`, `"Z/113"`, `"SL(2,5)"`, `"C3xS4"`, `"SmallGroup(21,1)"`), permutation
            generators (`"(1 2 3), (1 2)"`), a SymPy permutation group, or a multiplication table:
            a file, pasted text, an array, nested lists or a DataFrame.
    """
    if isinstance(spec, Group):
        return spec
    made, name = _build(spec)
    if name is None:
        digest = hashlib.sha256(made.table.astype("<i2").tobytes()).hexdigest()[:6]
        try:
            return Group(made.table, name=f"G{made.order}-{digest}", labels=made.labels)
        except GrokscopeError as error:
            raise GrokscopeError(
                str(error).replace(f"G{made.order}-{digest}", "The table")
            ) from None
    return Group(made.table, name=name, labels=made.labels)


def _build(spec: GroupSpec) -> tuple[Cayley, str | None]:
    if isinstance(spec, os.PathLike):
        return formats.read_file(Path(spec).expanduser()), Path(spec).name
    if isinstance(spec, str):
        return _from_text(spec.strip())
    if hasattr(spec, "generate_schreier_sims"):
        return _from_sympy(spec), None
    if isinstance(spec, list | tuple) and spec and all(map(_is_generator, spec)):
        return _from_generators(", ".join(map(str, spec)))
    return formats.read_object(spec), None


def _from_text(spec: str) -> tuple[Cayley, str | None]:
    if "\n" in spec or re.match(r"\[\s*\[", spec):
        is_wrapped_list = all(line.rstrip().endswith(",") for line in spec.splitlines()[:-1])
        if not (is_wrapped_list and permutations.looks_like_generators(spec)):
            return text.read_text(spec, "The table"), None
    # A name wins over a file, so that what a name means never depends on the folder.
    try:
        parsed = parse_name(spec)
    except UnknownName:
        if os.path.lexists(path := os.path.expanduser(spec)):  # noqa: PTH111 (Path would raise)
            return _build(Path(path))
        if permutations.looks_like_generators(spec):
            return _from_generators(spec)
        if re.search(r"\.[A-Za-z]{2,4}$|^[.~]?/", spec):
            raise GrokscopeError(f"There is no file {spec!r}.") from None
        raise
    return parsed.build(), parsed.name


def _is_generator(item: object) -> bool:
    is_cycles = isinstance(item, str) and permutations.looks_like_generators(item)
    return is_cycles or hasattr(item, "cyclic_form")


def _from_generators(spec: str) -> tuple[Cayley, str | None]:
    generators, points = permutations.parse_generators(spec.replace("Permutation(", "("))
    made = permutations.permutation_group(permutations.generate(generators, len(points)), points)
    name = f"<{', '.join(permutations.cycle_notation(g, points) for g in generators)}>"
    return made, name if len(name) <= 60 else None


def _from_sympy(spec: Any) -> Cayley:
    """Build the table in the order of `spec.generate()`, which the user's own code will use."""
    permutations.check_points(spec.degree)
    # SymPy would take minutes to find that a huge group is too large.
    permutations.generate([tuple(g.array_form) for g in spec.generators], spec.degree)
    elements = list(dict.fromkeys(tuple(p) for p in spec.generate(af=True)))
    return permutations.permutation_group(elements, range(spec.degree))
