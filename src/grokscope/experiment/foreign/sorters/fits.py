"""In which format a transformer sorts, if its answers show that beyond doubt."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from grokscope.analyses.sorting.formats import Format
from grokscope.experiment.foreign.sorters.formats import formats, lengths
from grokscope.interop.questions import Option, Question, choose_among
from grokscope.models.transformer import Transformer
from grokscope.results import percent
from grokscope.spec import Options
from grokscope.tasks.sequences.examples import SequenceExamples
from grokscope.tasks.sequences.sorting.lists import Lists, ListSampler

_TRIED = 128  # lists for each format, or fewer if they are long
_SURE = 0.98
_FEWEST_LISTS = 32  # an untrained network could get fewer right by luck
_SAME = 1e-3  # the difference in log-probability under which two readings count as one
_USUAL_LENGTH = 8
_GLANCE, _PROMISING = 24, 0.3  # answers in a first look, and the share that earns a second
_MOST_WORK, _FEWEST_PASSES = 1.5e10, 4  # the work is in tokens times weights
_OVERHEAD = 50_000  # weights that cost as much as the rest of a token's work


class Fit(NamedTuple):
    accuracy: float
    """By token, given the right answer so far."""
    form: Format
    length: int
    run: nn.Module
    """The forward pass with which it did best."""
    is_suggested: bool
    """Whether its length is the one that the model's shapes or the hints suggest."""

    @property
    def is_convincing(self) -> bool:
        """Whether it makes at most half the mistakes of the best guess that ignores the list."""
        values = self.form.values
        is_enough = ListSampler(self.length, values, self.length > values).count(self.length)
        return is_enough >= _FEWEST_LISTS and self.accuracy >= (1 + _blind(self.length, values)) / 2

    @property
    def hints(self) -> dict[str, Any]:
        values, _, start, mid = self.form
        return {"length": self.length, "values": values, "start": start is not None, "mid": mid}

    @property
    def examples(self) -> SequenceExamples:
        return self.form.examples(_probe_lists(self.length, self.form.values, _tried(self.length)))


class _Budget:
    """About a second of forward passes, and never fewer than a few."""

    def __init__(self, model: Transformer) -> None:
        weights = _OVERHEAD + model.W_U.numel() + sum(w.numel() for w in model.blocks.parameters())
        self._tokens, self._passes = _MOST_WORK / weights, _FEWEST_PASSES

    def allows(self, tokens: int) -> bool:
        self._tokens -= tokens
        self._passes -= 1
        return max(self._tokens, self._passes) >= 0


def find_fit(model: Transformer, runs: Sequence[nn.Module], hints: Options) -> Fit | None:
    """Return the format in which it sorts, or else the likeliest. Ask if there are several.

    `model` gives the sizes, and `runs` are the forward passes to try.
    """
    likeliest, convincing = None, list[Fit]()
    for fit in _fits(model, runs, hints):
        likeliest = likeliest or fit
        sure = next((one for one in convincing if one.accuracy >= _SURE), None)
        if not model.layers or (sure and fit.length != sure.length):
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
            f"Could not tell how this sorter is run. {choose_among([_options(possible)])} For "
            "any other format, give --length, --values, --start or --no-start, and --mid, or "
            "examples with --task."
        )
    return best


def _could_be_true(fit: Fit, best: Fit, *, is_likelier: bool) -> bool:
    if fit is best or fit.length > best.length:
        return True
    if is_likelier and fit.hints["start"] != best.hints["start"]:
        return True
    if fit.length < best.length or not _differ(fit, best):
        return False
    is_better = fit.accuracy > best.accuracy + 1 - _SURE
    if fit.form.values < best.form.values:  # it leaves a token unused
        return is_better
    # The usual order of tokens needs no second opinion, if it sorts and fills the context.
    return best.accuracy < _SURE or (fit.accuracy >= _SURE and not best.is_suggested)


def _differ(one: Fit, other: Fit) -> bool:
    if one.form.values != other.form.values:
        return True
    first, second = (
        _logits(fit.run, fit.examples, fit.length).roll(-fit.form.first, -1).log_softmax(-1)
        for fit in (one, other)
    )
    return bool((first - second).abs().max() > _SAME)


