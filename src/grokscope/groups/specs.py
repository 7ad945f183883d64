"""`group`, which builds a group from a name, generators, a SymPy group or a table."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups import permutations
from grokscope.groups.cayley import Cayley
from grokscope.groups.group import Group
from grokscope.groups.identify import identify
from grokscope.groups.names import UnknownName, parse_name
from grokscope.groups.notations import looks_like_generators, parse_generators
from grokscope.groups.spellings import without_session
from grokscope.groups.tables import read_operation
from grokscope.groups.tables.formats import looks_like_table
from grokscope.groups.tables.groups import read_group
from grokscope.groups.tables.readings import file_and_layout

GroupSpec: TypeAlias = Any
"""Whatever `group` accepts. Most of those types belong to libraries that are not imported here."""

_Reader: TypeAlias = Callable[[Any], Cayley]


def group(spec: GroupSpec) -> Group:
    """A finite group, given any way. docs/groups.md has the details.

    Args:
        spec: A name (`"S5"`, `"Z/113"`, `"SL(2,5)"`, `"C3xS4"`, `"SmallGroup(21,1)"`), permutation
            generators (`"(1 2 3), (1 2)"`), a SymPy permutation group, or a multiplication table:
            a file, pasted text, an array, nested lists or a DataFrame.
    """
    if isinstance(spec, Group):
        return spec
    return _as_group(*_build(spec, read_group))


def group_without_split(spec: GroupSpec) -> Group:
    """As `group`, but a table that has a split of its own raises `NotAGroupError`."""
    return _as_group(*_build(spec, partial(read_group, ignore_split=False)))


def named_group(name: str) -> Group:
    """The group with this name, whatever files there are."""
    parsed = parse_name(name)
    return _as_group(parsed.build(), parsed.name)


def _as_group(made: Cayley, name: str | None) -> Group:
    if name is None:
        digest = hashlib.sha256(made.table.astype("<i2").tobytes()).hexdigest()[:6]
        name = f"G{made.order}-{digest}"
    return Group(made.table, name=name, labels=made.labels)


def _build(spec: GroupSpec, read: _Reader) -> tuple[Cayley, str | None]:
    if isinstance(spec, os.PathLike):
        return read(spec), Path(spec).name
    if isinstance(spec, str):
        return _from_text(spec.strip(), read)
    if hasattr(spec, "generate_schreier_sims"):
        return _from_sympy(spec), None
    if isinstance(spec, list | tuple) and spec and all(map(_is_generator, spec)):
        return _from_generators(", ".join(map(_written, spec)))
    return read(spec), None


def _from_text(spec: str, read: _Reader) -> tuple[Cayley, str | None]:
    file = file_and_layout(spec)[0]
    path = os.path.expanduser(file)  # noqa: PTH111 (Path would raise)
    is_file = os.path.isfile(path)  # noqa: PTH113
    try:
        parsed = parse_name(spec)
    except UnknownName:
        if looks_like_table(spec):
            return _from_generators(spec) if _are_generators(spec) else (read(spec), None)
        if os.path.lexists(path):
            return read(spec), Path(spec).name
        if looks_like_generators(spec):
            return _from_generators(spec)
        if re.search(r"\.[A-Za-z]{2,4}$|^[.~]?/", file):
            raise GrokscopeError(f"There is no file {file!r}.") from None
        raise
    except GrokscopeError:
        if is_file:
            return read(spec), Path(spec).name
        raise
    made = parsed.build()
    if is_file and _holds_another_table(Path(path), made):
        raise GrokscopeError(
            f"{spec} is the name of a group, and also of a file with another table. For the file, "
            f"write ./{spec}. For the group, write '({spec})'."
        )
    return made, parsed.name


def _holds_another_table(path: Path, made: Cayley) -> bool:
    try:
        return not np.array_equal(read_operation(path).values, made.table)
    except GrokscopeError:
        return False


def _are_generators(text: str) -> bool:
    """Return whether text with several lines or nested lists holds generators, not a table."""
    if not looks_like_generators(text):
        return False
    text = without_session(text)
    if re.match(r"[A-Za-z<⟨]|[\[({]\s*[A-Z]", text) or re.fullmatch(r"\[[^\[\]]*\]", text):
        return True
    if re.match(r"\[\s*\[", text):
        # Sage's list of generators, unless it is a square whose rows all have the same cycles.
        rows = [re.findall(r"\([^()]*\)", row) for row in re.findall(r"\[([^\[\]]*)\]", text)]
        entries = {cycle for row in rows for cycle in row}
        is_square = len(rows) > 1 and all(len(row) >= len(rows) for row in rows)
        return not (is_square and len(entries) <= max(map(len, rows)))
    return all(line.rstrip().endswith((",", "[")) for line in text.splitlines()[:-1])


def _written(generator: Any) -> str:
    """SymPy's own text for the identity on 13 points is (12), which reads as a cycle."""
    if isinstance(generator, str):
        return generator
    return "".join(f"({' '.join(map(str, cycle))})" for cycle in generator.cyclic_form) or "()"


def _is_generator(item: object) -> bool:
    is_cycles = isinstance(item, str) and looks_like_generators(item)
    return is_cycles or hasattr(item, "cyclic_form")


def _from_generators(spec: str) -> tuple[Cayley, str | None]:
    generators, points = parse_generators(spec)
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


def known_name(group: Group) -> str | None:
    """Return a name from which `grokscope.group` builds this group, if one is known."""
    with suppress(GrokscopeError):
        if parse_name(group.name).order == group.order:
            return group.name
    return identify(group)
