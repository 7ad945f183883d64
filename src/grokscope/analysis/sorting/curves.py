"""The ordering scores across training."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd
from torch.nn.functional import cross_entropy

from grokscope.analysis.sorting.accuracy import sample_size
from grokscope.analysis.sorting.ordering import Gaze
from grokscope.models.sorter import Sorter
from grokscope.tasks.sorting import Sorting


class SortingCurves(NamedTuple):
    history: pd.DataFrame
    head_history: pd.DataFrame


def trace(sorters: Iterable[tuple[int, Sorter]], task: Sorting) -> SortingCurves:
    lists = task.sample("test", sample_size(task, 250) * len(task.lengths))[-1]
    history, scores = [], []
    for step, sorter in sorters:
        gaze = Gaze(sorter, lists)
        loss = cross_entropy(gaze.logits.flatten(0, 1), gaze.answers.flatten())
        accuracy = (gaze.logits.argmax(-1) == gaze.answers).all(1).double().mean()
        history.append((step, float(loss), float(accuracy)))
        scores += [(step, *place, gaze.score(*place)) for place in gaze.patterns]
    return SortingCurves(
        pd.DataFrame(history, columns=["step", "all_loss", "all_accuracy"]),
        pd.DataFrame(scores, columns=["step", "layer", "head", "ordering_score"]),
    )