def _options(fits: Sequence[Fit]) -> list[Option]:
    varied = [name for name in fits[0].hints if len({fit.hints[name] for fit in fits}) > 1]
    return [
        Option(
            {k: fit.hints[k] for k in varied if fit.hints[k] is not None},
            f"{percent(fit.accuracy)} of the values right",
        )
        for fit in fits
    ]


def _fits(model: Transformer, runs: Sequence[nn.Module], hints: Options) -> Iterator[Fit]:
    """Yield the likeliest format, and those that show promise: first with lists that fill it."""
    ranked = [
        (rank, form, length)
        for form in formats(model, hints)
        for rank, length in enumerate(lengths(model, form, hints))
    ]
    ranked.sort(key=lambda one: one[0])
    budget, promising = _Budget(model), dict[tuple[Format, int], list[nn.Module]]()
    for _, form, length, run in sorted(_glances(runs, ranked, _Budget(model)), key=lambda x: -x[0]):
        if budget.allows(2 * length * _tried(length)):
            promising.setdefault((form, length), []).append(run)
    for i, (rank, form, length) in enumerate(ranked):
        fits = []
        for run in promising.get((form, length), runs[: i == 0]):
            examples = form.examples(_probe_lists(length, form.values, _tried(length)))
            accuracy = float(_is_right(run, examples, length).mean())
            fits.append(Fit(accuracy, form, length, run, is_suggested=rank == 0))
            if fits[-1].accuracy >= _SURE:
                break
        if fits:
            yield max(fits, key=lambda fit: fit.accuracy)


def _glances(
    runs: Sequence[nn.Module], ranked: Sequence[tuple[int, Format, int]], budget: _Budget
) -> Iterator[tuple[float, Format, int, nn.Module]]:
    """Try a few lists in many formats at once, and yield the share right where it shows promise."""
    groups: dict[tuple[int, int, int], list[Format]] = {}
    for rank, form, length in ranked:
        is_first = rank == 0 and length <= _GLANCE  # a long context need not be filled
        turn = 0 if is_first else 1 + abs(length - _USUAL_LENGTH)
        groups.setdefault((turn, length, form[2:].count(None)), []).append(form)
    for (_, length, _), forms in sorted(groups.items()):
        count = math.ceil(_GLANCE / length)
        parts = [form.examples(_probe_lists(length, form.values, count)) for form in forms]
        examples = SequenceExamples.joined(parts)
        # Among few values, repeating the last one is often right.
        is_repeat = (examples.tokens == examples.targets)[:, -length:]
        least = np.maximum(_PROMISING, (1 + 2 * is_repeat.reshape(len(forms), -1).mean(1)) / 3)
        for run in runs:
            if not budget.allows(examples.tokens.size):
                return
            shares = _is_right(run, examples, length).reshape(len(forms), -1).mean(1)
            yield from ((shares[i], forms[i], length, run) for i in np.flatnonzero(shares >= least))


@torch.no_grad()
def _logits(run: nn.Module, examples: SequenceExamples, length: int) -> torch.Tensor:
    logits: torch.Tensor = run(torch.from_numpy(examples.tokens))[:, -length:]
    return logits


def _is_right(run: nn.Module, examples: SequenceExamples, length: int) -> np.ndarray:
    answers = _logits(run, examples, length).argmax(-1).numpy()
    return np.asarray(answers == examples.targets[:, -length:])


def _tried(length: int) -> int:
    return max(_TRIED // 8, min(_TRIED, 10 * _TRIED // length))


@lru_cache(maxsize=64)
def _probe_lists(length: int, values: int, count: int) -> Lists:
    """Return lists rich in the least and greatest values, which a wrong format gets wrong."""
    lists = ListSampler(length, values, length > values, is_split=False).sample("test", count)[0]
    for part, pick, end in (lists[1::2], np.argmax, values - 1), (lists[2::3], np.argmin, 0):
        part[np.arange(len(part)), pick(part, 1)] = end
    return lists


@cache
def _blind(length: int, values: int) -> float:
    """Return the best accuracy that can be had from the position and the previous answer alone."""
    answers = np.sort(_probe_lists(length, values, 64 * _tried(length)))
    before = np.pad(answers[:, :-1], ((0, 0), (1, 0))) + values * np.arange(length)
    pairs = Counter(zip(before.ravel().tolist(), answers.ravel().tolist(), strict=True))
    commonest = {context: count for (context, _), count in reversed(pairs.most_common())}
    return sum(commonest.values()) / answers.size
