"""How often a sorter is right, and where it is not."""

import math

import numpy as np
import torch

from grokscope.analyses.sorting.result import Accuracy, Failure, HardCase
from grokscope.results import Rate, wilson
from grokscope.tasks.sequences.sorting.lists import Lists, ListSampler, sample_size
from grokscope.tasks.sequences.sorting.sorter import Sorter, sorts

SHOWN = 8
"""Failures to keep of each kind."""


def measure(sorter: Sorter, sampler: ListSampler) -> tuple[Accuracy, list[Failure]]:
    samples = sampler.sample("test", sample_size(sampler, 10_000))
    answers = [sorter.answer(torch.from_numpy(lists)).numpy() for lists in samples]
    right = [written == np.sort(lists) for written, lists in zip(answers, samples, strict=True)]
    tokens = np.concatenate([one.mean(1) for one in right])
    whole = Rate.of(tokens == 1)
    forced = [sorter.is_right(torch.from_numpy(lists)).double().mean() for lists in samples]
    lengths = sampler.held_out_lengths
    new = [one.all(1) for one in right if one.shape[1] in lengths]
    unseen = Rate.of(np.concatenate(new)) if new else None
    accuracy = Accuracy(
        list=whole.value,
        token=tokens.mean(),
        all=whole.value,
        test=unseen.value if unseen else None,
        unseen=unseen,
        list_interval=whole.interval,
        token_interval=wilson(tokens.mean(), _effective_count(tokens)),
        teacher_forced=float(np.mean(forced)),
        lists=len(tokens),
        held_out=len(lengths) == len(samples) if sampler.is_split else None,
        by_length=[Rate.of(one.all(1)) for one in right],
    )
    wrong = [one for pair in zip(samples, answers, strict=True) for one in _wrong(*pair)]
    return accuracy, wrong[-SHOWN:]


def hard_cases(sorter: Sorter, sampler: ListSampler) -> list[HardCase]:
    found = []
    for name, lists in sampler.hard_cases(sample_size(sampler, 5000)).items():
        right = sorts(sorter, lists)
        in_task = name != "repeats" or sampler.repeats
        shown = failures(sorter, lists[~right])
        found.append(HardCase(name=name, accuracy=Rate.of(right), in_task=in_task, failures=shown))
    return found


def failures(sorter: Sorter, lists: Lists) -> list[Failure]:
    """Return the model's wrong outputs for the first few of these lists."""
    shown = lists[:SHOWN]
    return _wrong(shown, sorter.answer(torch.from_numpy(shown)).numpy()) if len(shown) else []


def _wrong(lists: Lists, answers: Lists) -> list[Failure]:
    rows = np.flatnonzero((answers != np.sort(lists)).any(1))[:SHOWN]
    return [Failure(given=lists[i].tolist(), written=answers[i].tolist()) for i in rows]


def _effective_count(shares: np.ndarray) -> float:
    """Return the effective number of independent trials, as a list's tokens fail together."""
    mean, variance = shares.mean(), shares.var()
    return len(shares) * (1 if math.isclose(variance, 0) else float(mean * (1 - mean) / variance))
