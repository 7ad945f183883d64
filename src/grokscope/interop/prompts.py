"""The tokens that a model may expect around a and b."""

import itertools
import re
from collections.abc import Iterator

from grokscope.errors import GrokscopeError
from grokscope.models.folded import Prompt
from grokscope.spec import Options

_USUAL = ("a b =", "a op b =", "a b", "a op b")


def templates(hints: Options, n_ctx: int | None = None) -> list[list[str]]:
    """Return the user's template, or else the usual ones, first those that fill the context."""
    if "template" not in hints:
        usual = [template.split() for template in _USUAL]
        fitting = [words for words in usual if len(words) <= (n_ctx or 4)]
        return sorted(fitting, key=lambda words: len(words) != n_ctx)
    words = re.findall(r"\w+|[^\w\s,]", hints["template"])
    if words.count("a") != 1 or words.count("b") != 1 or len(specials(words)) > 4:
        raise GrokscopeError(
            f"The template {hints['template']!r} must hold a and b once each, and up to four other "
            'names, as in "a b =". Numbers are tokens, as in "a 114 b 113".'
        )
    if len(words) > (n_ctx or len(words)):
        raise GrokscopeError(f"The template has {len(words)} tokens, but the model takes {n_ctx}.")
    return [words]


def specials(words: list[str]) -> list[str]:
    return list(dict.fromkeys(w for w in words if w not in ("a", "b") and not w.isdecimal()))


def prompts(words: list[str], order: int, hints: Options) -> Iterator[Prompt]:
    """Yield each numbering of the special tokens: after the elements, or before an offset."""
    names, start = specials(words), hints.get("input_offset", 0)
    first = 0 if start >= len(names) else start + order
    for numbers in itertools.permutations(range(first, first + len(names))):
        known = dict(zip(names, numbers, strict=True))
        tokens = tuple(known.get(word, int(word) if word.isdecimal() else word) for word in words)
        yield Prompt((order, order), order, tokens, start, hints.get("output_offset", 0))


def in_words(prompt: Prompt) -> str:
    last = prompt.input_offset + prompt.classes - 1
    return (
        f"Its input is taken to be the tokens {' '.join(map(str, prompt.tokens))}, with a and b "
        f"from {prompt.input_offset} to {last}, and its answer to be at the last position."
    )
