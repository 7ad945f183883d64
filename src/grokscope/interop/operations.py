"""Recognising a task in a model's answers."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import MAX_ORDER
from grokscope.groups.latin import MOST_WRONG, mend
from grokscope.interop.search import input_blocks, table_error
from grokscope.models.folded import INPUT_NAMES, random_inputs
from grokscope.models.network import Network
from grokscope.results import percent

MOST_LISTED = 2**22
"""The most inputs whose answers are listed, apart from those of a group."""

_NEARLY_LATIN = 0.6  # as `table_error` measures it
_SAMPLE = 256
_SURPRISE = 20  # nats. Some hundreds of readings are tried, against some dozens of tables


class Operation(NamedTuple):
    """A table that a model's answers nearly equal."""

    table: np.ndarray
    formula: str | None
    """None for a group's table, in any numbering of its rows, columns and entries."""
    agreement: float

    @property
    def remark(self) -> str:
        """What to say after the model's accuracy on the task that the user named."""
        name = self.formula or "another group's table, or this one's in another numbering"
        return (
            f"it does another task: on {percent(self.agreement)} of "
            f"{int((self.table >= 0).sum()):,} inputs its answers are those of {name}. To analyse "
            "it for that, name no task."
        )


def recognise(network: Network) -> Operation | None:
    """Return the modular formula, or else the group's table, that the network nearly computes."""
    n, total = network.classes, math.prod(network.sizes)
    if len(network.sizes) < 2 or set(network.sizes) != {n} or n < 2:
        return None
    could_be_group = len(network.sizes) == 2 and n <= MAX_ORDER
    could_be_group = could_be_group and (
        table_error(lambda _: [], or_latin=True)(network) <= _NEARLY_LATIN
    )
    if not could_be_group and (total > MOST_LISTED or not _could_be_formula(network)):
        return None
    found = answers(network)
    for formula, table in _formulas(found) if total <= MOST_LISTED else ():
        if (agreement := _agreement(table, found)) >= 1 - MOST_WRONG:
            return Operation(table, f"{formula} mod {n}", agreement)
    mended = mend(found) if could_be_group else None
    return None if mended is None else Operation(mended, None, _agreement(mended, found))


def is_beyond_luck(table: np.ndarray) -> bool:
    """Whether a table is so large and varied that no untrained network would give it."""
    values = table[table >= 0]
    return len(values) * -math.log(np.bincount(values).max() / len(values)) >= _SURPRISE


def answers(network: Network) -> np.ndarray:
    """Return the table of a network's answers."""
    blocks = [answers_to(network, inputs) for inputs in input_blocks(network.sizes)]
    return torch.cat(blocks).reshape(network.sizes).numpy()


def answers_to(network: Network, inputs: Sequence[Tensor]) -> Tensor:
    logits = network.run(*inputs).logits
    if not logits.isfinite().all():
        raise GrokscopeError("The model's logits hold NaN or infinity, so it has no analysis.")
    return logits.argmax(1)


def _could_be_formula(network: Network) -> bool:
    """Look at a sample, to spare a model that computes none from being run on every input."""
    if math.prod(network.sizes) <= _SAMPLE * 8:
        return True
    first, *others = inputs = random_inputs(network.sizes, _SAMPLE)
    found = answers_to(network, inputs)
    values = sum(inputs), first - sum(others), others[0] - first, math.prod(inputs)
    return any(((found - x) % network.classes).bincount().max() > _SAMPLE / 2 for x in values)


def _agreement(table: np.ndarray, found: np.ndarray) -> float:
    return float(np.mean(table[table >= 0] == found[table >= 0]))


def _formulas(found: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the usual formulas, each plus the constant that brings it closest to the answers."""
    n, names = len(found), list(INPUT_NAMES[: found.ndim])
    first, *others = axes = np.ix_(*map(range, found.shape))
    tables = {"+".join(names): sum(axes), "-".join(names): first - sum(others)}
    tables |= {"b-a": others[0] - first} if found.ndim == 2 else {}
    for formula, table in (tables | {"*".join(names): math.prod(axes)}).items():
        shift = int(np.bincount(((found - table) % n).ravel()).argmax())
        signed = shift - n * (2 * shift > n)
        yield formula + f"{signed:+}" * bool(shift), np.asarray(table + shift) % n
    if found.ndim == 2 and all(n % d for d in range(2, n)):
        inverses = np.array([0, *(pow(b, -1, n) for b in range(1, n))])
        yield "a/b", np.where(others[0] > 0, first * inverses % n, -1)
