"""`group`, which builds a group from a name, generators, a SymPy group or a table."""

import os
import re
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups import Group, specs
from grokscope.groups.axioms import NotAGroupError
from grokscope.groups.cayley import Cayley
from grokscope.groups.names import UnknownName, parse_name
from grokscope.groups.notations import looks_like_generators
from grokscope.groups.spellings import without_session
from grokscope.tables.files.formats import looks_like_table
from grokscope.tables.files.labelled import LabelledTable
from grokscope.tables.files.reader import read_table, why_no_group
from grokscope.tables.files.readings import file_and_layout

GroupSpec: TypeAlias = Any
"""Whatever `group` accepts. Most of those types belong to libraries that are not imported here."""


def group(spec: GroupSpec) -> Group:
    """A finite group, given any way. docs/groups.md has the details.

    Args:
        spec: A name (`"S5"`, `"Z/113"`, `"SL(2,5)"`, `"C3xS4"`, `"SmallGroup(21,1)"`), permutation
            generators (`"(1 2 3), (1 2)"`), a SymPy permutation group, or a multiplication table:
            a file, pasted text, an array, nested lists or a DataFrame.
    """
    if (built := build_group(spec)) is not None:
        return built
    table, name = read_named(spec, labelled_arrays=True)
    if problem := why_no_group(table):
        raise NotAGroupError.because(problem)
    return specs.as_group(Cayley(table.values, table.value_labels), name)


def build_group(spec: GroupSpec) -> Group | None:
    """Return the group that `spec` names or generates, or None if it is a table to be read."""
    if isinstance(spec, Group):
        return spec
    if isinstance(spec, str):
        return _from_text(spec.strip())
    if hasattr(spec, "generate_schreier_sims"):
        return specs.from_sympy(spec)
    if isinstance(spec, list | tuple) and spec and all(map(specs.is_generator, spec)):
        return specs.from_generators(*spec)
    return None


def read_named(source: Any, *, labelled_arrays: bool) -> tuple[LabelledTable, str | None]:
    """Read a table, and return it with the name of its file, if it has one."""
    is_text = isinstance(source, str)
    source = source.strip() if is_text else source
    is_path = isinstance(source, os.PathLike) or (is_text and not looks_like_table(source))
    name = Path(source).name if is_path else None
    return read_table(source, labelled_arrays=labelled_arrays), name


def _from_text(spec: str) -> Group | None:
    file = file_and_layout(spec)[0]
    path = os.path.expanduser(file)  # noqa: PTH111 (Path would raise)
    is_file = os.path.isfile(path)  # noqa: PTH113
    try:
        parsed = parse_name(spec)
    except UnknownName:
        if looks_like_table(spec):
            return specs.from_generators(spec) if _are_generators(spec) else None
        if os.path.lexists(path):
            return None
        if looks_like_generators(spec):
            return specs.from_generators(spec)
        if re.search(r"\.[A-Za-z]{2,4}$|^[.~]?/", file):
            raise GrokscopeError(f"There is no file {file!r}.") from None
        raise
    except GrokscopeError:
        if is_file:
            return None
        raise
    made = parsed.build()
    if is_file and _holds_another_table(Path(path), made):
        raise GrokscopeError(
            f"{spec} is the name of a group, and also of a file with another table. For the file, "
            f"write ./{spec}. For the group, write '({spec})'."
        )
    return specs.as_group(made, parsed.name)


def _holds_another_table(path: Path, made: Cayley) -> bool:
    try:
        return not np.array_equal(read_table(path).values, made.table)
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
