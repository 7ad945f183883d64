"""How the heads of one layer share the work, from their OV circuits and from ablating each.

Urdshals and Urdshals (2025) describe two ways: heads split the values between them, or one head
copies while another attends alike and lowers the same logit, which tempers the model's confidence.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analyses.causal.engine import run
from grokscope.analyses.sorting import weights
from grokscope.analyses.sorting.ordering import NEEDED, AttentionSummary
from grokscope.analyses.sorting.result import HeadRole, Role, Sharing, SharingKind
from grokscope.tasks.sequences.sorting.lists import ListSampler, sample_size
from grokscope.tasks.sequences.sorting.sorter import Sorter

_MIN_STEPS = 5  # at which a value must be written right, for an ablation to say anything about it
_RANGE = 0.1  # of the values, that a head must own to count in a split
_MOST = 2 / 3
_COPYING = 0.05  # of all heads' copying, below which a head's own is negligible
_SHARPER = 0.9  # entropy after ablation, relative to before
_UNCHANGED = 0.01  # in the share of values that are right


class _Ablation(NamedTuple):
    """Measurements of one head. Arrays are by the value that is to be written."""

    copying: Float[np.ndarray, "value"]
    accuracy: Float[np.ndarray, "value"]
    entropy: float


def sharing(sorter: Sorter, sampler: ListSampler) -> Sharing:
    lists = sampler.sample("test", sample_size(sampler, 2000) * len(sampler.lengths))[-1]
    summary, (block,) = AttentionSummary(sorter, lists), sorter.model.layers
    answers = summary.answers.flatten().numpy()
    steps = np.bincount(answers, minlength=sampler.values)

    def by_value(outcomes: Tensor) -> np.ndarray:
        totals = np.bincount(answers, outcomes.flatten().double().numpy(), sampler.values)
        return np.asarray(totals / steps.clip(min=1))

    def measure(head: int) -> _Ablation:
        attention = by_value((summary.on_list(0, head) * summary.is_next).sum(-1))
        own_logit = weights.ov(sorter, sampler, block, head, raw=False).diag()[: sampler.values]
        logits = run(sorter.model, summary.examples, [summary.ablation(0, head)])
        logits = logits[:, -summary.length :]
        return _Ablation(
            (attention - summary.chance).clip(min=0) * own_logit.numpy(),
            by_value(logits.argmax(-1) == summary.answers),
            _entropy(logits),
        )

    intact = by_value(summary.logits.argmax(-1) == summary.answers)
    heads, entropy = [measure(head) for _, head in summary.patterns], _entropy(summary.logits)
    is_tested = intact * steps >= _MIN_STEPS
    is_needed = np.array([is_tested & (head.accuracy <= NEEDED * intact) for head in heads])
    needs = is_needed.sum(0)
    owns = is_needed & (needs == 1) & np.array([head.copying > 0 for head in heads])
    all_copying = sum(abs(head.copying.mean()) for head in heads)

    def role(head: _Ablation, owned: np.ndarray) -> Role:
        copying = head.copying.mean()
        if owned.any() or copying > _COPYING * all_copying:
            return "copies"
        if copying < -_COPYING * all_copying:
            return "suppresses copies" if head.entropy < _SHARPER * entropy else "unclear"
        return "idle" if np.abs(head.accuracy - intact).mean() < _UNCHANGED else "unclear"

    return Sharing(
        kind=_kind(owns[:, is_tested], needs[is_tested]),
        redundant=np.flatnonzero(is_tested & (needs == 0)).tolist(),
        joint=np.flatnonzero(needs > 1).tolist(),
        entropy=entropy,
        heads=[
            HeadRole(
                head=index,
                role=role(head, owned),
                values=np.flatnonzero(owned).tolist(),
                copying=head.copying.tolist(),
                ablated=np.where(is_tested, head.accuracy.astype(object), np.array(None)).tolist(),
                ablated_entropy=head.entropy,
            )
            for index, (head, owned) in enumerate(zip(heads, owns, strict=True))
        ],
    )


def _kind(owns: Bool[np.ndarray, "head value"], needs: np.ndarray) -> SharingKind:
    """Name the arrangement. `needs` counts the heads that each value cannot do without."""
    shares = owns.mean(1)
    if (shares >= _RANGE).sum() > 1:
        return "split" if shares.sum() >= _MOST else "partly split"
    if shares.max() >= _MOST:
        return "single"
    if (needs == 0).mean() >= _MOST:
        return "redundant"
    return "joint" if (needs > 1).mean() >= _MOST else "mixed"


def _entropy(logits: Tensor) -> float:
    log_probabilities = logits.double().log_softmax(-1)
    return float(-(log_probabilities.exp() * log_probabilities).sum(-1).mean())
