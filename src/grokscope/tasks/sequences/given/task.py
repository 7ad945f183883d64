"""A sequence task that consists of the user's examples."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.spec import Options
from grokscope.tasks.base import Setup
from grokscope.tasks.sequences.examples import Samples, SequenceExamples
from grokscope.tasks.sequences.given.files import holds_sequences, read_file
from grokscope.tasks.sequences.given.stored import StoredExamples
from grokscope.tasks.sequences.settings import DecaySettings
from grokscope.tasks.sequences.split import FIT, LONGER, Split, some
from grokscope.tasks.sequences.task import SplitSpec, SplitTask
from grokscope.training.data import DrawnBatches

_SIZES = {"d_model": 64, "d_mlp": 128, "heads": 2, "d_head": 32, "batch_size": 64}
_TRANSFORMER = {**_SIZES, "lr": 3e-3, "beta2": 0.98, "weight_decay": 0.1, "half_life": 1500}


class GivenSpec(SplitSpec):
    task: Literal["sequences"] = "sequences"
    name: str

    @property
    def task_name(self) -> str:
        return self.name


class GivenTask(SplitTask):
    """A task on sequences, as `sequences` returns it. It holds examples, and never a function."""

    noun, source, spec_type = "a task of given examples", "set of examples", GivenSpec
    settings_type = DecaySettings

    def __init__(self, name: str, stored: StoredExamples) -> None:
        self.name, self.stored = name, stored

    @property
    def vocabulary(self) -> tuple[str, ...]:
        """Each token's label, by its number."""
        return self.stored.labels

    @classmethod
    def parse(cls, given: Any) -> Self | None:
        if holds_sequences(given):
            return cls.of_file(given)
        if isinstance(given, str) and given.strip().lower() == "sequences":
            raise GrokscopeError(
                "Name a file of examples or, in Python, use gs.sequences(function, length=...)."
            )
        return None

    @classmethod
    def of_file(
        cls, given: str | os.PathLike[str], name: str | None = None, *, each_position: bool = False
    ) -> Self:
        path = Path(os.path.expanduser(given))  # noqa: PTH111 (Path would raise)
        return cls(name or path.name, read_file(path, each_position=each_position))

    @cached_property
    def digest(self) -> str:
        return self.stored.digest()

    def defaults(self, settings: Options, model: str) -> Options:
        lengths = self.stored.examples.task_lengths
        own = {"name": self.name, "min_length": int(lengths.min()), "length": int(lengths.max())}
        if model != "transformer":
            return own
        # Where lengths vary, what a token means tends to depend on distances, not on positions.
        is_fixed = own["min_length"] == own["length"]
        return own | _TRANSFORMER | {"positions": "learned" if is_fixed else "rotary"}

    def split(self, spec: GivenSpec) -> Split:
        return _split(self.stored, spec.split_seed)

    def labels(self, spec: GivenSpec) -> tuple[str, ...]:
        return self.vocabulary

    def batch(self, spec: GivenSpec, step: int) -> SequenceExamples:
        rng, train = np.random.default_rng([spec.split_seed, step]), self.split(spec).train
        return train[rng.integers(len(train), size=spec.batch_size)]

    def longer(self, spec: GivenSpec, *, is_test: bool) -> SequenceExamples | None:
        longer = self.stored.longer and self.stored.longer.distinct()[not is_test :: 2]
        return some(longer, LONGER) if longer else None

    def longer_limit(self, spec: GivenSpec) -> str | None:
        return self.stored.longer_limit

    def given_samples(self) -> Samples:
        """It gets every example as it was given, and a split only if the user gave one."""
        every = SequenceExamples.joined([self.stored.examples])
        samples = self.samples(self.usual_spec())._replace(every=every)
        if (
            every.contradiction()
            and not (ahead := replace(every, reads_ahead=True)).contradiction()
        ):
            samples = samples._replace(every=(every := ahead), longer=None)
            if (parts := self.stored.parts) is not None:
                return Split.as_given(every, parts).samples(samples.labels)._replace(every=every)
        if self.stored.parts is not None:
            return samples
        fresh = every.distinct().shuffled(0)[::2][:FIT]
        fit = some(every.without(fresh) or every, FIT)
        return samples._replace(fit=fit, fresh=fresh, is_unseen=False)

    def describe(self, spec: GivenSpec) -> str:
        return (
            f"{self.name}, from {len(self.stored.examples):,} examples of {spec.lengths_in_words}"
        )

    def warnings(self, data: DrawnBatches) -> list[str]:
        if not (rows := self.stored.examples.contradiction()):
            return super().warnings(data)
        return [
            *super().warnings(data),
            f"Rows {rows[0]} and {rows[1]} have the same tokens up to their last answer, but "
            "different answers. The model reads no further, so it cannot get both right.",
        ]

    def arrays(self) -> dict[str, np.ndarray]:
        return self.stored.to_arrays()

    @classmethod
    def restore(cls, spec: GivenSpec, read_arrays: Callable[[], dict[str, np.ndarray]]) -> Setup:
        return cls(spec.name, StoredExamples.from_arrays(read_arrays())).setup(spec)

    def __repr__(self) -> str:
        return f"<sequence task {self.name}>"


@lru_cache(maxsize=2)
def _split(stored: StoredExamples, seed: int) -> Split:
    examples, size = stored.examples.trimmed(), len(stored.labels)
    if examples.has_sets:  # the model has a logit for each token, even one that never follows
        targets = np.pad(examples.targets, [(0, 0), (0, 0), (0, size - examples.targets.shape[2])])
        examples = SequenceExamples(examples.tokens, targets, examples.sizes)
    if stored.parts is None:
        return Split.at_random(examples, seed)
    return Split.as_given(examples, stored.parts)
