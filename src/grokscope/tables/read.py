"""`task`, which makes a table from a formula, a function, a file, an array or a group."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.groups.axioms import NotAGroupError
from grokscope.groups.specs import group_without_split
from grokscope.groups.tables import read_operation
from grokscope.groups.tables.formats import looks_like_table
from grokscope.tables import build
from grokscope.tables.formula.read import looks_like_formula, read_formula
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
    # The reader of groups would take an array's first row or column for a header if it could.
    found = _read_table(spec) if isinstance(spec, np.ndarray) else read_task(spec)
    table = build.from_group(found) if isinstance(found, Group) else found
    return table if name is None else replace(table, name=name)


def read_task(spec: Any) -> Group | Table:
    """Return the group that `spec` names or holds, or else its table."""
    if isinstance(spec, Group | Table):
        return spec
    if callable(spec):
        raise GrokscopeError(
            "A function needs the sizes of its inputs, as in gs.task(function, sizes=(97, 97))."
        )
    if isinstance(spec, str) and not looks_like_table(spec) and looks_like_formula(spec):
        return read_formula(spec)
    try:
        return group_without_split(spec)
    except NotAGroupError:
        return _read_table(spec.strip() if isinstance(spec, str) else spec)


def _read_table(source: Any) -> Table:
    is_path = isinstance(source, os.PathLike) or (
        isinstance(source, str) and not looks_like_table(source)
    )
    values, inputs, outputs, train_mask, _ = read_operation(source)
    name = Path(source).name if is_path else None
    return build.from_values(values, inputs, outputs, train_mask, name=name)
