"""Running a model on examples."""

import bisect

import numpy as np
import torch
from torch import nn

from grokscope.tasks.sequences.examples import Samples, SequenceExamples

_TOKENS = 2**12  # at a time, which keeps the work in the cache


@torch.no_grad()
def predict(model: nn.Module, examples: SequenceExamples, *, is_causal: bool = True) -> np.ndarray:
    """Return the model's answers in the form of the targets. A causal one is spared the padding."""
    given, size = np.zeros_like(examples.targets), max(1, _TOKENS // examples.width)
    order = np.argsort(examples.lengths, kind="stable")
    for rows in np.split(order, range(size, len(order), size)):
        width = examples.lengths[rows].max() if is_causal else examples.width
        logits = model(torch.from_numpy(examples.tokens[rows, :width]).long()).float().cpu()
        if examples.has_sets:
            logits = logits[..., : given.shape[2]]
        given[rows, :width] = examples.answers(logits.numpy())
    return given


def can_take(model: nn.Module, examples: SequenceExamples) -> bool:
    """Whether it runs on the longest of these, as it may have too few positions."""
    try:
        predict(model, examples[examples.lengths.argsort()[-1:]])
    except Exception:  # whatever the user's code raises
        return False
    return True


def within_reach(model: nn.Module, samples: Samples) -> Samples:
    """Keep the longer examples that the model can take."""
    if not (longer := samples.longer):
        return samples

    def fails(size: int) -> bool:
        return not can_take(model, longer[longer.task_lengths <= size])

    if not fails((sizes := np.unique(longer.task_lengths).tolist())[-1]):
        return samples
    first = sizes[bisect.bisect_left(sizes, True, key=fails)]
    kept = longer[longer.task_lengths < first]
    limit = f"The model cannot take inputs of length {first}."
    return samples._replace(longer=kept.trimmed() if kept else None, longer_limit=limit)
