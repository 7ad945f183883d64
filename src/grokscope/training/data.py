"""The two kinds of training data. Engines know a task only as one of these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from jaxtyping import Bool, Int


class Examples(NamedTuple):
    inputs: tuple[Int[np.ndarray, "examples"], ...]
    labels: Int[np.ndarray, "examples"]


@dataclass(frozen=True, eq=False)
class FixedExamples:
    """A table with one axis for each input, split into training and test examples."""

    table: Int[np.ndarray, "*sizes"]
    classes: int
    train_mask: Bool[np.ndarray, "*sizes"]

    @property
    def train(self) -> Examples:
        return self._examples(self.train_mask)

    @property
    def test(self) -> Examples | None:
        """None if the whole table is for training."""
        return None if self.train_mask.all() else self._examples(~self.train_mask)

    def _examples(self, mask: Bool[np.ndarray, "*sizes"]) -> Examples:
        return Examples(np.nonzero(mask), self.table[mask])


class Sequences(NamedTuple):
    tokens: Int[np.ndarray, "batch pos"]
    labels: Int[np.ndarray, "batch count"]
    """What the model should predict at the last `count` positions."""


@dataclass(frozen=True, eq=False)
class DrawnBatches:
    """Sequences that are drawn anew for each step. Their length may vary between steps."""

    draw: Callable[[int], Sequences]
    """Returns a step's batch. It must depend on the step alone, so that resuming is exact."""
    sample: Callable[[bool], list[Sequences]]
    """Returns fixed batches of one size to measure on: held-out ones if given True."""
    batch_size: int
    classes: int
    width: int
    """The most tokens in a sequence."""
    first_label: int
    """The earliest position that can have a label."""
    scores_whole: bool = True
    """Whether accuracy counts whole sequences, and not single labels."""


Data: TypeAlias = FixedExamples | DrawnBatches


def random_split(shape: tuple[int, ...], count: int, seed: int) -> Bool[np.ndarray, "*shape"]:
    """Choose `count` cells as Chughtai et al. do: the start of a seeded permutation of them all."""
    mask, generator = np.zeros(shape, bool), torch.Generator().manual_seed(seed)
    mask.flat[torch.randperm(mask.size, generator=generator, device="cpu")[:count].numpy()] = True
    return mask
