"""Calling the user's function for its examples."""

import reprlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.tasks.sequences.given.pairs import Pair, Pairs
from grokscope.tasks.sequences.given.stored import MAX_CELLS, StoredExamples
from grokscope.tasks.sequences.split import LONGER, longer_lengths

ExampleFunction: TypeAlias = Callable[[np.random.Generator, int], Any]

EXAMPLES, _ALL_TOKENS = 2**16, 2**21  # drawing ends at either
_MOST_DRAWS = 100_000  # for one longer example


class _Limited(np.random.Generator):
    """Gives up where a function would draw for ever, as for more different values than exist."""

    draws = 0

    def __getattribute__(self, name: str) -> Any:
        if name != "draws":
            self.draws += 1
            if self.draws > _MOST_DRAWS:
                raise TimeoutError(f"no example after {_MOST_DRAWS:,} random draws")
        return super().__getattribute__(name)


def from_function(function: ExampleFunction, lengths: range, pairs: Pairs) -> StoredExamples:
    """Draw the same examples every time, going through the lengths in turn."""
    rng, drawn, sizes, widest = np.random.default_rng(0), list[Pair](), list[int](), 0
    while len(drawn) < EXAMPLES:
        length, number = lengths[len(drawn) % len(lengths)], len(drawn) + 1
        try:
            pairs.add(pair := _draw(function, rng, length, pairs), f"example {number:,}")
        except GrokscopeError as error:
            where = f"Example {number:,} of {pairs.name}, at length {length},"
            raise GrokscopeError(f"{where} {error}") from error.__cause__
        drawn.append(pair)
        sizes.append(length)
        cells = number * (widest := max(widest, pairs.width(pair)))
        is_full = cells >= _ALL_TOKENS or (
            pairs.has_sets and 4 * cells * len(pairs.known) > MAX_CELLS
        )
        if is_full and number >= len(lengths):
            break
    longer, limit = _draw_longer(function, lengths[-1], widest, pairs)
    return StoredExamples(
        pairs.labels,
        pairs.encode(drawn, sizes),
        longer=pairs.encode(*zip(*longer, strict=True)) if longer else None,
        longer_limit=limit,
    )


def _draw_longer(
    function: ExampleFunction, longest: int, widest: int, pairs: Pairs
) -> tuple[list[tuple[Pair, int]], str | None]:
    """Draw up to the first length at which the function fails, and say why it did."""
    rng, found = _Limited(np.random.PCG64(1)), list[tuple[Pair, int]]()
    room = MAX_CELLS // (8 * widest * (len(pairs.known) if pairs.has_sets else 1))
    # Half of them are for deciding when to stop.
    for length, count in longer_lengths(longest, 2 * longest, min(2 * LONGER, room)).items():
        drawn = []
        try:
            for _ in range(count):
                rng.draws = 0
                drawn.append(pair := _draw(function, rng, length, pairs))
                if not pairs.known.keys() >= {*pairs.tokens_in(pair)}:
                    raise GrokscopeError("has a token that no training example has.")
        except GrokscopeError as error:
            cause = f"raised {error.__cause__!r}." if error.__cause__ else error
            return found, f"At length {length}, {pairs.name} {cause}"
        found += [(pair, length) for pair in drawn if pairs.width(pair) > widest]
    return found, None if found else f"A greater length gives {pairs.name} no more tokens."


def _draw(function: ExampleFunction, rng: np.random.Generator, length: int, pairs: Pairs) -> Pair:
    """Its errors continue a sentence that names the example."""
    try:
        example = function(rng, length)
    except Exception as error:  # whatever the user's code raises
        raise GrokscopeError(
            f"raised {error!r}. The function must take a NumPy Generator and a length."
        ) from error
    if not (isinstance(example, tuple | list) and len(example) == 2):
        raise GrokscopeError(f"is {reprlib.repr(example)}. Return a prompt and its answer.")
    return pairs.check(*example)
