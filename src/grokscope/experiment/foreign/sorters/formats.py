"""The ways in which a sorter may take its lists. Only its answers can tell which is right."""

import itertools
from collections.abc import Iterator

from grokscope.analyses.sorting.formats import Format
from grokscope.models.transformer import Transformer
from grokscope.spec import Options

_MOST_SPECIAL = 4  # START, MID, and perhaps tokens for the end and for padding


def formats(model: Transformer, hints: Options) -> list[Format]:
    """Return the possible formats, likeliest first. An even context suggests a START token."""
    found = [
        form
        for form in _all_formats(len(model.W_E), model.W_U.shape[1])
        if hints.get("values", form.values) == form.values > 1
        and hints.get("start", form.start is not None) == (form.start is not None)
        and hints.get("mid", form.mid) == form.mid
    ]
    has_start = (model.n_ctx or 0) % 2 == 0
    return sorted(found, key=lambda x: (x.mid is None, (x.start is not None) != has_start))


def lengths(model: Transformer, form: Format, hints: Options) -> list[int]:
    """Return the possible list lengths: first the one that fills the context, then others."""
    room = (model.n_ctx or 2**20) - (form.start is not None) + (form.mid is None)
    if "length" in hints:
        return [hints["length"]] * (2 * hints["length"] <= room)
    # With a separator, the context usually has room for the answer's last value too.
    likeliest = (room - (form.mid is not None)) // 2 if model.n_ctx else min(5, form.values)
    others = range(min(room // 2, max(likeliest + 1, 16), 64), 1, -1)
    return [n for n in dict.fromkeys([likeliest, *others]) if n > 0]


def _all_formats(tokens: int, logits: int) -> Iterator[Format]:
    if logits == tokens:  # as in minGPT's demonstration
        yield Format(tokens, 0, None, None)
    for special in range(1, _MOST_SPECIAL + 1):
        values = tokens - special
        for first, spare in (0, range(values, tokens)), (special, range(special)):
            if logits == tokens or (first == 0 and values <= logits < tokens):
                pairs = [*itertools.permutations(spare, 2), *((None, mid) for mid in spare)]
                yield from (Format(values, first, start, mid) for start, mid in pairs)
