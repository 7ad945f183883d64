"""Given a prompt and a separator, write the answer that the user's function gives."""

import operator
from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.spec import Options, Size
from grokscope.tasks.base import Setup
from grokscope.tasks.sequences.function.drawing import MAX_TOKENS, ExampleFunction, draw_examples
from grokscope.tasks.sequences.function.examples import StoredExamples
from grokscope.tasks.sequences.task import SequenceSpec, SequenceTask
from grokscope.training.data import DrawnBatches

_TRANSFORMER = {"d_model": 64, "d_mlp": 128, "d_head": 16, "lr": 3e-3, "beta2": 0.98}


class FunctionSpec(SequenceSpec):
    task: Literal["sequences"] = "sequences"
    name: str
    min_length: Size

    @property
    def task_name(self) -> str:
        return self.name


class FunctionTask(SequenceTask):
    """A task on sequences, as `sequences` returns it. It holds examples, and not the function."""

    noun, source, spec_type = "a task from gs.sequences", "function", FunctionSpec

    def __init__(self, name: str, lengths: range, stored: StoredExamples) -> None:
        self.name, self._lengths, self._stored = name, lengths, stored

    @property
    def vocabulary(self) -> tuple[str, ...]:
        """The `repr` of each token, by its number. The last one is the separator, `SEP`."""
        return self._stored.vocabulary

    @classmethod
    def parse(cls, given: Any) -> None:
        raise GrokscopeError(
            "A sequence task of your own needs Python: gs.sequences(function, length=...)."
        )

    @cached_property
    def digest(self) -> str:
        return self._stored.digest()

    def defaults(self, settings: Options, model: str) -> Options:
        own = {"name": self.name, "min_length": self._lengths[0], "length": self._lengths[-1]}
        return own | (_TRANSFORMER if model == "transformer" else {})

    def examples(self, spec: FunctionSpec) -> DrawnBatches:
        return self._stored.batches(spec.batch_size, spec.split_seed)

    def describe(self, spec: FunctionSpec) -> str:
        count = sum(len(block.rows) for block in self._stored.blocks)
        lengths = " to ".join(map(str, sorted({spec.min_length, spec.length})))
        return f"{self.name}, from {count:,} draws at length {lengths}"

    def warnings(self, data: DrawnBatches) -> list[str]:
        few = "There are too few different prompts to keep any out of training."
        return [] if data.is_held_out else [few]

    def arrays(self) -> dict[str, np.ndarray]:
        return self._stored.to_arrays()

    @classmethod
    def restore(cls, spec: FunctionSpec, read_arrays: Callable[[], dict[str, np.ndarray]]) -> Setup:
        lengths = range(spec.min_length, spec.length + 1)
        return cls(spec.name, lengths, StoredExamples.from_arrays(read_arrays())).setup(spec)

    def __repr__(self) -> str:
        return f"<sequence task {self.name}>"


def sequences(
    function: ExampleFunction,
    *,
    length: int,
    min_length: int | None = None,
    name: str | None = None,
) -> FunctionTask:
    """Make a task on sequences, for `train` and `sweep`. See docs/sequences.md.

    The function is called now, up to 65,536 times, and the task consists of those examples.

    Args:
        function: Takes a `numpy.random.Generator` and a length, and returns a prompt and its
            answer, as lists of hashable tokens. Together they may have 256 tokens, and all
            examples 1,024 different ones.
        length: The greatest length to pass to it.
        min_length: The least. Default: `length`.
        name: What to call the task in reports and in folders' names. Default: the function's name.
    """
    if not callable(function):
        raise GrokscopeError(
            f"gs.sequences takes a function of a generator and a length, not a "
            f"{type(function).__name__}. It cannot read arrays or files of examples."
        )
    longest = _length("length", length, MAX_TOKENS)
    shortest = longest if min_length is None else _length("min_length", min_length, longest)
    if name is None:
        name = getattr(function, "__name__", "sequences").replace("<lambda>", "sequences")
    if not (isinstance(name, str) and name.strip()):
        raise GrokscopeError(f'name must be some text, such as "reverse", and not {name!r}.')
    lengths = range(shortest, longest + 1)
    return FunctionTask(name, lengths, draw_examples(function, lengths, name))


def _length(name: str, value: Any, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not 1 <= value <= most:
        raise GrokscopeError(f"{name} cannot be {value!r}. Give a whole number from 1 to {most}.")
    return operator.index(value)
