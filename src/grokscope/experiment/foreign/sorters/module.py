"""A user's own module: running it, and checking whether a rebuilt transformer is the same."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from grokscope.tasks.sequences.sorting.lists import Lists, ListSampler, sample_size
from grokscope.tasks.sequences.sorting.sorter import Sorter, batches

_ALL_LISTS = 100_000  # up to this many, every list is compared
_TOLERANCE = 1e-3  # of the range of the logits at a position


class _Comparison(NamedTuple):
    lists: int
    """How many were compared."""
    is_exhaustive: bool
    differing: list[int] | None
    """The first list on which the two differ."""


def runner(module: nn.Module, first: int, tokens: int) -> Callable[[Tensor], Tensor]:
    """Return the module's forward pass, with its token `first` renumbered as 0."""

    def run(ours: Int[Tensor, "lists pos"]) -> Float[Tensor, "lists pos vocab"]:
        with torch.no_grad():
            return torch.roll(module((ours + first) % tokens).double(), -first, -1)

    return run


def stand_in(sorter: Sorter, sampler: ListSampler, *, is_thorough: bool) -> tuple[Sorter, str]:
    """Return the sorter with a record of whether its model matches its module, and a note."""
    count, is_exhaustive, differing = _compare(sorter, sampler, is_thorough)
    if differing is None:
        lists = f"all {count:,} lists" if is_exhaustive else f"a sample of {count:,} lists"
        return replace(sorter, forward_pass="verified" if is_exhaustive else "sampled"), (
            "Accuracy is the module's own. The other analyses are of a transformer rebuilt "
            f"from its weights, which gives the module's logits on {lists}."
        )
    return sorter, (
        "Accuracy is the module's own. Its heads, weight circuits and corruptions were not "
        "analysed, because the transformer rebuilt from its weights gives other logits, as on "
        f"{differing}. Its normalisation, attention, positions or precision may differ from the "
        "usual ones, or a wrapper or hook may change its output."
    )


def _compare(sorter: Sorter, sampler: ListSampler, is_thorough: bool) -> _Comparison:
    """Compare the module's logits with the rebuilt model's, on every list if there are few."""
    total = sum(map(sampler.count, sampler.lengths))
    is_exhaustive, count = is_thorough and total <= _ALL_LISTS, 0
    for lists in _all_lists(sampler) if is_exhaustive else _sample(sampler, is_thorough):
        given, length = torch.from_numpy(lists), lists.shape[1]
        tokens = sorter.sequence(given)
        for rows in batches(tokens):
            theirs = sorter.logits(tokens[rows], length)
            ours = sorter.model(tokens[rows])[:, -length:].double()
            agrees = _agree(theirs, ours, must_choose_alike=is_exhaustive)
            if not agrees.all():
                return _Comparison(count, is_exhaustive, given[rows][~agrees][0].tolist())
            count += len(agrees)
    return _Comparison(count, is_exhaustive, None)


def _agree(theirs: Tensor, ours: Tensor, *, must_choose_alike: bool) -> Tensor:
    """Return for each list whether the logits are close. A constant shift changes nothing."""
    if theirs.shape != ours.shape:
        return torch.zeros_like(ours[:, 0, 0], dtype=torch.bool)
    agrees = _range(theirs - ours) <= _TOLERANCE * _range(ours)
    if must_choose_alike:  # a proof then carries over
        agrees &= theirs.argmax(-1) == ours.argmax(-1)
    return agrees.all(1)


def _range(logits: Tensor) -> Tensor:
    return logits.amax(-1) - logits.amin(-1)


def _all_lists(sampler: ListSampler) -> Iterator[Lists]:
    values = range(sampler.values)
    for n in sampler.lengths:
        lists = itertools.product(values, repeat=n)
        yield np.array([*(lists if sampler.repeats else itertools.permutations(values, n))])


def _sample(sampler: ListSampler, is_thorough: bool) -> Iterator[Lists]:
    count = sample_size(sampler, 2000 if is_thorough else 100)
    yield from sampler.sample("test", count)
    yield from sampler.hard_cases(math.ceil(count / 4)).values()
