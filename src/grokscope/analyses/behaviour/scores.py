"""A network's loss and accuracy on the user's own table."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from grokscope.analyses.behaviour.performance import Accuracy
from grokscope.analyses.causal.scoring import score_logits
from grokscope.errors import GrokscopeError
from grokscope.models.network import Network
from grokscope.results import ByPairs

_BLOCK = 2**19  # logits


class Scores(NamedTuple):
    accuracy: Accuracy
    loss: ByPairs
    answers: Int[np.ndarray, "*sizes"]
    """The index of the largest logit, or -1 where the table is undefined."""
    is_right: Bool[np.ndarray, "*sizes"]

    def history_row(self) -> dict[str, float | None]:
        """Return the columns of a run's history. With no split known, they cover all examples."""
        loss, accuracy = self.loss, self.accuracy
        row = {"train_loss": loss.train, "test_loss": loss.test}
        row |= {"train_accuracy": accuracy.train, "test_accuracy": accuracy.test}
        if accuracy.train is None:
            return row | {"all_loss": loss.all, "all_accuracy": accuracy.all}
        return row | {"unleaked_accuracy": accuracy.unleaked}


def logit_blocks(
    network: Network, cells: Int[np.ndarray, "cells"]
) -> Iterator[tuple[Int[np.ndarray, "block"], Float[Tensor, "block classes"]]]:
    """Yield some of the cells, which are flat indices, with their logits."""
    size = max(1, _BLOCK // max(network.classes, 256))
    for start in range(0, len(cells), size):
        block = cells[start : start + size]
        inputs = (torch.from_numpy(one.copy()) for one in np.unravel_index(block, network.sizes))
        logits = network.run(*inputs).logits
        if not logits.isfinite().all():
            raise GrokscopeError("The model's logits hold NaN or infinity, so it has no analysis.")
        yield block, logits


def score(
    network: Network,
    values: Int[np.ndarray, "*sizes"],
    train: Bool[np.ndarray, "*sizes"] | None,
    unleaked: Bool[np.ndarray, "*sizes"] | None,
) -> Scores:
    """Run the network on every defined cell."""
    defined, losses = values >= 0, np.zeros(values.shape)
    answers, is_right = np.full(values.shape, -1, np.int32), np.zeros(values.shape, bool)
    for cells, logits in logit_blocks(network, np.flatnonzero(defined)):
        labels = torch.from_numpy(values.flat[cells]).long()
        scored = score_logits(logits - logits.mean(1, keepdim=True), labels).numpy()
        answers.flat[cells] = logits.argmax(1).numpy()
        losses.flat[cells], is_right.flat[cells] = scored[:, 0], scored[:, 1]
    subsets = {"train": None, "test": None, "all": defined}
    if train is not None:
        subsets |= {"train": defined & train, "test": defined & ~train}
    loss = {name: _mean(losses, mask) for name, mask in subsets.items()}
    accuracy = {
        name: _mean(is_right, mask) for name, mask in (subsets | {"unleaked": unleaked}).items()
    }
    return Scores(
        Accuracy.model_validate(accuracy), ByPairs.model_validate(loss), answers, is_right
    )


def _mean(values: np.ndarray, mask: np.ndarray | None) -> float | None:
    return None if mask is None or not mask.any() else float(values[mask].mean())
