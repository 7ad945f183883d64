"""The measurements across training (5.6, D.1)."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from grokscope.models.network import Network
from grokscope.tasks.group.analysis.ablate import score_ablations
from grokscope.tasks.group.analysis.activation_means import HIDDEN, ActivationMeans
from grokscope.tasks.group.analysis.compiled import LEAST_ORDER
from grokscope.tasks.group.analysis.paper_ablations import excluded, restricted, strongest
from grokscope.tasks.group.analysis.parallel import side_by_side
from grokscope.tasks.group.circuit import Circuit

Row: TypeAlias = dict[str, Any]

_PLACES = ("W_a", "W_b", "W_U", *HIDDEN)


class Curves(NamedTuple):
    """Whatever cannot be known is NaN."""

    history: pd.DataFrame
    progress: pd.DataFrame
    irrep_history: pd.DataFrame


def measure_curves(networks: Iterable[tuple[int, Network]], circuit: Circuit) -> Curves:
    """As in the paper, the progress measures apply the final model's key irreps to every step."""
    final = circuit._means

    def measure(step: int, network: Network) -> tuple[list[Row], ...]:
        if network is final.network:
            return _measure(step, final, final)
        if final.order >= LEAST_ORDER:  # a curve needs no more digits than float32 has
            network = network.plain_float32() or network
        return _measure(step, ActivationMeans(network, final.spectrum, final.train_mask), final)

    with side_by_side(final.network) as start:
        rows = [wait() for wait in [start(partial(measure, *one)) for one in networks]]
    return Curves(*(_table([*chain(*by_step)]) for by_step in zip(*rows, strict=True)))


def _measure(step: int, means: ActivationMeans, final: ActivationMeans) -> tuple[list[Row], ...]:
    """Return one step's rows of each of the three tables."""
    singly, (loss, accuracy) = strongest(final), dict(means.score).values()
    sets = [final.key_irreps, *([name] for name in singly)]
    alone: list[float | None] = [None] * len(sets)
    without = alone
    if means.readout:
        alone = [s.loss.all for s in score_ablations(means, [*map(restricted, sets)])]
    if means.readout and means.train_mask is not None:
        scores = score_ablations(means, [*map(excluded, sets)], means.train_mask)
        without = [score.loss.train for score in scores]

    history = {"train_loss": loss.train, "test_loss": loss.test}
    history |= {"train_accuracy": accuracy.train, "test_accuracy": accuracy.test}
    if means.train_mask is None:
        history |= {"all_loss": loss.all, "all_accuracy": accuracy.all}
    progress = {
        "restricted_loss": alone[0],
        "excluded_loss": without[0],
        "squared_weights": means.network.squared_weights,
        "test_over_restricted": loss.test / alone[0] if loss.test and alone[0] else None,
    }
    by_irrep: dict[str, Mapping[str, float | None]] = {
        "logit_similarity": means.logit_similarity,
        **{place: means.fve.get(place, {}) for place in _PLACES},
        "restricted_loss": dict(zip(singly, alone[1:], strict=True)),
        "excluded_loss": dict(zip(singly, without[1:], strict=True)),
    }
    irreps = [
        {"step": step, "irrep": name} | {key: values.get(name) for key, values in by_irrep.items()}
        for name in means.spectrum.names
    ]
    return [{"step": step} | history], [{"step": step} | progress], irreps


def _table(rows: list[Row]) -> pd.DataFrame:
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    return pd.DataFrame(
        {
            name: values if name in ("step", "irrep") else np.array(values, np.float64)
            for name, values in columns.items()
        }
    )
