"""Loss and accuracy, from logits that come a block of pairs at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from grokscope.groups import Group
from grokscope.results import ByPairs, Score

_BLOCK = 2**19  # numbers in a block of activations or logits: few enough to stay in the cache
_SAMPLE = 2**21  # logits
_TIE = 100  # units of rounding


def row_blocks(order: int, per_pair: int) -> Iterator[slice]:
    size = max(1, _BLOCK // (order * per_pair))
    return (slice(start, start + size) for start in range(0, order, size))


def pair_blocks(mask: Bool[np.ndarray, "n n"]) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the left and right elements of the pairs in a mask, a block at a time."""
    size = _BLOCK // max(len(mask), 256)
    for rows in row_blocks(len(mask), 8):
        a, b = map(torch.from_numpy, np.nonzero(mask[rows]))
        for start in range(0, len(a), size):
            yield a[start : start + size] + rows.start, b[start : start + size]


def sample_pairs(order: int) -> tuple[Tensor, Tensor]:
    """Return all pairs up to order 128, and beyond that a fixed random sample."""
    count = max(_SAMPLE // order, 1024)
    pairs = (
        np.arange(order**2)
        if order**2 <= count
        else np.random.default_rng(0).choice(order**2, count)
    )
    a, b = map(torch.from_numpy, np.divmod(pairs, order))
    return a, b


def score_logits(logits: Float[Tensor, "k n"], labels: Int[Tensor, "k"]) -> Float[Tensor, "k 3"]:
    """Return each row's loss, whether it is right, and 1. A tie is wrong. Overwrites `logits`.

    The right class stays out of the sum, so a tiny loss keeps its precision.
    """
    info, index = torch.finfo(logits.dtype), labels[:, None]
    right = logits.gather(1, index)[:, 0]
    best = logits.scatter_(1, index, info.min / 2).amax(1)
    # Smaller terms do not count, and would be slow as denormals. `exp2` is twice as fast as `exp`.
    wrong = logits.sub_(best[:, None]).clamp_(min=-60).mul_(1 / math.log(2)).exp2_().sum(1)
    return score_margins(right, best, wrong)


def score_margins(right: Tensor, best_wrong: Tensor, wrong_sum: Tensor) -> Float[Tensor, "*k 3"]:
    """Finish `score_logits`, given the sum of exp(logit - best_wrong) over the wrong classes."""
    margin, tie = right.double() - best_wrong, _TIE * torch.finfo(right.dtype).eps
    loss = torch.logaddexp(wrong_sum.double().log() - margin, margin.new_zeros(()))
    return torch.stack([loss, margin > tie * right.abs(), torch.ones_like(loss)], -1)


class ProductBlock(NamedTuple):
    """Pairs (a, b) in rows of equal product. Short rows are padded with unwanted pairs."""

    products: Int[Tensor, "products"]
    a: Int[Tensor, "products pairs"]
    b: Int[Tensor, "products pairs"]
    is_wanted: Bool[Tensor, "products pairs"]


class PairsByProduct:
    """The pairs in a mask, or all pairs, sorted by their product."""

    def __init__(self, group: Group, mask: Bool[np.ndarray, "n n"] | None) -> None:
        self._group = group
        self.table, self.mask = (
            group.table,
            np.ones(group.table.shape, bool) if mask is None else mask,
        )

    def blocks(self, per_pair: int) -> Iterator[ProductBlock]:
        group, elements = self._group, np.arange(self._group.order)
        for rows in row_blocks(group.order, per_pair):
            b = group.table[group.inverses, elements[rows, None]]
            is_wanted = self.mask[elements, b]
            if longest := is_wanted.sum(1).max():
                a = np.argsort(~is_wanted, axis=1, kind="stable")[:, :longest]
                b, is_wanted = (np.take_along_axis(x, a, 1) for x in (b, is_wanted))
                yield ProductBlock(*map(torch.from_numpy, (elements[rows], a, b, is_wanted)))


class ScoreTotals:
    """Running totals for the test pairs and the training pairs, for each of `count` networks."""

    def __init__(self, train_mask: Bool[np.ndarray, "n n"] | None, count: int = 1) -> None:
        self._train = None if train_mask is None else torch.from_numpy(train_mask.copy())
        self._totals = torch.zeros(2, count, 3, dtype=torch.float64, device="cpu")

    def add(
        self, a: Tensor, b: Tensor, scored: Float[Tensor, "k pairs 3"], networks: list[int]
    ) -> None:
        is_train = 0 * a if self._train is None else self._train[a, b].long()
        sides = torch.stack([1 - is_train, is_train]).double()
        self._totals[:, networks] += (sides @ scored).transpose(0, 1)

    def add_by_product(
        self, pairs: PairsByProduct, scored: Float[Tensor, "k products 3"], networks: list[int]
    ) -> None:
        is_train = np.zeros_like(pairs.mask) if self._train is None else self._train.numpy()
        for side, mask in enumerate([pairs.mask & ~is_train, pairs.mask & is_train]):
            counts = np.bincount(pairs.table[mask], minlength=len(mask))
            self._totals[side, networks] += torch.from_numpy(counts).double() @ scored

    def scores(self) -> list[Score]:
        return [self._score(totals) for totals in self._totals.unbind(1)]

    def _score(self, totals: Float[Tensor, "2 3"]) -> Score:
        test, train = totals.tolist()
        sets = {"train": train, "test": test, "all": totals.sum(0).tolist()}
        if self._train is None:
            sets["test"] = train  # which is empty: no pair is known to be unseen
        loss, accuracy = (
            ByPairs.model_validate({k: t[i] / t[2] if t[2] else None for k, t in sets.items()})
            for i in (0, 1)
        )
        return Score(loss=loss, accuracy=accuracy)
