"""Edits to a model, as plain values. Those at one place apply in the order in which they are given.

A place is the name of a submodule, such as `blocks.0.attn.hook_z`, or one of the constants below.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, TypeAlias

import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.causal.examples import Examples

NEURONS = "last neurons"
"""The last hidden layer of a `Network` whose logits are linear in it."""
BYPASS = "bypass"
"""All else in those logits: the output bias, and any skip connection."""
LOGITS = "logits"
INITIAL_STATE = "initial state"
"""The state from which a recurrent model starts."""

Key: TypeAlias = int | Literal["target", "example"]


class Table(Protocol):
    """A tensor, or whatever computes its rows on demand."""

    def __getitem__(self, rows: slice, /) -> Tensor: ...


class Rows(NamedTuple):
    """A value that differs between examples."""

    table: Table
    by: Key
    """What chooses an example's row: the input with this index, its target, or its own number."""

    def pick(self, batch: Examples) -> Tensor:
        if self.by == "example":
            return self.table[batch.start : batch.start + len(batch)]
        return self.table[:].index_select(
            0, batch.targets if self.by == "target" else batch.inputs[self.by]
        )


Value: TypeAlias = float | Tensor | Rows


@dataclass(frozen=True, eq=False)
class ActivationEdit(ABC):
    place: str
    at: tuple[int | slice | Tensor, ...] = field(default=(), kw_only=True)
    """Indexes the axes after the batch, to edit only some positions, heads or neurons."""

    def apply(self, activation: Tensor, batch: Examples) -> Tensor:
        if not self.at:
            return self._edited(activation, batch)
        result, index = activation.clone(), (slice(None), *self.at)
        result[index] = self._edited(activation[index], batch)
        return result

    @abstractmethod
    def _edited(self, part: Tensor, batch: Examples) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class Replace(ActivationEdit):
    value: Value

    def _edited(self, part: Tensor, batch: Examples) -> Tensor:
        return _like(part, self.value, batch).expand_as(part).clone()


@dataclass(frozen=True, eq=False)
class Add(ActivationEdit):
    value: Value

    def _edited(self, part: Tensor, batch: Examples) -> Tensor:
        return part + _like(part, self.value, batch)


@dataclass(frozen=True, eq=False)
class Scale(ActivationEdit):
    factor: float | Float[Tensor, "width"]

    def _edited(self, part: Tensor, batch: Examples) -> Tensor:
        return part * _like(part, self.factor, batch)


@dataclass(frozen=True, eq=False)
class Project(ActivationEdit):
    """Keep only a subspace of the last axis, or remove it. The basis is orthonormal."""

    basis: Float[Tensor, "width rank"]
    keeps: bool = True

    def _edited(self, part: Tensor, batch: Examples) -> Tensor:
        basis = self.basis.to(part)
        inside = part @ basis @ basis.T
        return inside if self.keeps else part - inside


@dataclass(frozen=True, eq=False)
class Weights:
    """Give a `Network` other embeddings, or another map from its last neurons to its logits."""

    embeddings: Sequence[Float[Tensor, "size width"]] | None = None
    W_U: Float[Tensor, "neurons classes"] | None = None


Edit: TypeAlias = ActivationEdit | Weights


def apply_at(place: str, edits: Sequence[Edit], activation: Tensor, batch: Examples) -> Tensor:
    for edit in edits:
        if isinstance(edit, ActivationEdit) and edit.place == place:
            activation = edit.apply(activation, batch)
    return activation


def _like(part: Tensor, value: Value, batch: Examples) -> Tensor:
    given = value.pick(batch) if isinstance(value, Rows) else value
    return torch.as_tensor(given, dtype=part.dtype, device=part.device)
