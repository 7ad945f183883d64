"""The ordering scores across training."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd
from torch.nn.functional import cross_entropy

from grokscope.tasks.sorting.analysis.accuracy import sample_size
from grokscope.tasks.sorting.analysis.ordering import AttentionSummary
from grokscope.tasks.sorting.lists import ListSampler
from grokscope.tasks.sorting.sorter import Sorter


class SortingCurves(NamedTuple):
    history: pd.DataFrame
    head_history: pd.DataFrame


def measure_curves(sorters: Iterable[tuple[int, Sorter]], sampler: ListSampler) -> SortingCurves:
    lists = sampler.sample("test", sample_size(sampler, 250) * len(sampler.lengths))[-1]
    history, scores = [], []
    for step, sorter in sorters:
        summary = AttentionSummary(sorter, lists)
        logits = summary.logits
        if sorter.module:
            logits = sorter.logits(sorter.sequence(summary.lists), summary.length)
        loss = cross_entropy(logits.flatten(0, 1), summary.answers.flatten())
        accuracy = (logits.argmax(-1) == summary.answers).all(1).double().mean()
        history.append((step, float(loss), float(accuracy)))
        if sorter.forward_pass != "different":
            scores += [(step, *place, summary.score(*place)) for place in summary.patterns]
    return SortingCurves(
        pd.DataFrame(history, columns=["step", "all_loss", "all_accuracy"]),
        pd.DataFrame(scores, columns=["step", "layer", "head", "ordering_score"]),
    )
