"""A built-in sequence task, whose examples are drawn afresh for each step."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, Self, cast

import numpy as np
from pydantic import Field

from grokscope.errors import GrokscopeError
from grokscope.spec import EngineName, Options, Size
from grokscope.tasks.base import Setup, plain_name
from grokscope.tasks.sequences.built_in.catalogue import BUILT_IN, RECURRENT, TRANSFORMER
from grokscope.tasks.sequences.built_in.functions import Shared
from grokscope.tasks.sequences.examples import SequenceExamples
from grokscope.tasks.sequences.settings import ListSettings
from grokscope.tasks.sequences.split import LONGER, Split, longer_lengths
from grokscope.tasks.sequences.task import SplitSpec, SplitTask

_POOL, _POOL_TOKENS = 20_000, 2**20  # from which the test examples are taken
_AT_ONCE = 4096  # training examples, as drawing many steps' together is much quicker
_POOL_SEED, _TRAIN_SEED, _LONGER_SEED = range(3)


class BuiltInSpec(SplitSpec):
    length: Annotated[Size, Field(le=128)]
    values: Size


class _Data(NamedTuple):
    """The settings that decide the examples."""

    task: str
    min_length: int
    length: int
    values: int
    split_seed: int

    @classmethod
    def of(cls, spec: BuiltInSpec) -> Self:
        return cls(*(getattr(spec, name) for name in cls._fields))

    def draw(self, counts: dict[int, int], *seed: int, width: int = 0) -> SequenceExamples:
        """Draw examples of these lengths, in random order."""
        rng, draw = np.random.default_rng([self.split_seed, *seed]), BUILT_IN[self.task].draw
        shared = Shared(self.values, self.split_seed)
        parts = [SequenceExamples.of_batch(draw(rng, k, n, shared), n) for n, k in counts.items()]
        examples = SequenceExamples.joined(parts, width)
        return examples[rng.permutation(len(examples))]

    def evenly(self, count: int) -> dict[int, int]:
        lengths = range(self.min_length, self.length + 1)
        return dict.fromkeys(lengths, math.ceil(count / len(lengths)))


class BuiltInTask(SplitTask):
    noun, spec_type, settings_type = "a built-in sequence task", BuiltInSpec, ListSettings

    def __init__(self, name: str) -> None:
        self.name, self._kind = name, BUILT_IN[name]
        self.default_model = self._kind.model

    @classmethod
    def parse(cls, given: Any) -> Self | None:
        return cls(name) if (name := plain_name(given)) in BUILT_IN else None

    @classmethod
    def restore(cls, spec: BuiltInSpec, read_arrays: Callable[[], dict[str, np.ndarray]]) -> Setup:
        return cls(spec.task).setup(spec)

    @property
    def rule(self) -> str:
        return self._kind.draw.__doc__ or ""

    def defaults(self, settings: Options, model: str) -> Options:
        kind, sizes = self._kind, dict(self._kind.sizes)
        sizes["length"] = length = settings.get(
            "length", max(sizes["length"], settings.get("min_length", 0))
        )
        sizes.setdefault("min_length", length)
        if kind.has_different_values:
            sizes["values"] = max(sizes["values"], 2 * length)
        recipes = {
            "transformer": {**TRANSFORMER, **kind.transformer},
            "gru": RECURRENT,
            "lstm": RECURRENT,
        }
        return {"task": self.name, "batch_size": 64, **sizes, **recipes.get(model, {})}

    def complete(self, settings: Options, engine: EngineName) -> BuiltInSpec:
        spec, kind = cast(BuiltInSpec, super().complete(settings, engine)), self._kind
        if not kind.shortest <= spec.min_length <= spec.length:
            raise GrokscopeError(
                f"For {self.name}, the lengths start at {kind.shortest}, and min_length cannot be "
                f"above length. Here they are {spec.min_length} and {spec.length}."
            )
        if not kind.has_longer and spec.min_length != spec.length:
            raise GrokscopeError(f"{self.name} has one length. Leave min_length out.")
        if not (least := min(2, kind.sizes["values"])) <= spec.values <= kind.most_values:
            raise GrokscopeError(
                f"For {self.name}, values must be {least} to {kind.most_values:,}."
            )
        if kind.has_different_values and spec.length > spec.values:
            raise GrokscopeError(
                f"{self.name} needs {spec.length} different values at that length, and there are "
                f"{spec.values}. Lower length, or raise values."
            )
        return spec

    def split(self, spec: BuiltInSpec) -> Split:
        return _split(_Data.of(spec))

    def labels(self, spec: BuiltInSpec) -> list[str]:
        return self._kind.labels(spec.values)

    def batch(self, spec: BuiltInSpec, step: int) -> SequenceExamples:
        size = spec.batch_size
        block, place = divmod(step, steps := math.ceil(_AT_ONCE / size))
        return _training(_Data.of(spec), block, steps * size)[place * size : (place + 1) * size]

    def longer(self, spec: BuiltInSpec, *, is_test: bool) -> SequenceExamples | None:
        if not (counts := longer_lengths(spec.length, self._longest(spec), 2 * LONGER)):
            return None
        return _Data.of(spec).draw(counts, _LONGER_SEED).distinct()[is_test::2] or None

    def longer_limit(self, spec: BuiltInSpec) -> str | None:
        is_short = self._kind.has_longer and self._longest(spec) < 2 * spec.length
        return f"With {spec.values} values, no example is longer than that." if is_short else None

    def _longest(self, spec: BuiltInSpec) -> int:
        longest = spec.length * (2 if self._kind.has_longer else 1)
        return min(longest, spec.values) if self._kind.has_different_values else longest

    def describe(self, spec: BuiltInSpec) -> str:
        return f"{self.name}, at {spec.lengths_in_words}"


@lru_cache(maxsize=4)
def _split(data: _Data) -> Split:
    count = min(_POOL, _POOL_TOKENS // data.length)
    return Split.at_random(data.draw(data.evenly(count), _POOL_SEED), data.split_seed)


@lru_cache(maxsize=16)  # seeds may be trained side by side
def _training(data: _Data, block: int, count: int) -> SequenceExamples:
    split, found = _split(data), list[SequenceExamples]()
    while (missing := count - sum(map(len, found))) > 0:
        drawn = data.draw(data.evenly(missing * 9 // 8), _TRAIN_SEED, block, len(found))
        found.append(split.for_training(drawn))
    return SequenceExamples.joined(found, split.every.width)
