"""Which reading of a transformer sorts, if its answers show that beyond doubt."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from grokscope.experiment.foreign.sorters.layouts import Layout, layouts, lengths, transformers
from grokscope.experiment.foreign.sorters.module import copy_as_it_runs, is_plain, runner
from grokscope.interop.evidence import NEARLY
from grokscope.interop.questions import Option, Question, choose_among
from grokscope.models.transformer import Transformer
from grokscope.results import percent
from grokscope.spec import Options
from grokscope.tasks.sequences.sorting.lists import ListSampler
from grokscope.tasks.sequences.sorting.sorter import ForwardPass, Sorter

_TRIED = 128  # lists for each reading
_SURE = 0.98
_FEWEST_LISTS = 32  # an untrained network could get fewer right by luck
_SAME = 1e-3  # the difference in log-probability under which two readings count as one


class Reading(NamedTuple):
    """One transformer that the weights fit."""

    model: Transformer
    choices: Options
    """Its values for the details that neither the weights nor the hints give."""
    forward_pass: ForwardPass
    module: nn.Module | None = None

    def sorter(self, layout: Layout) -> Sorter:
        tokens = len(self.model.W_E)
        run = None if self.module is None else runner(self.module, layout.first, tokens)
        return replace(layout.sorter(self.model), forward_pass=self.forward_pass, module=run)


class Fit(NamedTuple):
    accuracy: float
    """By token, given the right answer so far."""
    layout: Layout
    length: int
    sorter: Sorter
    choices: Options

    @property
    def is_convincing(self) -> bool:
        """Whether it makes at most half the mistakes of the best guess that ignores the list."""
        values = self.layout.values
        is_enough = ListSampler(self.length, values, self.length > values).count(self.length)
        return is_enough >= _FEWEST_LISTS and self.accuracy >= (1 + _blind(self.length, values)) / 2

    @property
    def hints(self) -> dict[str, Any]:
        layout = self.layout
        tokens = {"values": layout.values, "start": layout.start is not None, "mid": layout.mid}
        return {"length": self.length, **tokens, **self.choices}


def find_fit(model: Any, hints: Options) -> Fit | None:
    """Return the reading that sorts, or else the likeliest. Ask if several do."""
    likeliest, convincing = None, list[Fit]()
    for fit in _fits(model, hints):
        likeliest = likeliest or fit
        sure = next((one for one in convincing if one.accuracy >= _SURE), None)
        if not fit.sorter.model.layers or (sure and fit.length != sure.length):
            break  # a table's answers tell nothing, and a sorter may well sort shorter lists too
        convincing += [fit] * fit.is_convincing
    if not convincing:
        return likeliest
    best = next((one for one in convincing if one.accuracy >= _SURE), convincing[0])
    likelier = convincing[: convincing.index(best)]
    possible = [one for one in convincing if _could_be_true(one, best, is_likelier=one in likelier)]
    # No hint gives the token of START, so of fits that differ only in that, the likeliest stands.
    possible = [*{str(one.hints): one for one in reversed(possible)}.values()][::-1]
    if len(possible) > 1:
        raise Question(
            f"Could not tell how this sorter is run. {choose_among([_options(possible)])}"
        )
    return best


def readings(model: Any, hints: Options) -> list[Reading]:
    """Return the transformers that the weights fit, each with the user's module if there is one."""
    found = [one for one in transformers(model, hints) if _has_room(one[0], hints)]
    if not found or not isinstance(model, nn.Module):
        return [Reading(rebuilt, choices, "assumed") for rebuilt, choices in found]
    module = copy_as_it_runs(model)
    if isinstance(module, Transformer) and is_plain(module):
        return [Reading(module, {}, "own")]
    return [Reading(rebuilt, {}, "different", module) for rebuilt, _ in found]


def _could_be_true(fit: Fit, best: Fit, *, is_likelier: bool) -> bool:
    if fit is best or fit.length > best.length:
        return True
    if is_likelier and fit.hints["start"] != best.hints["start"]:
        return True
    if fit.length < best.length or not _differ(fit, best):
        return False
    is_better = fit.accuracy > best.accuracy + 1 - _SURE
    if fit.layout.values < best.layout.values:  # it leaves a token unused
        return is_better
    if best.accuracy < _SURE or fit.choices.get("activation") != best.choices.get("activation"):
        return True
    # Tokens that come in the usual order, and with which it sorts, need no second opinion. Nor does
    # the absence of a LayerNorm, which TransformerLens's names show.
    is_unusual = fit.layout != best.layout or fit.choices.get("layer_norm")
    return fit.accuracy >= NEARLY and not is_unusual


def _differ(one: Fit, other: Fit) -> bool:
    if one.layout.values != other.layout.values:
        return True
    lists = _probe_lists(one.length, one.layout.values)
    first, second = (
        fit.sorter.logits(fit.sorter.sequence(lists), fit.length).log_softmax(-1)
        for fit in (one, other)
    )
    return bool((first - second).abs().max() > _SAME)


def _options(fits: Sequence[Fit]) -> list[Option]:
    varied = [name for name in fits[0].hints if len({fit.hints[name] for fit in fits}) > 1]
    return [
        Option({k: fit.hints[k] for k in varied}, f"{percent(fit.accuracy)} of the values right")
        for fit in fits
    ]


def _fits(model: Any, hints: Options) -> Iterator[Fit]:
    """Try each reading, first with the length that fills the context."""
    found = readings(model, hints)
    if found and found[0].module is not None:  # it gives the same answers in all of them
        found = found[:1]
    combinations = [
        (rank, layout, length, reading)
        for reading in found
        for layout in layouts(reading.model, hints)
        for rank, length in enumerate(lengths(reading.model, layout, hints))
    ]
    for _, layout, length, reading in sorted(combinations, key=lambda one: one[0]):
        sorter = reading.sorter(layout)
        right = sorter.is_right(_probe_lists(length, layout.values))
        yield Fit(float(right.double().mean()), layout, length, sorter, reading.choices)


def _has_room(model: Transformer, hints: Options) -> bool:
    """Return whether the context is longer than the four tokens of a group's transformer."""
    return "length" in hints or (model.n_ctx or 5) > 4


def _probe_lists(length: int, values: int, count: int = _TRIED) -> torch.Tensor:
    """Return lists rich in the least and greatest values, which a wrong layout gets wrong."""
    lists = ListSampler(length, values, length > values, is_split=False).sample("test", count)[0]
    for part, pick, end in (lists[::2], np.argmax, values - 1), (lists[::3], np.argmin, 0):
        part[np.arange(len(part)), pick(part, 1)] = end
    return torch.from_numpy(lists)


@cache
def _blind(length: int, values: int) -> float:
    """Return the best accuracy that can be had from the position and the previous answer alone."""
    answers = _probe_lists(length, values, 64 * _TRIED).sort().values.numpy()
    before = np.pad(answers[:, :-1], ((0, 0), (1, 0))) + values * np.arange(length)
    pairs = Counter(zip(before.ravel().tolist(), answers.ravel().tolist(), strict=True))
    commonest = {context: count for (context, _), count in reversed(pairs.most_common())}
    return sum(commonest.values()) / answers.size
