"""The one concrete group type."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
from jaxtyping import Float, Int

from grokscope.errors import GrokscopeError
from grokscope.groups.characters import IrrepType, conjugacy_classes, real_characters
from grokscope.groups.irrep_names import name_irreps

MAX_ORDER = 5040

Namer: TypeAlias = Callable[[Float[np.ndarray, "n"]], tuple[str, ...]]
"""A family's name for the irrep with this character, then its aliases. Empty if it has none."""


@dataclass(frozen=True, eq=False)
class Irrep:
    """A real irreducible representation."""

    name: str
    dim: int
    type: IrrepType
    rank: int
    """The dimension of the span of its matrix entries: dim², dim²/2 or dim²/4, by type."""
    character: Float[np.ndarray, "n"] = field(repr=False)
    """The trace of each element's matrix."""
    aliases: tuple[str, ...] = ()

    @property
    def faithful(self) -> bool:
        """Whether it tells all elements apart."""
        return bool(np.sum(self.character > self.dim - 1e-7) == 1)


class Group:
    """A finite group. Elements are indices, and `table[a, b]` is ab. Make one with `group`."""

    def __init__(
        self,
        table: Int[np.ndarray, "n n"],
        *,
        name: str,
        labels: Sequence[str],
        namer: Namer = lambda _: (),
    ) -> None:
        self.table = np.array(table, np.int64)
        self.table.flags.writeable = False
        self.name = name
        self.labels = tuple(labels)
        self._namer = namer

    @property
    def order(self) -> int:
        return len(self.table)

    @cached_property
    def identity(self) -> int:
        """The index of the identity, which need not be 0."""
        return int(np.argmax(self.table[0] == 0))

    @cached_property
    def inverses(self) -> Int[np.ndarray, "n"]:
        return np.asarray(np.argmax(self.table == self.identity, axis=1))

    @cached_property
    def element_orders(self) -> Int[np.ndarray, "n"]:
        elements = np.arange(self.order)
        orders, powers, exponent = np.zeros_like(elements), elements, 1
        while not orders.all():
            orders[(powers == self.identity) & (orders == 0)] = exponent
            powers, exponent = self.table[powers, elements], exponent + 1
        return orders

    @cached_property
    def irreps(self) -> tuple[Irrep, ...]:
        """All real irreps, by dimension, with the trivial one first."""
        classes = conjugacy_classes(self.table, self.inverses)
        found = real_characters(self.table, self.inverses, classes)
        return tuple(
            Irrep(name, one.dim, one.type, one.rank, one.values, tuple(aliases))
            for (name, *aliases), one in name_irreps(found, self.element_orders, self._namer)
        )

    def irrep(self, name: str) -> Irrep:
        """The irrep with this name or alias."""
        for irrep in self.irreps:
            if name.replace(" ", "") in (irrep.name, *irrep.aliases):
                return irrep
        known = ", ".join(irrep.name for irrep in self.irreps)
        raise GrokscopeError(f"{self.name} has no irrep {name!r}. It has: {known}.")

    def __repr__(self) -> str:
        return f"<Group {self.name} of order {self.order}>"
