"""Drawing lists to train, validate and test on."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np
from jaxtyping import Int

from grokscope.tasks.sequences.hashing import hash_rows

Lists: TypeAlias = Int[np.ndarray, "lists length"]
Part: TypeAlias = Literal["train", "validation", "test"]
Case: TypeAlias = Literal["consecutive values", "a wide gap", "repeats"]

TOO_FEW = "There are too few lists to keep any out of training, so all may have been seen."

_MIN_LISTS = 100_000  # lists of one length, for some to be kept out of training
_PARTS: tuple[Part, ...] = ("validation", "test", "train")
_STEPS = 25  # the batches of this many steps are drawn together, which is much quicker
_BUCKETS = 16  # one for validation, one for testing, and the rest for training


@dataclass(frozen=True)
class ListSampler:
    """Draws lists of the values 0, 1, 2... A seeded hash assigns each to one part of the split."""

    length: int
    values: int
    repeats: bool = False
    min_length: int | None = None
    seed: int = 0
    is_split: bool = True
    """False for a model whose training lists are not known."""

    @property
    def lengths(self) -> range:
        return range(self.min_length or self.length, self.length + 1)

    @property
    def is_held_out(self) -> bool:
        """Whether any lists are. The shortest may be too few."""
        return bool(self.held_out_lengths)

    @property
    def held_out_lengths(self) -> list[int]:
        return [*filter(self.holds_out, self.lengths)]

    def __str__(self) -> str:
        lengths = " to ".join(map(str, sorted({self.lengths[0], self.length})))
        return f"lists of {lengths} from {self.values} values{', with repeats' * self.repeats}"

    def count(self, length: int) -> int:
        """Return how many lists of this length there are."""
        return int(self.values**length) if self.repeats else math.perm(self.values, length)

    def holds_out(self, length: int) -> Literal["contents", "lists"] | None:
        """Return what is kept out of training: single lists, or `contents` in every order."""
        contents = math.comb(self.values + (length - 1) * self.repeats, length)
        if not self.is_split or self.count(length) < _MIN_LISTS:
            return None
        return "contents" if contents >= _MIN_LISTS else "lists"

    def sample(self, part: Part, count: int) -> list[Lists]:
        """Return `count` lists, the same every time, shared equally between the lengths."""
        rng = np.random.default_rng([self.seed, _PARTS.index(part)])
        each = math.ceil(count / len(self.lengths))
        return [self.draw(rng, part, each, length, 0) for length in self.lengths]

    def batch(self, step: int, size: int, hard_share: float) -> Lists:
        """Return the training batch of a step. Successive steps cycle through the lengths."""
        block, place = divmod(step, _STEPS)
        return _batches(self, block, size, hard_share)[place]

    def hard_cases(self, count: int, seed: int = 0) -> dict[Case, Lists]:
        """Return full-length lists of each hard kind. They are few, so they are not held out."""
        rng, length = np.random.default_rng([self.seed, len(_PARTS) + 1, seed]), self.length
        spare, found = self.values - length, dict[Case, Lists]()
        if spare >= 0 and length > 1:
            runs = rng.permuted(np.tile(np.arange(length), (count, 1)), axis=1)
            found["consecutive values"] = runs + rng.integers(spare + 1, size=(count, 1))
        if spare >= 2 and length > 1:
            gap = math.ceil(0.75 * spare)
            narrow = _uniform(rng, count, length, self.values - gap, repeats=False)
            cuts = np.sort(narrow)[np.arange(count), rng.integers(1, length, size=count), None]
            found["a wide gap"] = narrow + gap * (narrow >= cuts)
        if length > 1:
            found["repeats"] = _with_a_repeat(rng, count, length, self.values)
        return found

    def draw(
        self, rng: np.random.Generator, part: Part, count: int, length: int, hard_share: float
    ) -> Lists:
        found = np.zeros((0, length), np.int64)
        while (missing := count - len(found)) > 0:
            tries = missing * 6 // 5 + 8 if part == "train" else min(missing * _BUCKETS, 2**14)
            lists = _uniform(rng, tries, length, self.values, self.repeats)
            is_hard = rng.random(tries) < hard_share
            lists[is_hard] = self._clustered(rng, int(is_hard.sum()), length)
            found = np.concatenate([found, lists[self._is_in_part(lists, part)]])
        return found[:count]

    def _clustered(self, rng: np.random.Generator, count: int, length: int) -> Lists:
        """Draw lists from a narrow range of values, and insert a gap into half of them."""
        least = max(1, length // 2) if self.repeats else length
        least = min(least, self.values)
        widths = np.rint(least * (self.values / least) ** rng.random((count, 1))).astype(np.int64)
        if self.repeats:
            lists = rng.integers(widths, size=(count, length))
        else:
            spaces = np.sort(rng.integers(widths - length + 1, size=(count, length)))
            lists = rng.permuted(spaces + np.arange(length), axis=1)
        gaps = rng.integers(self.values - widths + 1) * rng.integers(2, size=(count, 1))
        starts = rng.integers(self.values - widths - gaps + 1)
        return np.asarray(lists + starts + gaps * (lists >= rng.integers(widths)))

    def _is_in_part(self, lists: Lists, part: Part) -> np.ndarray:
        if not (rule := self.holds_out(lists.shape[1])):
            return np.ones(len(lists), bool)
        mixed = hash_rows(np.sort(lists) if rule == "contents" else lists, self.seed)
        return np.asarray(np.minimum(mixed % _BUCKETS, 2) == _PARTS.index(part))


@lru_cache(maxsize=2)
def _batches(sampler: ListSampler, block: int, size: int, hard_share: float) -> list[Lists]:
    rng = np.random.default_rng([sampler.seed, len(_PARTS), block])
    lengths = [sampler.lengths[(block * _STEPS + i) % len(sampler.lengths)] for i in range(_STEPS)]
    drawn = {
        n: iter(
            sampler.draw(rng, "train", size * lengths.count(n), n, hard_share).reshape(-1, size, n)
        )
        for n in sorted(set(lengths))
    }
    return [next(drawn[n]) for n in lengths]


def has_repeat(lists: Lists) -> np.ndarray:
    return np.asarray((np.diff(np.sort(lists)) == 0).any(1))


def _uniform(
    rng: np.random.Generator, count: int, length: int, values: int, repeats: bool
) -> Lists:
    if not repeats and length**2 > values:
        return rng.random((count, values)).argsort(1)[:, :length]
    lists = rng.integers(values, size=(count, length))
    again = np.flatnonzero(has_repeat(lists) & (not repeats))
    while len(again):  # most come out right at once
        lists[again] = rng.integers(values, size=(len(again), length))
        again = again[has_repeat(lists[again])]
    return lists


def _with_a_repeat(rng: np.random.Generator, count: int, length: int, values: int) -> Lists:
    """Draw random lists that hold a repeat. Where repeats are rare, insert one."""
    lists = rng.integers(values, size=(count, length))
    for _ in range(100):
        plain = ~has_repeat(lists)
        lists[plain] = rng.integers(values, size=(plain.sum(), length))
    plain = ~has_repeat(lists)
    lists[plain, 0] = lists[plain, 1]
    return rng.permuted(lists, axis=1)


def sample_size(sampler: ListSampler, most: int) -> int:
    """Return how many lists to test: fewer when they are long, to take about the same time."""
    return max(most // 10, min(most, 10 * most // sampler.length))
