"""`sequences`, which makes a task from a function, from arrays or from a file."""

import operator
import os
from typing import Any

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.tasks.sequences.given.arrays import from_arrays
from grokscope.tasks.sequences.given.function import ExampleFunction, from_function
from grokscope.tasks.sequences.given.pairs import Pairs
from grokscope.tasks.sequences.given.stored import MAX_TOKENS
from grokscope.tasks.sequences.given.task import GivenTask


def sequences(
    source: ExampleFunction | str | os.PathLike[str] | None = None,
    *,
    length: int | None = None,
    min_length: int | None = None,
    each_position: bool = False,
    tokens: Any = None,
    targets: Any = None,
    name: str | None = None,
) -> GivenTask:
    """Make a task on sequences from a function, a file or two arrays. See docs/sequences.md.

    Args:
        source: A file of examples, or a function that takes a `numpy.random.Generator` and a
            length, and returns a prompt and its answer as lists of hashable tokens. An answer
            made of sets says which tokens may follow at each position. The function is called
            now, and the task consists of up to 65,536 of its examples.
        length: The greatest length to train a function's task on.
        min_length: The least. Default: `length`.
        each_position: The answer has one token, or None, for each position of the prompt. By
            default the model writes the answer after the prompt.
        tokens: In place of `source`, the inputs as numbers, with a row for each example.
        targets: The token to give at each position, or -100 where nothing is asked. With a third
            axis, whether each token may come next.
        name: What to call the task. Default: the name of the function or file.
    """
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise GrokscopeError(f'name must be some text, such as "reverse", and not {name!r}.')
    has_source = callable(source) or isinstance(source, str | os.PathLike)
    if (tokens is None, targets is None, source is None) != (
        has_source,
        has_source,
        not has_source,
    ):
        raise GrokscopeError(
            "gs.sequences takes a function of a generator and a length, or a file, or both "
            "tokens= and targets=."
        )
    if callable(source):
        longest = _length("length", length, MAX_TOKENS)
        shortest = longest if min_length is None else _length("min_length", min_length, longest)
        name = name or getattr(source, "__name__", "sequences").replace("<lambda>", "sequences")
        pairs = Pairs(name, each_position=each_position)
        return GivenTask(name, from_function(source, range(shortest, longest + 1), pairs))
    if length is not None or min_length is not None:
        raise GrokscopeError("Only a function takes length and min_length. Leave them out.")
    if source is None:
        return GivenTask(name or "sequences", from_arrays(tokens, targets, name or "the examples"))
    return GivenTask.of_file(source, name, each_position=each_position)


def _length(name: str, value: Any, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not 1 <= value <= most:
        raise GrokscopeError(f"{name} cannot be {value!r}. Give a whole number from 1 to {most:,}.")
    return operator.index(value)
