"""Choosing the cells of a table to train on."""

import numpy as np
import torch
from jaxtyping import Bool, Int

from grokscope.errors import GrokscopeError


def random_split(
    table: Int[np.ndarray, "*sizes"], fraction: float, seed: int
) -> Bool[np.ndarray, "*sizes"]:
    """Split as Chughtai et al. do: take the start of a seeded permutation of the defined cells."""
    cells = np.flatnonzero(table >= 0)
    if (count := int(fraction * len(cells))) == 0:
        raise GrokscopeError(
            f"A train fraction of {fraction:g} leaves none of the table's {len(cells):,} examples "
            "to train on. Raise train_fraction."
        )
    order = torch.randperm(len(cells), generator=torch.Generator().manual_seed(seed), device="cpu")
    mask = np.zeros(table.shape, bool)
    mask.flat[cells[order[:count].numpy()]] = True
    return mask


def with_noise(
    table: np.ndarray, train_mask: np.ndarray, classes: int, share: float, seed: int
) -> np.ndarray:
    """Draw that share of the training labels again, uniformly. A few come out right by chance."""
    rng, cells, noisy = np.random.default_rng([1, seed]), np.flatnonzero(train_mask), table.copy()
    chosen = rng.permutation(cells)[: round(share * len(cells))]
    noisy.flat[chosen] = rng.integers(classes, size=len(chosen))
    return noisy


def split_by_class(classes: np.ndarray, train_fraction: float, seed: int) -> np.ndarray:
    """Return a training mask made of whole classes, so that no test cell is leaked.

    Classes are taken in random order until they hold as near that share of the defined cells as
    they can, with at least one class on each side.
    """
    if not 0 < train_fraction < 1:
        raise GrokscopeError(f"The training share must be between 0 and 1, not {train_fraction}.")
    sizes = np.bincount(classes[classes >= 0])
    if len(sizes) < 2:
        raise GrokscopeError(
            "Every cell of this table is a copy of every other, so no split is free of leaks. "
            "Use a random split."
        )
    order = np.random.default_rng(seed).permutation(len(sizes))
    totals = np.cumsum(sizes[order])
    count = 1 + int(np.abs(totals[:-1] - train_fraction * totals[-1]).argmin())
    is_chosen = np.zeros(len(sizes) + 1, bool)  # the last entry is for undefined cells
    is_chosen[order[:count]] = True
    return np.asarray(is_chosen[classes])
