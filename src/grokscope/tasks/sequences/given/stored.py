"""The user's examples as numbers, in the form in which a run stores them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Int

from grokscope.errors import GrokscopeError
from grokscope.tasks.sequences.examples import SequenceExamples

MAX_TOKENS, MAX_VOCABULARY, MAX_CELLS = 1024, 4096, 2**25
"""In one example, in all examples, and in the padded targets."""


@dataclass(frozen=True, eq=False)
class StoredExamples:
    labels: tuple[str, ...]
    """What the user calls each token."""
    examples: SequenceExamples
    parts: Int[np.ndarray, "examples"] | None = None
    """The user's own split, if there is one: `TRAIN`, `VALIDATION` or `TEST`."""
    longer: SequenceExamples | None = None
    longer_limit: str | None = None
    """As in `Samples`."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        words = json.dumps([self.labels, self.longer_limit]).encode()
        arrays = {"parts": self.parts} | {
            f"{part}.{name}": getattr(getattr(self, part), name, None)
            for part in ("examples", "longer")
            for name in ("tokens", "targets", "sizes")
        }
        return {"words": np.frombuffer(words, np.uint8)} | {
            name: array if array.dtype == bool else array.astype("<i2")
            for name, array in arrays.items()
            if array is not None
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        def read(part: str) -> SequenceExamples:
            tokens, targets = arrays[f"{part}.tokens"], arrays[f"{part}.targets"]
            return SequenceExamples(tokens, targets, arrays.get(f"{part}.sizes"))

        labels, limit = json.loads(arrays["words"].tobytes())
        longer = read("longer") if "longer.tokens" in arrays else None
        return cls(tuple(labels), read("examples"), arrays.get("parts"), longer, limit)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for name, array in self.to_arrays().items():
            digest.update(f"{name} {array.shape}".encode() + array.tobytes())
        return digest.hexdigest()


def check_cells(count: int, name: str) -> None:
    if count > MAX_CELLS:
        raise GrokscopeError(
            f"Padded to one length, the targets of {name} have {count:,} entries, and the limit is "
            f"{MAX_CELLS:,}. Give fewer or shorter examples."
        )
