"""The two kinds of training data. Engines know a task only as one of these."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Int


class Examples(NamedTuple):
    inputs: tuple[Int[np.ndarray, "examples"], ...]
    labels: Int[np.ndarray, "examples"]


@dataclass(frozen=True, eq=False)
class FixedExamples:
    """A table with one axis for each input, split into training and test examples."""

    table: Int[np.ndarray, "*sizes"]
    """The right answers, with -1 where there is none."""
    classes: int
    train_mask: Bool[np.ndarray, "*sizes"]
    train_labels: Int[np.ndarray, "*sizes"] | None = None
    """The table as the model is taught it, if some of its labels are wrong."""
    subsets: Mapping[str, Bool[np.ndarray, "*sizes"]] = field(default_factory=dict)
    """Further sets of cells, whose accuracy the history records as `NAME_accuracy`."""
    batch_size: int | None = None
    seed: int = 0
    """Decides the order of the minibatches."""

    @cached_property
    def train(self) -> Examples:
        return self._examples(self.train_mask)

    def part(self, name: str) -> Examples | None:
        """Return `train`, `test` or one of the subsets. None if it is empty."""
        masks = {"train": self.train_mask, **self.subsets}
        mask = ~self.train_mask & (self.table >= 0) if name == "test" else masks[name]
        return self._examples(mask) if mask.any() else None

    @property
    def has_minibatches(self) -> bool:
        return self.batch_size is not None and self.batch_size < len(self.train.labels)

    def minibatches(self, steps: range) -> Int[np.ndarray, "steps batch"]:
        """Return each step's indices into `train`. Each epoch shuffles, and drops the remainder."""
        count = len(self.train.labels)
        size = self.batch_size or count
        places = (divmod(step, count // size) for step in steps)
        return np.stack(
            [_shuffled(self.seed, epoch, count)[i * size :][:size] for epoch, i in places]
        )

    def _examples(self, mask: Bool[np.ndarray, "*sizes"]) -> Examples:
        labels = self.table if self.train_labels is None else self.train_labels
        return Examples(np.nonzero(mask), labels[mask].astype(np.int64, copy=False))


@lru_cache(maxsize=16)
def _shuffled(seed: int, epoch: int, count: int) -> Int[np.ndarray, "count"]:
    return np.random.default_rng([seed, epoch]).permutation(count)


class Sequences(NamedTuple):
    tokens: Int[np.ndarray, "batch pos"]
    """Shorter sequences are padded at the end, with any token."""
    labels: Int[np.ndarray, "batch count"] | Bool[np.ndarray, "batch count vocabulary"]
    """What the model should predict at the last `count` positions: a token, or -100 where nothing
    is asked. Or else the set of tokens that may follow, which is empty where nothing is asked."""

    @property
    def asked(self) -> Bool[np.ndarray, "batch count"]:
        return np.asarray(self.labels.any(-1) if self.labels.ndim == 3 else self.labels >= 0)

    @property
    def lengths(self) -> Int[np.ndarray, "batch"]:
        """The tokens of each sequence up to its last label. Later ones cannot affect the loss."""
        width, count = self.tokens.shape[1], self.labels.shape[1]
        return np.asarray((self.asked * np.arange(width - count + 1, width + 1)).max(1))


@dataclass(frozen=True, eq=False)
class DrawnBatches:
    """Sequences that are drawn anew for each step. Their length may vary between steps."""

    draw: Callable[[int], Sequences]
    """Returns a step's batch. It must depend on the step alone, so that resuming is exact."""
    sample: Callable[[bool], list[Sequences]]
    """Returns fixed batches to measure on: held-out ones if given True."""
    batch_size: int
    classes: int
    """The size of the vocabulary, for tokens and labels alike."""
    width: int
    """The most tokens in a sequence."""
    first_label: int
    """The earliest position that can have a label."""
    scores_whole: bool = True
    """Whether accuracy counts whole sequences, and not single labels."""
    is_held_out: bool = False
    """Whether no sequence of the held-out sample is ever drawn for training."""
    shows_answers: bool = False
    """Whether later tokens give earlier labels away, so that a model has to be causal."""
    spare_positions: int = 0
    """Positions to give the model beyond `width`. Shifted positions train them too."""
    subsets: tuple[str, ...] = ()

    def random_starts(self, batch: Sequences, step: int) -> Int[np.ndarray, "batch"]:
        """Draw each sequence's first position, among all at which it fits into the model.

        The batch's first sequence stands for the run's seed, which decided it.
        """
        rng = np.random.default_rng([step, zlib.crc32(batch.tokens[0].astype("<i8").tobytes())])
        room = self.width + self.spare_positions - batch.lengths
        return np.asarray(rng.random(len(room)) * (room + 1), int)


def mean_scores(
    batches: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]], scores_whole: bool
) -> tuple[float, float]:
    """Return the loss and accuracy of batches, each weighted by its number of sequences.

    A batch is `Sequences.asked`, then each asked position's loss and whether it is right.
    """
    scores, sizes = [], []
    for asked, losses, right in batches:
        sizes.append(asked.any(1).sum())
        wrong = len(np.unique(asked.nonzero()[0][~right]))
        accuracy = (sizes[-1] - wrong) / sizes[-1] if scores_whole else right.mean()
        scores.append((losses.mean(dtype=np.float64), accuracy))
    loss, accuracy = np.average(scores, 0, sizes).tolist()
    return loss, accuracy


def padded_stack(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stack arrays, with zeros at the end of each axis of the smaller ones."""
    stack: np.ndarray = np.zeros(
        (len(arrays), *np.max([x.shape for x in arrays], 0)), arrays[0].dtype
    )
    for own, x in zip(stack, arrays, strict=True):
        own[*map(slice, x.shape)] = x
    return stack


Data: TypeAlias = FixedExamples | DrawnBatches


def has_cheap_steps(data: Data) -> bool:
    """Whether a step costs much less than measuring, so that a run is measured less often."""
    return isinstance(data, DrawnBatches) or data.has_minibatches
