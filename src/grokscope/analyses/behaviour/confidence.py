"""Whether a model of sequences has an algorithm to look for, be it a right or a wrong one."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from grokscope.analyses.subject import SequenceSubject
from grokscope.tasks.sequences.examples import SequenceExamples

UNDECIDED = "the network is neither right nor sure of its answers"

_TOKENS = 2**13  # at a time, which bounds the memory
_SAMPLE = 128
_MOST = 0.75  # of the single answers


def is_decisive(subject: SequenceSubject) -> bool:
    """Whether most of its answers have over half of the probability, or most sequences are right.

    Accuracy alone would not do: a network with one faulty head may get every sequence wrong.
    """
    examples, sure, right = subject.samples.fit[:_SAMPLE], [], []
    for rows, logits in answer_logits(subject, examples):
        cells = rows, slice(logits.shape[1])
        part = SequenceExamples(examples.tokens[cells], examples.targets[cells])
        if part.has_sets:
            logits = logits[..., : part.targets.shape[2]]
            top = logits.abs().sigmoid().prod(-1)
        else:
            top = logits.softmax(-1).amax(-1)
        sure.append(top.numpy()[part.is_asked] > 0.5)
        right.append(part.agree(part.answers(logits.numpy()), part.targets))
    return any(np.concatenate(each).mean() >= _MOST for each in (sure, right))


def answer_logits(
    subject: SequenceSubject, examples: SequenceExamples
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Yield some examples' numbers and their logits, in batches of about equal length."""
    order, size = examples.lengths.argsort(kind="stable"), max(1, _TOKENS // examples.width)
    for rows in np.split(order, range(size, len(order), size)):
        tokens = examples.tokens[
            rows, : examples.lengths[rows].max() if subject.is_causal else None
        ]
        with torch.no_grad():
            logits = subject.model(torch.from_numpy(tokens).long())
        yield rows, logits.float()
