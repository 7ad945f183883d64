"""The events of a run, found by the rules in docs/methods.md. None means never."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from grokscope.results import SOLVED
from grokscope.tasks.group.analysis.result import Dynamics, Spike

LEARNED_SIMILARITY = 0.05
"""The authors' threshold for the order in which irreps are learned."""

_SETTLED = 1.05  # the weights' squared norm, over its lowest from then on
_SPIKE, _BASELINE = 10, 10  # train loss, over the median of this many measurements before
_PLATEAU_SPAN, _PLATEAU_FALL, _SECOND_FALL = 1.25, 1.5, 5


def find_dynamics(
    order: int, history: pd.DataFrame, progress: pd.DataFrame, learned: dict[str, int | None]
) -> Dynamics:
    curves, weights = history.set_index("step"), progress.set_index("step").squared_weights.dropna()
    memorised = _first(curves.train_accuracy >= SOLVED)
    generalised = _first(curves.test_accuracy >= SOLVED)
    formation = cleanup = stable = None
    if memorised is not None:
        if generalised is not None:
            falling = curves.test_loss.loc[memorised:generalised]
            cleanup = _from_then_on(falling < math.log(order))
            later = weights.loc[generalised:]
            stable = _first((later <= _SETTLED * later[::-1].cummin()[::-1]).iloc[:-1])
        between = weights.loc[memorised:cleanup]
        peak = _first(between > between.shift(-1))
        formation = memorised if peak is None else peak
    return Dynamics(
        memorised=memorised,
        generalised=generalised,
        circuit_formation=formation,
        cleanup=cleanup,
        stable=stable,
        second_grokking=None if generalised is None else _second_fall(curves.loc[generalised:]),
        spikes=_spikes(curves.train_loss.dropna()),
        learned=learned,
    )


def learning_steps(irrep_history: pd.DataFrame, irreps: Sequence[str]) -> dict[str, int | None]:
    curves = irrep_history.pivot(index="step", columns="irrep", values="logit_similarity")
    return {name: _from_then_on(curves[name] > LEARNED_SIMILARITY) for name in irreps}


def _first(holds: pd.Series) -> int | None:
    return int(holds.index[int(holds.argmax())]) if holds.any() else None


def _from_then_on(holds: pd.Series) -> int | None:
    return _first(holds[::-1].cummin()[::-1])


def _second_fall(curves: pd.DataFrame) -> int | None:
    """The end of a plateau in test loss that a steep fall follows."""
    steps, best = curves.index.to_numpy(), curves.test_loss.cummin().to_numpy()

    def at(times: np.ndarray) -> np.ndarray:
        return np.asarray(best[np.searchsorted(steps, times, side="right") - 1])

    began = steps / _PLATEAU_SPAN
    is_flat = (began >= steps[0]) & (at(began) < _PLATEAU_FALL * best)
    ends = steps[is_flat & (at(steps * _PLATEAU_SPAN) * _SECOND_FALL < best)]
    return int(ends[ends <= ends[0] * _PLATEAU_SPAN][-1]) if len(ends) else None


def _spikes(loss: pd.Series) -> list[Spike]:
    steps, values = loss.index.to_numpy(), loss.to_numpy()
    limits = _SPIKE * loss.rolling(_BASELINE, min_periods=1).median().shift().to_numpy()
    spikes, end = [], 0
    for start in np.flatnonzero(values > limits).tolist():
        if start < end:
            continue
        calm = np.flatnonzero(values[start:] <= limits[start])
        end = start + int(calm[0]) if len(calm) else len(values)
        recovered = int(steps[end]) if len(calm) else None
        spikes.append(
            Spike(step=steps[start], train_loss=values[start:end].max(), recovered=recovered)
        )
    return spikes
