"""Named places in a model, parts of them, and the edit that puts other values there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, TypeAlias

import torch
from jaxtyping import Float, Int
from torch import Tensor

from grokscope.analyses.causal.edits import ActivationEdit
from grokscope.analyses.causal.examples import Examples
from grokscope.errors import GrokscopeError

Indices: TypeAlias = int | Sequence[int] | None
Vectors: TypeAlias = Float[Tensor, "examples pos width"]


class Place(NamedTuple):
    """An activation that can be read and edited."""

    name: str
    axes: tuple[str, ...]
    """Those after the batch. `position` and `head` are optional. The last is `neuron` or `key`."""
    heads: int
    """1 if it has no such axis."""
    width: int
    """The size of the last axis. For `key` that depends on the input."""
    is_repeat: bool = False
    """Whether an earlier place holds the same values."""
    is_neurons: bool = False
    """Whether it is the output of a hidden layer's activation function."""

    def grid(self, activation: Tensor) -> Float[Tensor, "batch pos head width"]:
        """Return a view with all four axes."""
        if self.axes[:2] == ("head", "position"):
            return activation.transpose(1, 2)
        activation = activation if "position" in self.axes else activation[:, None]
        return activation if "head" in self.axes else activation[:, :, None]


@dataclass(frozen=True, eq=False)
class Site:
    """A part of a place. What is None is taken whole.

    At each chosen position, the chosen neurons of the chosen heads make one vector.
    """

    place: Place
    position: Indices | Int[Tensor, "examples"] = None
    """A tensor gives each example a position of its own."""
    head: Indices = None
    neurons: Indices = None
    basis: Float[Tensor, "width rank"] | None = None
    """Orthonormal columns that span a subspace of those vectors. Only that subspace is edited."""

    def __post_init__(self) -> None:
        name, axes = self.place.name, self.place.axes
        for axis, chosen in ("position", self.position), ("head", self.head):
            if chosen is not None and axis not in axes:
                raise GrokscopeError(f"{name} has no {axis}s. Its axes are {', '.join(axes)}.")
        if self.basis is not None and "key" in axes:
            raise GrokscopeError(f"{name} has no directions, as its size depends on the input.")
        if self.basis is not None and len(self.basis) != self.width:
            raise GrokscopeError(
                f"The directions have {len(self.basis)} entries, but those of {name} have "
                f"{self.width}."
            )

    @property
    def width(self) -> int:
        heads = _indices(self.head, self.place.heads, "head", self.place)
        return len(heads) * len(_indices(self.neurons, self.place.width, "neuron", self.place))

    @property
    def rank(self) -> int:
        """How many dimensions it has at each position."""
        return self.width if self.basis is None else self.basis.shape[1]

    def within(self, basis: Float[Tensor, "width rank"] | None) -> Self:
        return replace(self, basis=basis)

    def control(self, seed: int = 0) -> "Site":
        """Return a random subspace of the same size, at the same place and positions."""
        width = self.place.heads * self.place.width
        generator = torch.Generator().manual_seed(seed)
        noise = torch.randn(
            width, self.rank, generator=generator, dtype=torch.float64, device="cpu"
        )
        return Site(self.place, self.position, basis=torch.linalg.qr(noise).Q)

    def vectors(self, activation: Tensor, start: int = 0) -> Vectors:
        """Return a copy of its vectors, unprojected. `start` numbers the batch's first example."""
        grid = self.place.grid(activation)
        rows, columns = self._index(grid, start)
        return grid[rows].flatten(2)[..., columns].clone()

    def with_vectors(self, activation: Tensor, new: Tensor, start: int = 0) -> Tensor:
        """Return a copy of the activation that agrees with `new` in this site, and nowhere else."""
        result = activation.clone(memory_format=torch.contiguous_format)
        grid = self.place.grid(result)
        rows, columns = self._index(grid, start)
        part = grid[rows].flatten(2).clone()
        old, new = part[..., columns], new.to(part)
        if self.basis is not None:
            new = old + (new - old) @ (basis := self.basis.to(part)) @ basis.T
        if "key" in self.place.axes:  # a masked score stays masked
            new = torch.where(old.isneginf(), old, new)
        part[..., columns] = new
        grid[rows] = torch.unflatten(part, 2, grid.shape[2:])
        return result

    def _index(
        self, grid: Tensor, start: int
    ) -> tuple[tuple[slice | Tensor, slice | Tensor], slice | Tensor]:
        """Return the index of its positions, and that of its entries in a row of all heads."""
        count, length, heads, width = grid.shape
        rows: tuple[slice | Tensor, slice | Tensor] = slice(None), slice(None)
        if isinstance(self.position, Tensor):
            each = torch.arange(count, device="cpu")[:, None]
            rows = each, self.position[start : start + count, None]
        elif self.position is not None:
            rows = slice(None), _indices(self.position, length, "position", self.place)
        if self.head is None and self.neurons is None:
            return rows, slice(None)
        firsts = width * _indices(self.head, heads, "head", self.place)[:, None]
        return rows, (firsts + _indices(self.neurons, width, "neuron", self.place)).flatten()


@dataclass(frozen=True, eq=False)
class Patch(ActivationEdit):
    """Give a site other vectors: one set for each example, or one for all."""

    place: str = field(init=False)
    site: Site
    value: Float[Tensor, "#examples #pos #width"] | float

    def __post_init__(self) -> None:
        object.__setattr__(self, "place", self.site.place.name)

    def _edited(self, part: Tensor, batch: Examples) -> Tensor:
        return self.site.with_vectors(part, rows_of(self.value, batch), batch.start)


def rows_of(value: Tensor | float, batch: Examples) -> Tensor:
    """Return a batch's part of a value that has either a row for each example, or one for all."""
    if not isinstance(value, Tensor):
        return torch.tensor(value, device="cpu")
    is_shared = value.ndim < 3 or len(value) == 1
    return value if is_shared else value[batch.start : batch.start + len(batch)]


def span(directions: Float[Tensor, "count width"], share: float = 1e-12) -> Tensor:
    """Return an orthonormal basis, without the directions that hold less than this share."""
    _, sizes, rows = torch.linalg.svd(directions.double(), full_matrices=False)
    basis: Tensor = rows[sizes > math.sqrt(share) * sizes.norm()].T
    return basis


def _indices(chosen: Indices, size: int, noun: str, place: Place) -> Int[Tensor, "chosen"]:
    if chosen is None:
        return torch.arange(size, device="cpu")
    numbers = torch.as_tensor(chosen, dtype=torch.long, device="cpu").flatten()
    if unknown := [i for i in numbers.tolist() if not -size <= i < size]:
        raise GrokscopeError(f"{place.name} has no {noun} {unknown[0]}: they are 0 to {size - 1}.")
    return numbers % size
