"""Quick checks that the user's code is that which reached a checkpoint. They take no step."""

import math
import re

import numpy as np
import torch

from grokscope.runs import Checkpoint
from grokscope.spec import CUSTOM, OwnParts, RunSpec
from grokscope.training.building import build_model, load_model, other_weights
from grokscope.training.data import Data, FixedExamples
from grokscope.training.losses import choose_loss, cross_entropy
from grokscope.training.objectives import make_objective
from grokscope.training.optimizers import make_optimizers
from grokscope.training.own import describe_optimizer, probe, seeded

_TOLERANCE = 1e-3  # relative


@torch.no_grad()
def other_function(
    spec: RunSpec, parts: OwnParts, data: Data, saved: Checkpoint, is_from_cpu: bool
) -> str | None:
    """Say how the model or the loss gives other results than it did with the saved weights."""
    if not (parts.model or parts.loss):
        return None
    if parts.model and (difference := other_weights(build_model(spec, parts, data), saved.weights)):
        return difference
    model = load_model(spec, parts, data, saved.weights).eval()
    for name, now in probe(model, spec, parts, data).items():
        before = saved.extra.get(name, now)
        if not np.allclose(now, before, 0, _TOLERANCE * np.abs(before[np.isfinite(before)]).max()):
            return f"with the same weights, its logits differ by {np.abs(now - before).max():.2g}"
    if not (saved.is_measured and is_from_cpu):  # a GPU may multiply with less precision
        return None

    has_loss = spec.loss != CUSTOM or parts.loss is not None
    loss = choose_loss(spec, parts) if has_loss else cross_entropy
    objective, row = make_objective(model, loss, spec, [data], "cpu"), saved.history[-1]
    for part, words, old_loss, old_accuracy in [
        ("train", "training", row.train_loss, row.train_accuracy),
        ("test", "test", row.test_loss, row.test_accuracy),
    ]:
        if not math.isfinite(old_loss):
            continue
        with seeded(spec.seed):
            new_loss, accuracy = objective.evaluate(dict(model.named_parameters()), 0, part)
        start = f"with the same weights, the {words}"
        if has_loss and not math.isclose(old_loss, new_loss, rel_tol=_TOLERANCE, abs_tol=1e-6):
            return f"{start} loss is {old_loss:.4g}, not {new_loss:.4g}"
        if isinstance(data, FixedExamples) and (examples := data.part(part)):
            one_tie = 1 / len(examples.labels)
            if abs(old_accuracy - accuracy) > _TOLERANCE + one_tie:
                return f"{start} accuracy is {old_accuracy:.1%}, not {accuracy:.1%}"
    return None


def other_arguments(spec: RunSpec, parts: OwnParts, data: Data, saved: Checkpoint) -> str | None:
    """Name an argument of the optimiser that has changed, even one that has had no effect yet.

    Resuming restores the stored arguments, so a new one would be ignored.
    """
    if not (parts.optimizer and spec.own_optimizer):
        return None
    (optimizer,) = make_optimizers(spec, load_model(spec, parts, data, saved.weights), parts, data)
    old, new = (_arguments(text) for text in (spec.own_optimizer, describe_optimizer(optimizer)))
    if old == new:
        return None
    shared = set(old) & set(new)
    old, new = ([one for one in both if one not in shared] or both for both in (old, new))
    return f"the optimizer has {', '.join(old)}, not {', '.join(new)}"


def _arguments(description: str) -> list[str]:
    inside = description[description.find("(") + 1 : description.rfind(")")]
    return re.split(r"[,;] (?=\w+=)", inside)
