"""A function of one to four finite inputs, as the table of its values."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.groups.cayley import MAX_ORDER, frozen

MAX_INPUTS = 4
MAX_CELLS = MAX_ORDER**2
MAX_LABELS = 2**16  # of one input, or of the values


@dataclass(frozen=True, eq=False, repr=False)
class PlainTable:
    """A function of one to four finite inputs. Inputs and values are indices into their labels.

    Attributes:
        name: A formula in its canonical spelling, or any other short name.
        values: The index of each value, with one axis per input, and -1 where there is none.
        input_labels: For each input, what its indices stand for.
        value_labels: What the values' indices stand for. Some may never occur.
        modulus: n, if inputs and values are known to be residues mod n. Each is its own index.
        train_mask: The cells to train on, if the table came with a split. The others are for tests.
    """

    name: str
    values: np.ndarray
    input_labels: tuple[tuple[str, ...], ...]
    value_labels: tuple[str, ...]
    _: KW_ONLY
    modulus: int | None = None
    train_mask: np.ndarray | None = None
    # What a formula said. The search for structure tries these first, and checks them.
    expression: str | None = None
    named_group: Group | None = None

    def __post_init__(self) -> None:
        _check(self)
        object.__setattr__(self, "values", frozen(self.values.astype(np.int32, order="C")))
        if self.train_mask is not None:
            object.__setattr__(self, "train_mask", frozen(self.train_mask & (self.values >= 0)))

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each input."""
        return tuple(self.values.shape)

    @property
    def n_values(self) -> int:
        """The number of possible values, and so of a network's logits."""
        return len(self.value_labels)

    @cached_property
    def n_undefined(self) -> int:
        """The number of combinations of inputs that have no value."""
        return int(np.count_nonzero(self.values < 0))

    @cached_property
    def chance(self) -> float:
        """The accuracy of always answering the commonest value."""
        counts = np.bincount(self.values[self.values >= 0])
        return float(counts.max() / counts.sum())

    @cached_property
    def digest(self) -> str:
        """A SHA-256 hash of the values, labels and split. The name does not enter it."""
        digest = hashlib.sha256(json.dumps([self.input_labels, self.value_labels]).encode())
        digest.update(self.values.astype("<i4", copy=False).data)
        if self.train_mask is not None:
            digest.update(self.train_mask.tobytes())
        return digest.hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PlainTable) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<Table {self.name}: {' x '.join(map(str, self.shape))}, {self.n_values} values>"


def check_shape(shape: Sequence[int], name: str) -> None:
    """Refuse a table past the limits. Call this before allocating it."""
    if not 1 <= len(shape) <= MAX_INPUTS:
        raise GrokscopeError(f"{name} has {len(shape)} inputs. A task has 1 to {MAX_INPUTS}.")
    if min(shape) < 1:
        raise GrokscopeError(f"{name} has an input of size {min(shape)}. Each needs at least 1.")
    if math.prod(shape) > MAX_CELLS or max(shape) > MAX_LABELS:
        raise GrokscopeError(
            f"{name} is too large. The limits are {MAX_CELLS:,} cells ({MAX_ORDER} x {MAX_ORDER}) "
            f"and a size of {MAX_LABELS:,} for one input. Make the inputs smaller."
        )


def _check(table: PlainTable) -> None:
    name, values = table.name, table.values
    check_shape(values.shape, name)
    if tuple(map(len, table.input_labels)) != values.shape:
        raise GrokscopeError(f"{name} needs one label for each index of its shape {values.shape}.")
    mask = table.train_mask
    if mask is not None and (mask.shape != values.shape or mask.dtype.kind != "b"):
        raise GrokscopeError(f"The split of {name} must be a mask of the shape {values.shape}.")
    if table.n_values > MAX_LABELS:
        raise GrokscopeError(f"{name} has more than {MAX_LABELS:,} values, which is the limit.")
    if values.dtype.kind not in "iu" or values.min() < -1 or values.max() >= table.n_values:
        raise GrokscopeError(
            f"The values of {name} must be integers from 0 to {table.n_values - 1}, or -1 for none."
        )
    if values.max() < 0:
        raise GrokscopeError(f"{name} is undefined on every input, so there is nothing to learn.")
    for labels in (*table.input_labels, table.value_labels):
        if len(set(labels)) < len(labels):
            raise GrokscopeError(f"{name} uses one label for two things. Make the labels differ.")
        if odd := [text for text in (name, *labels) if not text.isprintable()]:
            raise GrokscopeError(f"{odd[0]!r} holds a character that cannot be shown. Remove it.")
