"""A network's loss and accuracy on the user's own table."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from grokscope.analyses.behaviour.performance import Accuracy
from grokscope.analyses.causal.whole_table import score_cells
from grokscope.models.network import Network
from grokscope.results import ByPairs


class Scores(NamedTuple):
    accuracy: Accuracy
    loss: ByPairs
    is_right: Bool[np.ndarray, "*sizes"]

    def history_row(self) -> dict[str, float | None]:
        """Return the columns of a run's history. With no split known, they cover all examples."""
        loss, accuracy = self.loss, self.accuracy
        row = {"train_loss": loss.train, "test_loss": loss.test}
        row |= {"train_accuracy": accuracy.train, "test_accuracy": accuracy.test}
        if accuracy.train is None:
            return row | {"all_loss": loss.all, "all_accuracy": accuracy.all}
        return row | {"unleaked_accuracy": accuracy.unleaked}


def score(
    network: Network,
    values: Int[np.ndarray, "*sizes"],
    train: Bool[np.ndarray, "*sizes"] | None,
    unleaked: Bool[np.ndarray, "*sizes"] | None,
) -> Scores:
    """Run the network on every defined cell."""
    defined, (losses, is_right, *_) = values >= 0, score_cells(network, values)
    subsets = {"train": None, "test": None, "all": defined}
    if train is not None:
        subsets |= {"train": defined & train, "test": defined & ~train}
    loss = {name: _mean(losses, mask) for name, mask in subsets.items()}
    accuracy = {
        name: _mean(is_right, mask) for name, mask in (subsets | {"unleaked": unleaked}).items()
    }
    return Scores(Accuracy.model_validate(accuracy), ByPairs.model_validate(loss), is_right)


def _mean(values: np.ndarray, mask: np.ndarray | None) -> float | None:
    return None if mask is None or not mask.any() else float(values[mask].mean())
