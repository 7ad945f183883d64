"""Prompts and answers in the user's own tokens: checking each one, and numbering the tokens."""

import math
import re
import reprlib
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.tasks.sequences.examples import NOT_ASKED, SequenceExamples
from grokscope.tasks.sequences.given.stored import MAX_TOKENS, MAX_VOCABULARY, check_cells

_Tokens: TypeAlias = tuple[Hashable, ...]
_SEPARATOR = "SEP"


class Pair(NamedTuple):
    prompt: _Tokens
    answer: _Tokens


class Pairs:
    """The examples of one task. A check's error continues a sentence that names the example.

    The model reads the prompt and a separator, and then writes the answer. With `each_position`,
    or if the answers are sets, it gives them while it reads the prompt.
    """

    def __init__(self, name: str, *, each_position: bool) -> None:
        self.name, self.each_position = name, each_position
        self.has_sets: bool | None = None
        self.known = dict[Hashable, None]()
        self._answers = dict[_Tokens, tuple[_Tokens, str]]()

    def check(self, prompt: Any, answer: Any) -> Pair:
        prompt, has_sets = _tokens(prompt, "prompt"), _has_sets(answer)
        if has_sets:
            answer = [frozenset(one or ()) for one in answer]
        answer = _tokens(answer, "answer")
        if self.has_sets is None:
            self.has_sets, self.each_position = has_sets, self.each_position or has_sets
        if has_sets != self.has_sets:
            raise GrokscopeError("mixes answers that are sets with others. Use one kind.")
        if has_sets and len(answer) == 1:
            answer = (frozenset(),) * (len(prompt) - 1) + answer
        if self.each_position and len(answer) != len(prompt):
            raise GrokscopeError(
                f"has {len(prompt)} tokens and {len(answer)} answers. Give one answer for each "
                "position, or None where nothing is asked."
            )
        if (count := self.width(pair := Pair(prompt, answer))) > MAX_TOKENS:
            raise GrokscopeError(f"has {count:,} tokens, and the limit is {MAX_TOKENS:,}.")
        if not self._written(answer):
            raise GrokscopeError("asks for nothing. Give it an answer.")
        return pair

    def add(self, pair: Pair, place: str) -> None:
        """Note its tokens, and refuse it if it contradicts an earlier example."""
        earlier, where = self._answers.setdefault(pair.prompt, (pair.answer, place))
        if earlier != pair.answer:
            raise GrokscopeError(
                f"has the answer {_show(pair.answer)} to the prompt {_show(pair.prompt)}, which "
                f"has the answer {_show(earlier)} in {where}. The prompt must determine the answer."
            )
        self.known.update(dict.fromkeys(self.tokens_in(pair)))
        if len(self.known) >= MAX_VOCABULARY:
            raise GrokscopeError(
                f"takes the vocabulary past its limit of {MAX_VOCABULARY:,} different tokens. "
                "Write each digit or letter as a token of its own."
            )

    def tokens_in(self, pair: Pair) -> _Tokens:
        return pair.prompt + self._written(pair.answer)

    def width(self, pair: Pair) -> int:
        return len(pair.prompt) + len(pair.answer) * (not self.each_position)

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        """Whole numbers come first, so that the tokens 0, 1, 2... keep their numbers."""
        whole = sorted(one for one in self.known if isinstance(one, int | np.integer))
        others = sorted(self.known.keys() - whole, key=_order)
        return {token: number for number, token in enumerate([*whole, *others])}

    @property
    def labels(self) -> tuple[str, ...]:
        last = [] if self.each_position else [_SEPARATOR]
        counts = Counter([*map(_label, self._numbers), *last])
        return *(_label(one, exact=counts[_label(one)] > 1) for one in self._numbers), *last

    def encode(self, pairs: Sequence[Pair], sizes: Sequence[int]) -> SequenceExamples:
        """Call this once all examples have been added."""
        numbers, shape = self._numbers, (len(pairs), max(map(self.width, pairs)))
        check_cells(shape[0] * shape[1] * (len(numbers) if self.has_sets else 1), self.name)
        tokens, targets = np.zeros(shape, np.int16), np.full(shape, NOT_ASKED, np.int16)
        sets = np.zeros((*shape, len(numbers) * bool(self.has_sets)), bool)
        for i, (prompt, answer) in enumerate(pairs):
            row = [numbers[token] for token in prompt]
            if self.has_sets:
                for t, allowed in enumerate(answer):
                    for token in allowed:  # type: ignore[attr-defined]
                        sets[i, t, numbers[token]] = True
            elif self.each_position:
                targets[i, : len(row)] = [NOT_ASKED if x is None else numbers[x] for x in answer]
            else:
                written = [numbers[token] for token in answer]
                targets[i, len(row) : len(row) + len(written)] = written
                row += [len(numbers), *written[:-1]]
            tokens[i, : len(row)] = row
        return SequenceExamples(tokens, sets if self.has_sets else targets, np.array(sizes))

    def _written(self, answer: tuple[Any, ...]) -> _Tokens:
        if self.has_sets:
            return tuple(frozenset().union(*answer))
        return tuple(x for x in answer if x is not None) if self.each_position else answer


def _has_sets(answer: Any) -> bool:
    if not isinstance(answer, list | tuple) or not (kinds := {*map(type, answer)}) & {
        set,
        frozenset,
    }:
        return False
    if kinds - {set, frozenset, type(None)}:
        raise GrokscopeError("mixes answers that are sets with others. Use one kind.")
    return True


def _tokens(given: Any, part: str) -> _Tokens:
    tokens = given.tolist() if hasattr(given, "tolist") else given
    if not (isinstance(tokens, list | tuple | range) and tokens):
        remedy = "Write one token as [token], and text as list(text)."
        problem = "is not a list of one or more tokens"
    else:
        with suppress(TypeError):
            hash(found := tuple(tokens))
            return found
        remedy, problem = "Use numbers, strings or tuples.", "has a token that is not hashable"
    raise GrokscopeError(f"has the {part} {reprlib.repr(given)}, which {problem}. {remedy}")


def _label(token: Any, *, exact: bool = False) -> str:
    plain = token.item() if isinstance(token, np.generic) else token
    if isinstance(plain, frozenset):
        return f"{{{', '.join(sorted(map(_label, plain)))}}}"
    is_text = isinstance(plain, str) and plain.strip() == plain != "" and not exact
    return plain if is_text else re.sub(r" at 0x[0-9a-fA-F]+", "", repr(plain))


def _order(token: Any) -> tuple[float, bool, str, str]:
    """Numbers go by size, and then text by the alphabet. A program's "largest" is the last."""
    size = math.inf
    with suppress(ValueError):
        size = float(_label(token))
    size = math.inf if math.isnan(size) else size
    return size, not isinstance(token, str), _label(token), _label(token, exact=True)


def _show(tokens: _Tokens) -> str:
    return f"[{', '.join(map(_label, tokens))}]"
