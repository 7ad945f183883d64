"""The public `Table` class: a table with its laws and structure, and how it is stored."""

import json
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.tables.laws import Laws, find_laws
from grokscope.tables.plain import PlainTable
from grokscope.tables.structure import Structure, find_structure


class Table(PlainTable):
    """A function of one to four finite inputs. Make one with `task`. See docs/tasks.md."""

    @cached_property
    def laws(self) -> Laws:
        """Which laws the table obeys, such as commutativity."""
        return find_laws(self)

    @cached_property
    def structure(self) -> Structure:
        """What the table is: a group, a group in disguise, a monoid, an action, a word or none."""
        return find_structure(self, lambda: self.laws)


def to_arrays(table: Table) -> dict[str, np.ndarray]:
    """Return a table as integer arrays, which safetensors can store. Text is JSON, in UTF-8."""
    about = {
        "name": table.name,
        "input_labels": table.input_labels,
        "value_labels": table.value_labels,
        "modulus": table.modulus,
        "expression": table.expression,
        "group": table.named_group.name if table.named_group else None,
    }
    arrays = {
        "values": table.values.copy(),
        "about": np.frombuffer(json.dumps(about).encode(), np.uint8).copy(),
    }
    if table.train_mask is not None:
        arrays["own_split"] = table.train_mask.copy()
    if table.named_group:
        arrays["group"] = table.named_group.table.astype(np.int16, order="C")
    return arrays


def from_arrays(arrays: Mapping[str, np.ndarray]) -> Table:
    """Return the table that `to_arrays` stored."""
    try:
        about = json.loads(arrays["about"].tobytes())
        group = None
        if about["group"] is not None:
            group = Group(arrays["group"], name=about["group"], labels=about["value_labels"])
        return Table(
            about["name"],
            arrays["values"],
            tuple(map(tuple, about["input_labels"])),
            tuple(about["value_labels"]),
            modulus=about["modulus"],
            train_mask=arrays.get("own_split"),
            expression=about["expression"],
            named_group=group,
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise GrokscopeError(f"The stored table is damaged ({error!r}). Train again.") from None
