"""Whether a run that has learned its training lengths should go on, for the sake of longer ones."""

from collections.abc import Callable

from torch import nn

from grokscope.runs import Checkpoint
from grokscope.spec import CUSTOM, RunSpec
from grokscope.tasks.sequences.examples import SequenceExamples
from grokscope.tasks.sequences.predicting import can_take, predict

_CHECKED, _ENOUGH = 200, 0.98  # of the longest examples
_LEARNED = 0.99
_PATIENCE = 1000  # steps after learning, or as many again as that took


def may_yet_hold(
    spec: RunSpec, checkpoint: Checkpoint, model: Callable[[], nn.Module], longer: SequenceExamples
) -> bool:
    """`longer` must not be the examples that the verdict reports."""
    is_learned = spec.model == "transformer" and spec.positions in (None, "learned")
    if spec.preset != "quick" or spec.model == "mlp" or (is_learned and spec.has_positions):
        return False  # a paper has its own rule, and training never reaches the later positions
    steps = (row.step for row in checkpoint.history if row.test_accuracy >= _LEARNED)
    learned = next(steps, checkpoint.step)
    if checkpoint.step >= learned + max(learned, _PATIENCE):
        return False
    if spec.model == CUSTOM:  # the rule must give the same answer where its code is absent
        return True
    longest = longer[longer.lengths.argsort(kind="stable")[-_CHECKED:]]
    if not can_take(built := model(), longest):
        return False
    return bool(longest.agree(predict(built, longest), longest.targets).mean() < _ENOUGH)
