"""The tokens that a model may expect: where its values start, and what surrounds the inputs."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Int
from torch import Tensor

from grokscope.errors import GrokscopeError
from grokscope.models.folded import INPUT_NAMES
from grokscope.spec import Options

SPARE = 3  # tokens beyond the values, such as "=", that need no explanation
_POWER_VOCABULARY = 239
_POWER_STARTS = {97: 22, 120: 119}  # of the residues, and of S5


class Shape(NamedTuple):
    sizes: tuple[int, ...]
    """The number of values that each input takes."""
    classes: int


class Room(NamedTuple):
    """What a model's sizes allow."""

    tokens: tuple[int | None, ...]
    """The size of each input's vocabulary, if it is known."""
    logits: int


class Tokens(NamedTuple):
    """How a task's inputs become a model's tokens, and which of its logits are the classes."""

    shape: Shape
    words: tuple[str | int, ...]
    """The inputs by their names, and the fixed tokens around them by their numbers."""
    offsets: tuple[int, ...]
    output_offset: int = 0
    is_trimmed: bool = False
    """Whether it leaves both tokens and logits unused, only in order to get this shape."""
    spare_logits: int = 0
    """How many of the model's logits stand for no class."""

    @classmethod
    def plain(cls, shape: Shape) -> "Tokens":
        count = len(shape.sizes)
        return cls(shape, tuple(INPUT_NAMES[:count]), (0,) * count)

    @property
    def outputs(self) -> slice:
        return slice(self.output_offset, self.output_offset + self.shape.classes)

    def with_all_logits(self) -> "Tokens":
        shape = self.shape._replace(classes=self.shape.classes + self.spare_logits)
        return self._replace(shape=shape, output_offset=0, spare_logits=0)

    def encode(self, inputs: Sequence[Tensor]) -> Int[Tensor, "batch pos"]:
        named = {
            name: x + start
            for name, x, start in zip(INPUT_NAMES, inputs, self.offsets, strict=False)
        }
        columns = [named[w] if isinstance(w, str) else 0 * inputs[0] + w for w in self.words]
        return torch.stack(columns, 1)

    def __str__(self) -> str:
        ranges = zip(INPUT_NAMES, self.offsets, self.shape.sizes, strict=False)
        spans = {name: f"from {start} to {start + size - 1}" for name, start, size in ranges}
        if len(set(spans.values())) == 1:
            spans = {" and ".join(spans): spans["a"]}
        values = ", ".join(f"{name} {span}" for name, span in spans.items())
        words = " ".join(map(str, self.words))
        logits = f"logits {self.output_offset} to {self.outputs.stop - 1}"
        return f"the tokens {words}, with {values}, and its answer {logits}"


def templates(hints: Options, count: int, n_ctx: int | None = None) -> list[list[str]]:
    """Return the user's template, or else the usual ones, first those that fill the context."""
    names = INPUT_NAMES[:count]
    if "template" not in hints:
        side_by_side, infix = " ".join(names), " op ".join(names)
        usual = f"{side_by_side} =", f"{infix} =", side_by_side, infix, f"start {infix} ="
        found = [template.split() for template in dict.fromkeys(usual)]
        fitting = [words for words in found if len(words) <= (n_ctx or len(words))]
        return sorted(fitting, key=lambda words: len(words) != n_ctx)
    words = _words(hints["template"])
    if any(words.count(name) != 1 for name in names) or len(_specials(words, count)) > 4:
        raise GrokscopeError(
            f"The template {hints['template']!r} must hold {' and '.join(names)} once each, and up "
            'to four other names, as in "a b =". Numbers are tokens, as in "a 114 b 113".'
        )
    if len(words) > (n_ctx or len(words)):
        raise GrokscopeError(f"The template has {len(words)} tokens, but the model takes {n_ctx}.")
    return [words]


def input_counts(hints: Options, shape: Shape | None) -> list[int]:
    """Return the numbers of inputs that the model may have, the likeliest first."""
    if shape:
        return [len(shape.sizes)]
    if "template" in hints:
        named = sum(name in _words(hints["template"]) for name in INPUT_NAMES)
        return [named or 2]
    return [2, 3, 4, 1]


def tokenisations(
    choices: Sequence[Sequence[str]],
    room: Room,
    hints: Options,
    shape: Shape | None,
    answered: range | None = None,
) -> list[Tokens]:
    """List the ways to use these templates, first those that leave the fewest tokens unused.

    `answered` is the span of the logits that the model was seen to choose.
    """
    found = [
        tokens
        for words in choices
        for one in ([shape] if shape else _shapes(words, room, hints, answered))
        for tokens in _numberings(words, one, room, hints, answered)
    ]
    known = room.tokens[0]

    def unused(tokens: Tokens) -> tuple[bool, int]:
        fixed = {word for word in tokens.words if isinstance(word, int)}
        used = tokens.shape.sizes[0] * len(set(tokens.offsets)) + len(fixed)
        return tokens.is_trimmed, max(known - used, 0) if known else 0

    return list(dict.fromkeys([*_powers(room, hints, shape), *sorted(found, key=unused)]))


