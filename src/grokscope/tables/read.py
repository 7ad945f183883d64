"""`task`, which makes a table from a formula, a function, a file, an array or a group."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.groups.cayley import Cayley
from grokscope.groups.specs import as_group
from grokscope.tables import build
from grokscope.tables.files.formats import looks_like_table
from grokscope.tables.files.reader import why_no_group
from grokscope.tables.group_specs import build_group, read_named
from grokscope.tables.read_formula import looks_like_formula, read_formula
from grokscope.tables.table import Table


def task(spec: Any, *, sizes: int | Sequence[int] | None = None, name: str | None = None) -> Table:
    """A function of one to four finite inputs, as a table to train on. See docs/tasks.md.

    Args:
        spec: A formula such as `"a/b mod 97"`, a function of integers, an array with an axis for
            each input, a DataFrame, a file with a table or a list of examples, or a group.
        sizes: For a function, the number of values of each input. They count from 0.
        name: What to call the task in reports and in the names of folders.
    """
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise GrokscopeError(f'name must be some text, such as "maximum", and not {name!r}.')
    if sizes is not None:
        if not callable(spec):
            raise GrokscopeError("Only a function takes sizes. Leave them out.")
        return build.from_function(spec, sizes, name=name)
    found = read_task(spec, labelled_arrays=not isinstance(spec, np.ndarray))
    table = build.from_group(found) if isinstance(found, Group) else found
    return table if name is None else replace(table, name=name)


def read_task(spec: Any, *, labelled_arrays: bool = True) -> Group | Table:
    """Return the group that `spec` names or holds, or else its table."""
    if isinstance(spec, Group | Table):
        return spec
    if callable(spec):
        raise GrokscopeError(
            "A function needs the sizes of its inputs, as in gs.task(function, sizes=(97, 97)). "
            "For one that draws sequences, use gs.sequences(function, length=10)."
        )
    if isinstance(spec, str) and not looks_like_table(spec) and looks_like_formula(spec):
        return read_formula(spec)
    if (built := build_group(spec)) is not None:
        return built
    table, name = read_named(spec, labelled_arrays=labelled_arrays)
    values, inputs, outputs, train_mask, *_ = table
    # A group has no split, so a table that brings one stays a table.
    if train_mask is None and labelled_arrays and not why_no_group(table):
        return as_group(Cayley(values, outputs), name)
    return build.from_values(values, inputs, outputs, train_mask, name=name)
