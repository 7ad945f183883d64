"""How a group's page writes its task and its elements."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from grokscope.analyses.irreps.circuit import Circuit
from grokscope.groups import Group
from grokscope.models.network import Network
from grokscope.models.renumbered import Renumbered


@dataclass(frozen=True)
class Notation:
    """The task in the user's own terms. A task that is a group in disguise gives its own."""

    title: str
    """The words after "How a neural network learned"."""
    task: str
    """One or two sentences that state the task to a newcomer."""
    expression: tuple[str, str, str]
    """What stands before a, between a and b, and after b, as in ("", " + ", " mod 113")."""
    labels: tuple[Sequence[str], Sequence[str], Sequence[str]]
    """By element, what the task calls it as a, as b and as an answer."""
    disguise: str = ""
    """Sentences that say how the task's values become the group's elements."""
    renumbering: Mapping[str, Any] | None = None
    """For the worked example: the inputs' `formulas`, and any `base` and `logs` by element."""

    def corner(self, values: Float[np.ndarray, "a b"], size: int) -> pd.DataFrame:
        """Return the first rows and columns of a table over pairs, with their labels."""
        rows, columns = ([*labels[:size]] for labels in self.labels[:2])
        return pd.DataFrame(values[:size, :size], rows, columns)

    @classmethod
    def of(cls, circuit: Circuit) -> Self:
        group, n, numbers = circuit.group, circuit.group.order, positions(circuit.group)
        labels, renumbered = (group.labels,) * 3, ""
        if _is_renumbered(circuit.network):
            renumbered = " The model's own tokens stand for these in another order."
        if numbers is not None and group.labels == tuple(map(str, numbers)):
            task = (
                f"Given two numbers a and b from 0 to {n - 1}, answer a + b mod {n}: add them, and "
                f"wrap around at {n}, as a clock does at 12.{renumbered}"
            )
            title = f"addition mod {n}, in another numbering" if renumbered else f"addition mod {n}"
            return cls(title, task, ("", " + ", f" mod {n}"), labels)
        disguise = ""
        if numbers is not None:
            disguise = f"The elements can be numbered so that the task is addition mod {n}."
        task = _task(group) + renumbered
        return cls(f"to multiply in {group.name}", task, ("", " · ", ""), labels, disguise)


def positions(group: Group) -> Int[np.ndarray, "n"] | None:
    """Return each element's number as a power of a generator. None unless the group is cyclic."""
    if group.order < 3 or group.element_orders.max() < group.order:
        return None
    rotations = group.irrep("freq_1").matrices
    turns = np.arctan2(rotations[:, 1, 0], rotations[:, 0, 0]) / (2 * np.pi)
    numbers: np.ndarray = np.rint(turns * group.order).astype(int) % group.order
    return numbers


def frequency(group: Group, irrep: str) -> int:
    """Return the frequency of one of a cyclic group's irreps."""
    named = {"trivial": 0, "sign": group.order // 2}
    return named[irrep] if irrep in named else int(irrep.removeprefix("freq_"))


def _is_renumbered(network: Network) -> bool:
    if not isinstance(network, Renumbered):
        return False
    return any(not np.array_equal(side, np.arange(len(side))) for side in network.numbering)


def _task(group: Group) -> str:
    name, n = group.name, group.order
    k = int(name[1:]) if name[1:].isdecimal() and len(name) < 6 else 0
    members = None
    if name[:1] == "S" and k < 9 and n == math.factorial(k):
        members = f"ways to reorder {k} things"
    elif name[:1] == "A" and k < 9 and 2 * n == math.factorial(k):
        members = f"ways to reorder {k} things by an even number of swaps"
    elif name[:1] == "D" and k > 2 and n == 2 * k:
        members = f"rotations and reflections of a regular polygon with {k} sides"
    if members:
        cycles = (
            " They are written as cycles: (0 2 1) sends 0 to 2, 2 to 1 and 1 to 0. The left "
            "factor, a, applies first."
        )
        return (
            f"{name} is the group of the {n:,} {members}. Given two of them, a and b, name their "
            "product ab: the one that has the effect of both in turn."
            + (cycles if "(0 2 1)" in group.labels else "")
        )
    return (
        f"{name} is a group: {n:,} elements with a rule that combines any two. Given a and b, name "
        "their product ab."
    )
