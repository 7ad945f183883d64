"""The inputs and values that stand for each element of a group in disguise."""

import numpy as np

from grokscope.groups.latin import Numbering
from grokscope.tables.structure import Structure


def group_numbering(structure: Structure) -> Numbering | None:
    """Return the numbering, or None unless both inputs and the values tell all elements apart.

    Of several inputs that act alike, the first stands for their element.
    """
    group, outputs = structure.group, structure.outputs
    if structure.kind not in ("group", "disguised_group") or group is None or outputs is None:
        return None
    sides = []
    for elements in structure.inputs:
        found, first = np.unique(elements, return_index=True)
        sides.append(first[found >= 0])
    counts = {*map(len, sides), len(np.unique(outputs[outputs >= 0]))}
    left, right = sides
    return Numbering(left, right, np.array(outputs)) if counts == {group.order} else None
