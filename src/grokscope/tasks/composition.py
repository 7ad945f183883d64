"""Group composition: given a and b, predict ab."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from jaxtyping import Bool, Int

from grokscope.errors import GrokscopeError
from grokscope.groups import Group


class Examples(NamedTuple):
    a: Int[np.ndarray, "pairs"]
    b: Int[np.ndarray, "pairs"]
    labels: Int[np.ndarray, "pairs"]


@dataclass(frozen=True, eq=False)
class Composition:
    """A multiplication table, split into training and test pairs."""

    group: Group
    train_mask: Bool[np.ndarray, "n n"]

    @classmethod
    def split(cls, group: Group, fraction: float, seed: int) -> Self:
        """The authors' split: the start of a seeded permutation of the indices a n + b."""
        n = group.order
        count = int(fraction * n**2)
        if count == 0:
            raise GrokscopeError(
                f"A train fraction of {fraction:g} leaves none of {group.name}'s {n**2:,} pairs to "
                "train on. Raise train_fraction."
            )
        shuffled = torch.randperm(n**2, generator=torch.Generator().manual_seed(seed), device="cpu")
        mask = np.zeros(n**2, bool)
        mask[shuffled[:count].numpy()] = True
        return cls(group, mask.reshape(n, n))

    @property
    def train(self) -> Examples:
        return self._examples(self.train_mask)

    @property
    def test(self) -> Examples | None:
        """None if the whole table is for training."""
        return None if self.train_mask.all() else self._examples(~self.train_mask)

    def _examples(self, mask: Bool[np.ndarray, "n n"]) -> Examples:
        a, b = np.nonzero(mask)
        return Examples(a, b, self.group.table[a, b])
