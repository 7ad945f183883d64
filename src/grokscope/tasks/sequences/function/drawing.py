"""Calling the user's function for its examples, and checking each one."""

import re
import reprlib
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.tasks.sequences.function.examples import Block, StoredExamples

ExampleFunction: TypeAlias = Callable[[np.random.Generator, int], Any]
_Tokens: TypeAlias = tuple[Hashable, ...]

MAX_TOKENS, MAX_VOCABULARY = 256, 1024
"""In one prompt and its answer together, and in all examples."""
EXAMPLES, _ALL_TOKENS = 2**16, 2**22  # drawing ends at either, so that they take at most 8 MB
_SEPARATOR = "SEP"


def draw_examples(function: ExampleFunction, lengths: range, name: str) -> StoredExamples:
    """Draw the same examples every time, going through the lengths in turn."""
    rng, total = np.random.default_rng(0), 0
    seen, answers = dict[Hashable, None](), dict[_Tokens, _Tokens]()
    by_shape = defaultdict[tuple[int, int], list[_Tokens]](list)
    for number in range(EXAMPLES):
        length = lengths[number % len(lengths)]
        try:
            prompt, answer = _draw(function, rng, length)
            if (earlier := answers.setdefault(prompt, answer)) != answer:
                raise GrokscopeError(
                    f"has the answer {_show(answer)} to the prompt {_show(prompt)}, which had the "
                    f"answer {_show(earlier)} before. The prompt must determine the answer."
                )
            seen.update(dict.fromkeys(prompt + answer))
            if len(seen) > MAX_VOCABULARY:
                raise GrokscopeError(
                    f"takes the vocabulary past its limit of {MAX_VOCABULARY:,} different tokens. "
                    "Write large numbers as lists of digits."
                )
        except GrokscopeError as error:
            where = f"Example {number + 1:,} of {name}, at length {length},"
            raise GrokscopeError(f"{where} {error}") from error.__cause__
        by_shape[len(prompt), len(answer)].append(prompt + answer)
        if (total := total + len(prompt) + len(answer) + 1) >= _ALL_TOKENS:
            break
    numbers, blocks = {token: i for i, token in enumerate(_in_order(seen))}, []
    for (prompt_length, answer_length), examples in sorted(by_shape.items()):
        rows = np.array([[numbers[token] for token in one] for one in examples], np.int16)
        blocks.append(Block(np.insert(rows, prompt_length, len(numbers), 1), answer_length))
    return StoredExamples((*map(_label, numbers), _SEPARATOR), tuple(blocks))


def _draw(
    function: ExampleFunction, rng: np.random.Generator, length: int
) -> tuple[_Tokens, _Tokens]:
    """Its errors continue a sentence that names the example."""
    try:
        example = function(rng, length)
    except Exception as error:  # whatever the user's code raises
        raise GrokscopeError(
            f"raised {error!r}. The function must take a NumPy Generator and a length."
        ) from error
    if not (isinstance(example, tuple | list) and len(example) == 2):
        raise GrokscopeError(f"is {reprlib.repr(example)}. Return a prompt and its answer.")
    prompt, answer = _tokens(example[0], "prompt"), _tokens(example[1], "answer")
    if (count := len(prompt) + len(answer)) > MAX_TOKENS:
        raise GrokscopeError(
            f"has {count:,} tokens in its prompt and answer, and the limit is {MAX_TOKENS}. "
            "Lower length."
        )
    return prompt, answer


def _tokens(given: Any, part: str) -> _Tokens:
    tokens = given.tolist() if isinstance(given, np.ndarray) else given
    if not (isinstance(tokens, list | tuple) and tokens):
        remedy = "Write one token as [token], and text as list(text)."
        problem = "is not a list of one or more tokens"
    else:
        with suppress(TypeError):
            hash(found := tuple(tokens))
            return found
        remedy = "Use numbers, strings or tuples. A set of right answers is not supported."
        problem = "has a token that is not hashable"
    raise GrokscopeError(f"has the {part} {reprlib.repr(given)}, which {problem}. {remedy}")


def _in_order(tokens: Collection[Any]) -> list[Hashable]:
    """Numbers come first, so that the tokens 0, 1, 2... keep their numbers."""
    numbers = {one for one in tokens if isinstance(one, int | np.integer)}
    return [*sorted(numbers), *sorted((one for one in tokens if one not in numbers), key=_label)]


def _label(token: Any) -> str:
    plain = token.item() if isinstance(token, np.generic) else token
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(plain))


def _show(tokens: _Tokens) -> str:
    return f"[{', '.join(map(_label, tokens))}]"
