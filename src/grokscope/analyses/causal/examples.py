"""The examples on which a model is run and scored."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Examples:
    inputs: tuple[Tensor, ...]
    """The model's arguments: one for each input of a table, or the tokens of a sequence."""
    targets: Int[Tensor, "examples *pos"] | Bool[Tensor, "examples pos classes"]
    """The right class or set of classes. Where no answer is asked, it is negative or empty."""
    is_train: Bool[Tensor, "examples"] | None = None
    classes: Int[Tensor, "classes"] | None = None
    """The logits that compete, if not all do. The targets then index these."""
    start: int = 0
    """In a batch, the number of its first example."""

    @classmethod
    def of_table(
        cls,
        values: Int[np.ndarray, "*sizes"],
        train_mask: Bool[np.ndarray, "*sizes"] | None = None,
        among: Bool[np.ndarray, "*sizes"] | None = None,
    ) -> Self:
        """Return the defined cells. They are sorted by value, which makes scoring them faster."""
        # A table can have tens of millions of cells, and NumPy sorts 16 bits in linear time.
        small = np.int16 if max(*values.shape, values.max()) < 2**15 else np.int32
        is_wanted = values >= 0 if among is None else among & (values >= 0)
        targets = values[is_wanted].astype(small)
        order = targets.argsort(kind="stable")

        def pick(array: np.ndarray) -> Tensor:
            return torch.from_numpy(np.broadcast_to(array, values.shape)[is_wanted][order])

        inputs = map(pick, np.indices(values.shape, small, sparse=True))
        is_train = None if train_mask is None else pick(train_mask)
        return cls(tuple(inputs), torch.from_numpy(targets[order]), is_train)

    def __len__(self) -> int:
        return len(self.targets)

    def batches(self, size: int) -> Iterator[Self]:
        for start in range(0, len(self), size):
            rows = slice(start, start + size)
            targets = self.targets[rows]
            yield replace(
                self,
                inputs=tuple(one[rows].long() for one in self.inputs),
                targets=targets if targets.dtype == torch.bool else targets.long(),
                is_train=None if self.is_train is None else self.is_train[rows],
                start=self.start + start,
            )


def random_pairs(table: Int[Tensor, "n n"], most: int) -> Examples:
    """Return distinct cells of a square table, the same ones every time."""
    n = len(table)
    cells = torch.from_numpy(np.random.default_rng(0).permutation(n * n)[:most])
    return Examples((cells // n, cells % n), table.flatten()[cells].long())
