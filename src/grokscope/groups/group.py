"""The public `Group` class: a checked table, with its irreps, Fourier transform and subgroups."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from html import escape

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from grokscope.errors import GrokscopeError
from grokscope.groups.axioms import check_group
from grokscope.groups.cayley import Cayley, Table, check_order
from grokscope.groups.irreps import Irrep, find_irreps, projector
from grokscope.groups.subgroups import Subgroup, find_subgroups

_IRREPS_IN_NOTEBOOK = 20


class Group(Cayley):
    """A finite group. Elements are indices, and `table[a, b]` is ab. Make one with `group`.

    All else is computed from the table when it is first needed.
    """

    def __init__(self, table: Table, *, name: str, labels: Sequence[str] | None = None) -> None:
        table = np.asarray(table)
        n = len(table) if table.ndim else 0
        check_order(n, name)
        is_square = n > 0 and table.shape == (n, n) and table.dtype.kind in "iu"
        if not is_square or not 0 <= table.min() <= table.max() < n:
            raise GrokscopeError(
                f"The table of {name} must be n x n, with integers from 0 to n - 1."
            )
        super().__init__(table.astype(np.int64), labels)
        if not len(set(self.labels)) == len(self.labels) == n:
            raise GrokscopeError(f"{name} needs {n} different labels, one for each element.")
        if bad := [text for text in (name, *self.labels) if not text.isprintable()]:
            raise GrokscopeError(f"{bad[0]!r} holds a character that cannot be shown. Remove it.")
        check_group(self.table, self.labels, name)
        self.name = name

    @cached_property
    def irreps(self) -> tuple[Irrep, ...]:
        """All real irreps, by dimension, with the trivial one first."""
        return find_irreps(self)

    def irrep(self, name: str) -> Irrep:
        """The irrep with this name or alias."""
        for irrep in self.irreps:
            if name.replace(" ", "") in (irrep.name, *irrep.aliases):
                return irrep
        known = ", ".join(irrep.name for irrep in self.irreps)
        raise GrokscopeError(f"{self.name} has no irrep {name!r}. It has: {known}.")

    @property
    def character_table(self) -> Float[np.ndarray, "irreps classes"]:
        """The real irreps' characters on the conjugacy classes."""
        representatives = np.array([members[0] for members in self.conjugacy_classes])
        return np.stack([irrep.character[representatives] for irrep in self.irreps])

    def fourier(self, function: ArrayLike) -> dict[str, Float[np.ndarray, "... d d"]]:
        """Return the sum over g of f(g) ρ(g) for each irrep ρ. Axis 0 of `function` is g."""
        values = self._as_function(function)
        return {irrep.name: np.tensordot(values, irrep.matrices, (0, 0)) for irrep in self.irreps}

    def inverse_fourier(self, blocks: Mapping[str, ArrayLike]) -> Float[np.ndarray, "n ..."]:
        """f(g) = the sum over ρ of rank / (n dim) tr(ρ(g)ᵀ block). Absent blocks count as zero."""
        parts = []
        for name, block in blocks.items():
            irrep, values = self.irrep(name), np.asarray(block)
            if values.shape[-2:] != (irrep.dim, irrep.dim):
                raise GrokscopeError(
                    f"The block of {name} must be {irrep.dim} x {irrep.dim}, not {values.shape}."
                )
            traces = np.tensordot(irrep.matrices, values, ((1, 2), (-2, -1)))
            parts.append(irrep.rank / (self.order * irrep.dim) * traces)
        return np.asarray(sum(parts[1:], parts[0])) if parts else np.zeros(self.order)

    def project(self, function: ArrayLike, *irreps: str) -> Float[np.ndarray, "n ..."]:
        """The part of a function on the group that lies in these irreps' isotypic components."""
        chosen = list(dict.fromkeys(self.irrep(name) for name in irreps))
        return np.tensordot(projector(self, chosen), self._as_function(function), 1)

    @cached_property
    def subgroup_classes(self) -> tuple[tuple[Subgroup, ...], ...]:
        """The subgroups up to conjugacy, by order. Raises `GrokscopeError` if too many."""
        return find_subgroups(self, self.name)

    @property
    def subgroups(self) -> tuple[Subgroup, ...]:
        """Every subgroup, from the trivial one to the whole group."""
        return tuple(one for conjugates in self.subgroup_classes for one in conjugates)

    def _as_function(self, function: ArrayLike) -> np.ndarray:
        values = np.asarray(function)
        if values.shape[:1] != (self.order,):
            raise GrokscopeError(
                f"A function on {self.name} needs a first axis of {self.order}, not the shape "
                f"{values.shape}."
            )
        return values

    def __repr__(self) -> str:
        return f"<Group {self.name} of order {self.order}>"

    def _repr_html_(self) -> str:
        rows = [("irrep", "dim", "type", "rank", "faithful")] + [
            (r.name, str(r.dim), r.type, str(r.rank), "yes" if r.faithful else "no")
            for r in self.irreps[:_IRREPS_IN_NOTEBOOK]
        ]
        cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
        about = f"{escape(self.name)}: order {self.order:,}, with {len(self.irreps):,} real irreps"
        return f"<p><b>{about}</b></p><table><tr>{'</tr><tr>'.join(cells)}</tr></table>"
