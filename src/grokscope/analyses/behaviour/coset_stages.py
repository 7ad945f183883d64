"""Whether a model knows the product only up to a coset. The test is Zhang and Li's (2026)."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
from jaxtyping import Int

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.results import Result

_DISTANCE, _TOLERANCE = 0.15, 0.15
_SUSTAINED = 300  # steps


class Stage(Result):
    """Steps during which the model knew only the product's right coset of a subgroup."""

    subgroup: int
    """As an index into `Group.subgroups`."""
    name: str
    order: int
    normal: bool
    first_step: int
    last_step: int
    sustained: bool
    """Whether it lasted for the 300 steps that Zhang and Li require."""


def find_subgroup(
    group: Group, predicted: Int[np.ndarray, "cases"], true: Int[np.ndarray, "cases"]
) -> int | None:
    """Return the index in `group.subgroups` of the H for which predictions are right only up to Hq.

    For each wrong prediction p of q, p q⁻¹ must be near uniform on H without the identity, and the
    accuracy near 1 / |H|.
    """
    counts = np.bincount(group.table[predicted, group.inverses[true]], minlength=group.order)
    accuracy, counts[group.identity] = counts[group.identity] / len(true), 0
    errors, distances = counts / max(counts.sum(), 1), {}
    with suppress(GrokscopeError):  # too many subgroups to list
        for index, subgroup in enumerate(group.subgroups[1:-1], 1):
            if abs(accuracy * subgroup.order - 1) <= _TOLERANCE:
                uniform = np.bincount(subgroup.elements, minlength=group.order) / (
                    subgroup.order - 1
                )
                uniform[group.identity] = 0
                distances[index] = np.abs(errors - uniform).sum() / 2
    best = min(distances, key=distances.__getitem__, default=None)
    return best if best is not None and distances[best] < _DISTANCE else None


def stages(group: Group, history: pd.DataFrame) -> Iterator[Stage]:
    """Yield each stretch of consecutive snapshots that have the same subgroup."""
    indices = history["subgroup"].fillna(-1)
    for _, rows in history.groupby((indices != indices.shift()).cumsum()):
        if pd.notna(index := rows["subgroup"].iloc[0]):
            subgroup, first, last = (
                group.subgroups[int(index)],
                rows["step"].min(),
                rows["step"].max(),
            )
            yield Stage(
                subgroup=int(index),
                name=subgroup.name or f"order {subgroup.order}",
                order=subgroup.order,
                normal=subgroup.is_normal,
                first_step=first,
                last_step=last,
                sustained=bool(last - first >= _SUSTAINED),
            )


def commutator_order(group: Group) -> int:
    """Return the order of [G, G], the least normal subgroup whose quotient is abelian."""
    table = group.table
    members = np.unique(table[table, group.inverses[table.T]])
    while len(products := np.unique(table[np.ix_(members, members)])) > len(members):
        members = products
    return len(members)
