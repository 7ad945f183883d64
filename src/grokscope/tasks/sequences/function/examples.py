"""A task's examples as numbers: how a run stores them, and how they become batches."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Int

from grokscope.tasks.sequences.hashing import hash_rows
from grokscope.training.data import DrawnBatches, Sequences

_HELD_OUT = 8  # one prompt in this many
_MEASURED, _MOST_BATCHES = 1024, 32  # for each point of a run's history
_TESTED = 4096  # for the verdict


class Block(NamedTuple):
    """Examples of one shape. A row is the prompt, the separator and the answer."""

    rows: Int[np.ndarray, "examples pos"]
    answer_length: int

    def batch(self, places: np.ndarray | slice) -> Sequences:
        rows = self.rows[places].astype(np.int64)
        return Sequences(rows[:, :-1], rows[:, -self.answer_length :])

    def split(self, seed: int) -> tuple["Block", "Block"]:
        """Return the training examples, and each test example once.

        A hash of the prompt decides, so that all copies of an example fall on the same side.
        """
        is_test = hash_rows(self.rows[:, : -self.answer_length], seed) % _HELD_OUT == 0
        if is_test.all():  # every shape is trained on
            is_test[:] = False
        test = self.rows[is_test]
        firsts = np.sort(np.unique(test, axis=0, return_index=True)[1])
        return self._replace(rows=self.rows[~is_test]), self._replace(rows=test[firsts])


@dataclass(frozen=True, eq=False)
class StoredExamples:
    vocabulary: tuple[str, ...]
    """The `repr` of each token. The separator comes last."""
    blocks: tuple[Block, ...]

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "vocabulary": np.frombuffer(json.dumps(self.vocabulary).encode(), np.uint8),
            "answer_lengths": np.array([block.answer_length for block in self.blocks], np.int16),
            **{f"rows.{i}": block.rows for i, block in enumerate(self.blocks)},
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        lengths = enumerate(arrays["answer_lengths"].tolist())
        blocks = tuple(Block(arrays[f"rows.{i}"], length) for i, length in lengths)
        return cls(tuple(json.loads(arrays["vocabulary"].tobytes())), blocks)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for array in self.to_arrays().values():
            digest.update(str(array.shape).encode() + array.astype("<i2").tobytes())
        return digest.hexdigest()

    def batches(self, size: int, seed: int) -> DrawnBatches:
        """Split the examples by this seed. Each batch has examples of one shape."""
        train, test = zip(*(block.split(seed) for block in self.blocks), strict=True)
        is_held_out = any(len(block.rows) for block in test)
        if not is_held_out:
            test = train
        shares, tested = _shares(self.blocks), np.ceil(_TESTED * _shares(test)).astype(int)

        def draw(step: int) -> Sequences:
            # The shape does not depend on the seed, so that seeds can be trained as one model.
            block: Block = train[np.random.default_rng(step).choice(len(train), p=shares)]
            rng = np.random.default_rng([seed, step, 1])
            return block.batch(rng.integers(len(block.rows), size=size))

        return DrawnBatches(
            draw=draw,
            sample=lambda held_out: _sample(test if held_out else train),
            test=lambda: [one.batch(slice(n)) for one, n in zip(test, tested, strict=True) if n],
            batch_size=size,
            classes=len(self.vocabulary),
            width=max(block.rows.shape[1] for block in self.blocks) - 1,
            first_label=min(block.rows.shape[1] - block.answer_length for block in self.blocks) - 1,
            is_held_out=is_held_out,
            shows_answers=any(block.answer_length > 1 for block in self.blocks),
        )


def _shares(blocks: tuple[Block, ...]) -> np.ndarray:
    counts = np.array([len(block.rows) for block in blocks])
    return np.asarray(counts / counts.sum())


def _sample(blocks: tuple[Block, ...]) -> list[Sequences]:
    """Return batches of one size, in which each shape has about its share of the examples."""
    count = min(_MOST_BATCHES, 2 * len(blocks) - 1)
    chosen = np.searchsorted(np.cumsum(_shares(blocks)), (np.arange(count) + 0.5) / count)
    places = np.arange(_MEASURED // count * count).reshape(count, -1)
    pairs = zip(chosen, places, strict=True)
    return [blocks[i].batch(rows % len(blocks[i].rows)) for i, rows in pairs]
