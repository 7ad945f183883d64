"""Examples of any sequence task, as two arrays."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, UInt64

from grokscope.tasks.sequences.hashing import hash_rows
from grokscope.training.data import Sequences

NOT_ASKED = -100


@dataclass(frozen=True, eq=False)
class SequenceExamples:
    """Sequences of tokens, padded at the end, with what the model should give at each position."""

    tokens: Int[np.ndarray, "examples pos"]
    targets: Int[np.ndarray, "examples pos"] | Bool[np.ndarray, "examples pos vocabulary"]
    """A token or `NOT_ASKED`. In a formal language, whether each token may come next."""
    sizes: Int[np.ndarray, "examples"] | None = None
    """Each example's length as the task counts it, such as that of the list to copy."""
    reads_ahead: bool = False
    """Whether later tokens decide an answer, as when a classifier answers at its first token."""

    @classmethod
    def blank(cls, count: int, width: int, like: np.ndarray) -> Self:
        """Return examples that ask nothing, whose targets are of the same kind as `like`."""
        nothing = False if like.ndim == 3 else NOT_ASKED
        targets = np.full((count, width, *like.shape[2:]), nothing)
        return cls(np.zeros((count, width), np.int64), targets)

    @classmethod
    def joined(cls, parts: Sequence["SequenceExamples"], width: int = 0) -> Self:
        """Join examples of any widths, and pad them to at least `width`."""
        ends = np.cumsum([len(one) for one in parts])
        whole = cls.blank(ends[-1], max(width, *(one.width for one in parts)), parts[0].targets)
        for end, one in zip(ends, parts, strict=True):
            cells = slice(end - len(one), end), slice(one.width)
            whole.tokens[cells], whole.targets[cells] = one.tokens, one.targets
        whole = replace(whole, reads_ahead=parts[0].reads_ahead)
        sizes = [one.sizes for one in parts if one.sizes is not None]
        return replace(whole, sizes=np.concatenate(sizes)) if len(sizes) == len(parts) else whole

    @classmethod
    def of_batch(cls, batch: Sequences, size: int | None = None) -> Self:
        whole = cls.blank(len(batch.tokens), batch.tokens.shape[1], batch.labels)
        whole.targets[:, -batch.labels.shape[1] :] = batch.labels
        sizes = None if size is None else np.full(len(whole), size)
        return cls(batch.tokens.astype(np.int64), whole.targets, sizes)

    @classmethod
    def of_batches(cls, batches: Sequence[Sequences]) -> Self:
        """Join batches of any widths."""
        return cls.joined([*map(cls.of_batch, batches)])

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        sizes = None if self.sizes is None else self.sizes[rows]
        return type(self)(self.tokens[rows], self.targets[rows], sizes, self.reads_ahead)

    @property
    def width(self) -> int:
        return int(self.tokens.shape[1])

    @property
    def has_sets(self) -> bool:
        """Whether an answer is the set of tokens that may follow, and not one token."""
        return self.targets.ndim == 3

    @cached_property
    def is_asked(self) -> Bool[np.ndarray, "examples pos"]:
        return np.asarray(self.targets.any(-1) if self.has_sets else self.targets >= 0)

    @cached_property
    def lengths(self) -> Int[np.ndarray, "examples"]:
        """The number of tokens that matter. For a causal model, those up to the last asked one."""
        if self.reads_ahead:
            return np.full(len(self), self.width)
        return np.asarray(self.is_asked.shape[1] - self.is_asked[:, ::-1].argmax(1))

    @property
    def is_padded(self) -> bool:
        """If all end alike, any later tokens may be input that a model without a mask reads."""
        return bool((self.lengths != self.lengths[:1]).any())

    @property
    def task_lengths(self) -> Int[np.ndarray, "examples"]:
        """The `sizes` if they are known, and otherwise the `lengths`."""
        return self.lengths if self.sizes is None else self.sizes

    @cached_property
    def are_read_back(self) -> bool:
        """Whether all the tokens after the first asked position are the answers before them."""
        is_within = (self.is_asked.cumsum(1) > 0) & (
            np.arange(1, self.width + 1) < self.lengths[:, None]
        )
        following = np.roll(self.tokens, -1, 1)
        return not self.has_sets and bool((self.targets == following)[is_within].all())

    @property
    def chance(self) -> float:
        """The share of the examples that have the commonest answer."""
        pairs = zip(self.targets, self.is_asked, strict=True)
        return max(Counter(row[asked].tobytes() for row, asked in pairs).values()) / len(self)

    def prefix_keys(self) -> UInt64[np.ndarray, "examples pos"]:
        """Return a hash of the tokens up to each position."""
        return np.cumsum((self.tokens.astype(np.uint64) + 1) * _factors(self.width), 1)

    @cached_property
    def keys(self) -> UInt64[np.ndarray, "examples"]:
        """A hash that is the same for copies of an example, however they are padded."""
        return np.asarray(self.prefix_keys()[np.arange(len(self)), self.lengths - 1])

    def contradiction(self) -> tuple[int, int] | None:
        """Return two examples with the same tokens that matter, and different last answers."""
        order, ends = (
            self.keys.argsort(kind="stable"),
            self.width - self.is_asked[:, ::-1].argmax(1),
        )
        last = self.targets[order, ends[order] - 1].reshape(len(order), -1)
        differ = (np.diff(self.keys[order]) == 0) & (last[1:] != last[:-1]).any(1)
        return (int(order[i := differ.argmax()]), int(order[i + 1])) if differ.any() else None

    def distinct(self) -> Self:
        """Keep the first copy of each example."""
        return self[np.sort(np.unique(self.keys, return_index=True)[1])]

    def shuffled(self, seed: int) -> Self:
        return self[np.random.default_rng(seed).permutation(len(self))]

    def without(self, others: "SequenceExamples") -> Self:
        return self[~np.isin(self.keys, others.keys)]

    def trimmed(self) -> Self:
        """Drop the positions after the last one that any example asks about."""
        width = self.lengths.max()
        return replace(self, tokens=self.tokens[:, :width], targets=self.targets[:, :width])

    def answers(self, logits: Float[np.ndarray, "examples pos vocabulary"]) -> np.ndarray:
        """Return what a model with these logits answers, in the form of `targets`."""
        return np.asarray(logits > 0 if self.has_sets else logits.argmax(-1))

    def agree(self, one: np.ndarray, other: np.ndarray) -> Bool[np.ndarray, "examples"]:
        """Whether two arrays in the form of `targets` are equal at every asked position."""
        is_equal = (one == other).all(-1) if self.has_sets else one == other
        return np.asarray((is_equal | ~self.is_asked).all(1))


@cache
def _factors(width: int) -> UInt64[np.ndarray, "pos"]:
    """Return an odd number for each position. Hashing twice leaves no pattern among them."""
    once = hash_rows(np.arange(width)[:, None], 0)
    return np.asarray(hash_rows(once[:, None], 0) | np.uint64(1))


class Samples(NamedTuple):
    """The examples that an analysis of a model works with."""

    fit: SequenceExamples
    """To search and to fit on."""
    fresh: SequenceExamples
    """To check on. None of them is in `fit`, unless the task has too few to divide."""
    longer: SequenceExamples | None = None
    """Longer than any that the model was trained on, if there are any that it can take."""
    labels: Sequence[str] = ()
    """What users call each token, by its number. Empty if only the numbers are known."""
    every: SequenceExamples | None = None
    """The task as a whole, with its repeats, whether trained on or not. Default: `fresh`."""
    is_unseen: bool = False
    """Whether the model is known to have been trained on `fit`, and never on `fresh`."""
    longer_limit: str | None = None
    """A sentence on why `longer` is missing, or stops short of twice the training length."""
