"""Simple rules for where a head may attend, and how well each fits its patterns."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

EVENLY = "all positions about evenly"

_MOST, _LEAD = 0.5, 0.25  # shares of a head's attention
_TIED = 0.7  # of the best rule's lead
_NEARLY_EVEN = 0.15  # the share of the attention that would have to move
_FIXED_POSITIONS, _COMMON_TOKENS = 8, 8


class Text(NamedTuple):
    """Some inputs, as the rules see them."""

    tokens: Int[Tensor, "examples pos"]
    is_real: Bool[Tensor, "examples pos"]
    """False for padding."""
    is_asked: Bool[Tensor, "examples pos"]
    labels: Sequence[str] = ()
    names: Sequence[str] = ()
    """A table's positions. No other rules are then tried."""


class Fit(NamedTuple):
    attends_to: list[str]
    """The best rule, and any others that fit nearly as well. Empty if none fits."""
    attention: float | None = None
    """The share of the attention that goes where the best one says."""
    if_even: float | None = None
    """The share that even attention would put there."""
    coverage: float | None = None
    """The share of the queries for which it names a place."""


def fit_rules(
    text: Text,
    attend: Callable[[Text], Float[Tensor, "examples head query key"]],
    queries: Bool[Tensor, "examples head query"],
) -> list[Fit]:
    """Return the rules that describe each head, at its own queries. `attend` runs the model.

    Right answers can make two rules coincide, as copying by position and by content do. The same
    inputs with their answers shuffled then decide.
    """
    names, share, base, coverage, unevenness = _measure(text, attend(text), queries)
    gains = (share - base).where((share >= _MOST * coverage) & (share - base >= _LEAD), 0)
    is_tied = (gains > 0) & (gains >= _TIED * gains.amax(1, keepdim=True))
    if is_tied.sum(1).max() > 1 and not text.names:
        _, other_share, other_base, *_ = _measure(other := _shuffled(text), attend(other), queries)
        others = (other_share - other_base).where(is_tied, -1)
        is_tied &= others >= others.amax(1, keepdim=True) - _LEAD
    fits = []
    for head, own in enumerate(gains.where(is_tied, 0)):
        if order := [i for i in own.argsort(descending=True, stable=True).tolist() if own[i]]:
            some = float(coverage[head, order[0]])
            attention, if_even = (float(x[head, order[0]]) / some for x in (share, base))
            fits.append(Fit([names[i] for i in order], attention, if_even, some))
        else:
            fits.append(Fit([EVENLY] * bool(unevenness[head] <= _NEARLY_EVEN)))
    return fits


class _Measures(NamedTuple):
    """Means over each head's queries."""

    names: list[str]
    share: Float[Tensor, "head rule"]
    if_even: Float[Tensor, "head rule"]
    coverage: Float[Tensor, "head rule"]
    unevenness: Float[Tensor, "head"]


def _measure(text: Text, patterns: Tensor, queries: Tensor) -> _Measures:
    allowed = text.is_real[:, None].expand(-1, text.tokens.shape[1], -1)
    allowed = allowed if patterns.triu(1).any() else allowed.tril()
    even = (allowed / allowed.sum(2, keepdim=True)).to(patterns)[:, None]

    def mean(by_query: Tensor) -> Float[Tensor, "head"]:
        return (by_query * queries).sum((0, 2)) / queries.sum((0, 2))

    rows = {}
    for name, mask in _rules(text):
        targets = (mask & allowed).to(patterns)[:, None]
        figures = (patterns * targets).sum(3), (even * targets).sum(3), targets.amax(3)
        rows[name] = torch.stack([*map(mean, figures)])
    share, base, coverage = torch.stack([*rows.values()], 2)
    return _Measures([*rows], share, base, coverage, mean((patterns - even).abs().sum(3) / 2))


def _shuffled(text: Text) -> Text:
    """Shuffle each sequence's tokens after its first asked position."""
    steps = torch.arange(text.tokens.shape[1], device="cpu")
    first = text.is_asked.byte().argmax(1, keepdim=True)
    noise = torch.rand(text.tokens.shape, generator=torch.Generator().manual_seed(0), device="cpu")
    order = torch.where(text.is_real & (steps > first), first + 0.5 + noise / 2, steps).argsort(1)
    return text._replace(tokens=text.tokens.gather(1, order))


def _rules(text: Text) -> Iterator[tuple[str, Bool[Tensor, "#examples #query key"]]]:
    tokens, _, is_asked, labels, names = text
    key = torch.arange(tokens.shape[1], device="cpu")
    query = key[:, None]
    if names:
        yield from ((name, key == i) for i, name in enumerate(names))
        if len(inputs := [name for name in names if name.isalpha()]) > 1:
            yield " and ".join(inputs), key.new_tensor([x in inputs for x in names]).bool()
        return
    yield "its own position", key == query
    yield "the previous position", key == query - 1
    yield from ((f"the position {n} back", key == query - n) for n in (2, 3, 4))
    is_copy = (tokens[:, :, None] == tokens[:, None]) & (key < query)
    yield "earlier copies of the current token", is_copy
    yield "the token after an earlier copy of the current token", is_copy.roll(1, 2)
    yield (
        "the token before an earlier copy of the current token",
        is_copy.roll(-1, 2) & (key < query),
    )
    for token in (
        tokens[text.is_real]
        .bincount()
        .argsort(descending=True, stable=True)[:_COMMON_TOKENS]
        .tolist()
    ):
        yield f"the token {labels[token]}", (tokens == token)[:, None]
    yield from _by_value(tokens, labels, key <= query)
    yield from ((f"position {i}", key == i) for i in range(_FIXED_POSITIONS))
    first = is_asked.byte().argmax(1)[:, None, None]
    if first.all() and is_asked.sum(1).max() > 1:  # a prompt, and then an answer of some length
        start, written = int(labels[int(tokens[0, 0])] == "START"), query - first
        in_prompt = (key < first) & (written >= 0)
        yield "the prompt's positions, first to last", in_prompt & (key == start + written)
        yield "the prompt's positions, last to first", in_prompt & (key == first - 1 - written)
        yield "the end of the prompt", in_prompt & (key == first - 1)


def _by_value(
    tokens: Tensor, labels: Sequence[str], is_seen: Tensor
) -> Iterator[tuple[str, Bool[Tensor, "examples query key"]]]:
    """The rules for tokens that are numbers. Any other token counts as less than all of them."""
    numbers = [float(x) if x.removeprefix("-").isdecimal() else -torch.inf for x in labels]
    values = torch.tensor(numbers, device="cpu")[tokens]
    keys, current = values[:, None], values[:, :, None]

    def least(sizes: Tensor, among: Tensor) -> Tensor:
        sizes = sizes.where(among & is_seen & keys.isfinite(), torch.inf)
        return (sizes == sizes.amin(2, keepdim=True)) & sizes.isfinite()

    yield "the largest number so far", least(-keys, is_seen)
    yield "the smallest number so far", least(keys, is_seen)
    yield "the next larger number than the current one", least(keys, keys > current)