def _words(template: str) -> list[str]:
    return re.findall(r"\w+|[^\w\s,]", template)


def _specials(words: Sequence[str], count: int) -> list[str]:
    names = list(INPUT_NAMES[:count])
    return list(dict.fromkeys(w for w in words if w not in names and not w.isdecimal()))


def _largest(words: Sequence[str], room: Room, hints: Options) -> list[int]:
    """Return the most values that each input has room for, and then the most classes."""
    taken = max(hints.get("input_offset", 0), len(_specials(words, len(room.tokens))))
    classes = room.logits - hints.get("output_offset", 0)
    return [*(size - taken if size else classes for size in room.tokens), classes]


def _shapes(
    words: Sequence[str], room: Room, hints: Options, answered: range | None
) -> Iterator[Shape]:
    *sizes, classes = largest = _largest(words, room, hints)
    orders = [min(largest) - spare for spare in range(SPARE + 1)]
    square = [Shape((n,) * len(sizes), n) for n in [*orders, len(answered or ())] if n > 0]
    whole = [Shape(tuple(sizes), classes)] if min(largest) > 0 else []
    is_nearly_square = max(largest) - min(largest) <= SPARE
    yield from [*square, *whole] if is_nearly_square else [*whole, *square]


def _numberings(
    words: Sequence[str], shape: Shape, room: Room, hints: Options, answered: range | None
) -> Iterator[Tokens]:
    count = len(shape.sizes)
    names = _specials(words, count)
    is_explained = bool({"template", "input_offset", "output_offset"} & hints.keys())
    *sizes, classes = _largest(words, room, hints)
    is_trimmed = shape.classes < classes and shape.sizes[0] < sizes[0] and not is_explained
    vocabulary = room.tokens[0]
    for offsets, output_offset in _offsets(shape, room, hints, answered):
        ends = [start + size for start, size in zip(offsets, shape.sizes, strict=True)]
        fits = all(end <= (limit or end) for end, limit in zip(ends, room.tokens, strict=True))
        if not fits or output_offset + shape.classes > room.logits:
            continue
        after = range(max(ends), vocabulary or max(ends) + len(names))
        free = [*range(offsets[0]), *after][: max(SPARE, len(names))]
        for numbers in itertools.permutations(free, len(names)):
            known = dict(zip(names, numbers, strict=True))
            tokens = tuple(known.get(w, int(w) if w.isdecimal() else w) for w in words)
            if all(isinstance(t, str) or t < (vocabulary or t + 1) for t in tokens):
                spare = room.logits - shape.classes
                yield Tokens(shape, tokens, offsets, output_offset, is_trimmed, spare)


def _offsets(
    shape: Shape, room: Room, hints: Options, answered: range | None
) -> Iterator[tuple[tuple[int, ...], int]]:
    """Yield the first token of each input, and the first logit."""
    count, vocabulary = len(shape.sizes), room.tokens[0] or 0
    start, first_logit = hints.get("input_offset", 0), hints.get("output_offset", 0)
    yield (start,) * count, first_logit
    if vocabulary >= start + sum(shape.sizes):  # each input has tokens of its own
        yield tuple(itertools.accumulate(shape.sizes[:-1], initial=start)), first_logit
    spare_logits, spare_tokens = room.logits - shape.classes, vocabulary - shape.sizes[0]
    others = [(spare_logits, spare_logits), (spare_tokens, 0)]
    if answered and len(answered) == shape.classes:
        others += [(answered.start, answered.start), (0, answered.start)]
    for other_start, other_logit in others:
        if min(other_start, other_logit) >= 0:
            given = hints.get("input_offset", other_start)
            yield (given,) * count, hints.get("output_offset", other_logit)


def _powers(room: Room, hints: Options, shape: Shape | None) -> Iterator[Tokens]:
    """Yield Power et al.'s `<eos> a op b =`, for each of their 20 operators."""
    is_theirs = room == Room((_POWER_VOCABULARY,) * 2, _POWER_VOCABULARY)
    if not is_theirs or "template" in hints:
        return
    for operator, (n, start) in itertools.product(range(2, 22), _POWER_STARTS.items()):
        if shape in (None, own := Shape((n, n), n)):
            words = 0, "a", operator, "b", 1
            yield Tokens(own, words, (start, start), start, spare_logits=room.logits - n)
