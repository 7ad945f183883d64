"""A sequence task that consists of the user's examples."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.spec import Options, Size
from grokscope.tasks.base import Setup
from grokscope.tasks.sequences.examples import Samples, SequenceExamples
from grokscope.tasks.sequences.given.stored import StoredExamples
from grokscope.tasks.sequences.split import FIT, LONGER, Split, some
from grokscope.tasks.sequences.task import SequenceSpec, SequenceTask
from grokscope.training.data import DrawnBatches

_TRANSFORMER = {"d_model": 64, "d_mlp": 128, "d_head": 16, "lr": 3e-3, "beta2": 0.98}


class GivenSpec(SequenceSpec):
    task: Literal["sequences"] = "sequences"
    name: str
    min_length: Size

    @property
    def task_name(self) -> str:
        return self.name


class GivenTask(SequenceTask):
    """A task on sequences, as `sequences` returns it. It holds examples, and never a function."""

    noun, source, spec_type = "a task of given examples", "set of examples", GivenSpec

    def __init__(self, name: str, stored: StoredExamples) -> None:
        self.name, self.stored = name, stored

    @property
    def vocabulary(self) -> tuple[str, ...]:
        """Each token's label, by its number."""
        return self.stored.labels

    @classmethod
    def parse(cls, given: Any) -> Any:
        from grokscope.tasks.sequences.given import define, files  # which import this module

        if files.holds_sequences(given):
            return define.sequences(given)
        if isinstance(given, str) and given.strip().lower() == "sequences":
            raise GrokscopeError(
                "Name a file of examples or, in Python, use gs.sequences(function, length=...)."
            )
        return None

    @cached_property
    def digest(self) -> str:
        return self.stored.digest()

    def defaults(self, settings: Options, model: str) -> Options:
        lengths = self.stored.examples.task_lengths
        own = {"name": self.name, "min_length": int(lengths.min()), "length": int(lengths.max())}
        return own | (_TRANSFORMER if model == "transformer" else {})

    def split(self, seed: int) -> Split:
        return _split(self.stored, seed)

    def examples(self, spec: GivenSpec) -> DrawnBatches:
        split, longer = self.split(spec.split_seed), self.stored.longer

        def draw(step: int) -> SequenceExamples:
            rng = np.random.default_rng([spec.split_seed, step])
            return split.train[rng.integers(len(split.train), size=spec.batch_size)]

        longest = longer.width if longer else 0
        return split.batches(draw, spec.batch_size, len(self.vocabulary), longest)

    def samples(self, spec: GivenSpec) -> Samples:
        samples = self.split(spec.split_seed).samples(self.vocabulary)
        return samples._replace(longer=self._longer(0), longer_limit=self.stored.longer_limit)

    def given_samples(self) -> Samples:
        """Return the examples for someone else's model, whose training data are not known."""
        every = SequenceExamples.joined([self.stored.examples])
        if self.stored.parts is not None:
            samples = self.split(0).samples(self.vocabulary)
        else:
            fresh = (distinct := every.distinct().shuffled(0))[: -(-len(distinct) // 2)][:FIT]
            samples = Samples(
                some(every.without(fresh) or every, FIT), fresh, None, self.vocabulary
            )
        limit = self.stored.longer_limit
        return samples._replace(every=every, longer=self._longer(0), longer_limit=limit)

    def _longer(self, half: int) -> SequenceExamples | None:
        longer = self.stored.longer and self.stored.longer.distinct()[half::2]
        return some(longer, LONGER) if longer else None

    def describe(self, spec: GivenSpec) -> str:
        lengths = " to ".join(map(str, sorted({spec.min_length, spec.length})))
        return f"{self.name}, from {len(self.stored.examples):,} examples of length {lengths}"

    def warnings(self, data: DrawnBatches) -> list[str]:
        few = "There are too few different examples to keep any out of training."
        return [] if data.is_held_out else [few]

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
