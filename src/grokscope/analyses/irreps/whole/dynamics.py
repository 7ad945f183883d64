"""The events of a run, found by the rules in docs/reference/methods.md.

An event is None if it never happened, or if the curves do not show when.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from grokscope.analyses.irreps.results.whole import Dynamics, Spike
from grokscope.results import SOLVED

LEARNED_SIMILARITY = 0.05
"""The authors' threshold for the order in which irreps are learned."""

_SETTLED = 0.05  # the weights' squared norm stays within this share of its last value
_SHORTEST_STABLE = 0.1  # of the run
_SPIKE, _BASELINE = 10, 10  # train loss, over the median of this many measurements before
_SPIKE_ACCURACY = SOLVED - 0.02
_PLATEAU_SPAN, _PLATEAU_FALL, _SECOND_FALL = 1.25, 1.5, 5


def find_dynamics(
    order: int,
    history: pd.DataFrame,
    progress: pd.DataFrame,
    learned: dict[str, int | None],
    *,
    is_cross_entropy: bool = True,
) -> Dynamics:
    """Clean-up can be told only if `history` holds the cross-entropy, and not another loss."""
    curves, weights = history.set_index("step"), progress.set_index("step").squared_weights.dropna()
    train, test = (
        curves[[f"{pairs}_loss", f"{pairs}_accuracy"]]
        .dropna()
        .set_axis(["loss", "accuracy"], axis=1)
        for pairs in ("train", "test")
    )
    memorised, generalised = _first(train.accuracy >= SOLVED), _first(test.accuracy >= SOLVED)
    for_good, spikes = _from_then_on(test.accuracy >= SOLVED), _spikes(train)
    formation = cleanup = stable = again = None
    if memorised is not None and generalised is not None:
        if is_cross_entropy:
            cleanup = _cleanup(test.loss.loc[memorised:generalised], order, spikes)
        formation = _formation(weights.loc[memorised:], cleanup or generalised, spikes)
    if generalised is not None:
        again = _second_fall(test.loss.loc[generalised:], spikes)
    if memorised is not None and for_good is not None:
        stable = _stable(weights, max(memorised, for_good), spikes)
    return Dynamics(
        memorised=memorised,
        generalised=generalised,
        generalised_for_good=for_good,
        circuit_formation=formation,
        cleanup=cleanup,
        stable=stable,
        second_grokking=again,
        spikes=spikes,
        learned=learned,
    )


def learning_steps(irrep_history: pd.DataFrame, irreps: Sequence[str]) -> dict[str, int | None]:
    curves = irrep_history.pivot(index="step", columns="irrep", values="logit_similarity")
    return {name: _from_then_on(curves[name] > LEARNED_SIMILARITY) for name in irreps}


def _first(holds: pd.Series) -> int | None:
    return int(holds.index[int(holds.argmax())]) if holds.any() else None


def _from_then_on(holds: pd.Series) -> int | None:
    return _first(holds[::-1].cummin()[::-1])


def _meets_spike(first: float, last: float, spikes: Sequence[Spike]) -> bool:
    """Whether a spike overlaps the steps from `first` to `last`."""
    return any(s.step <= last and (s.recovered is None or first < s.recovered) for s in spikes)


def _formation(weights: pd.Series, before: int, spikes: Sequence[Spike]) -> int | None:
    """Return the step after which the weights first shrink, unless a spike shrinks them."""
    peak = _first(weights > weights.shift(-1))
    if peak is None or peak >= before:
        return None
    return None if _meets_spike(peak, weights.loc[peak:].index[1], spikes) else peak


def _cleanup(test_loss: pd.Series, order: int, spikes: Sequence[Spike]) -> int | None:
    """Return the step at which the test loss falls below a guess's, outside of spikes."""
    calm = test_loss.loc[[not _meets_spike(step, step, spikes) for step in test_loss.index]]
    start = _from_then_on(calm < math.log(order))
    if start is None or start == calm.index[0]:  # it was never seen above
        return None
    last_above = calm.loc[:start].index[-2]
    return None if _meets_spike(last_above, start, spikes) else start


def _stable(weights: pd.Series, earliest: int, spikes: Sequence[Spike]) -> int | None:
    """Return the step from which the weights keep their size, and the loss has no spike."""
    if weights.empty:
        return None
    last = weights.index[-1]
    is_settled = (weights - weights.iloc[-1]).abs() <= _SETTLED * weights.iloc[-1]
    is_calm = np.array([not _meets_spike(step, math.inf, spikes) for step in weights.index])
    start = _from_then_on(is_settled & is_calm & (weights.index >= earliest))
    return start if start is not None and start < (1 - _SHORTEST_STABLE) * last else None


def _second_fall(test_loss: pd.Series, spikes: Sequence[Spike]) -> int | None:
    """Return the end of a plateau in test loss that a steep fall follows, and no spike explains."""
    steps, best = test_loss.index.to_numpy(), test_loss.cummin().to_numpy()

    def at(times: np.ndarray) -> np.ndarray:
        return np.asarray(best[np.searchsorted(steps, times, side="right") - 1])

    began = steps / _PLATEAU_SPAN
    is_flat = (began >= steps[0]) & (at(began) < _PLATEAU_FALL * best)
    ends = steps[is_flat & (at(steps * _PLATEAU_SPAN) * _SECOND_FALL < best)]
    ends = ends[[not _meets_spike(end / _PLATEAU_SPAN, end, spikes) for end in ends]]
    return int(ends[ends <= ends[0] * _PLATEAU_SPAN][-1]) if len(ends) else None


def _spikes(train: pd.DataFrame) -> list[Spike]:
    """Find where the loss jumps, or where a network that had fitted its data loses accuracy."""
    steps, loss = train.index.to_numpy(), train.loss.to_numpy()
    limits = _SPIKE * train.loss.rolling(_BASELINE, min_periods=1).median().shift().to_numpy()
    has_fitted = (train.accuracy >= SOLVED).cummax()
    has_dropped = (has_fitted & (train.accuracy < _SPIKE_ACCURACY)).to_numpy()
    spikes, end = [], 0
    for start in np.flatnonzero((loss > limits) | has_dropped).tolist():
        if start < end:
            continue
        calm = np.flatnonzero((loss[start:] <= limits[start]) & ~has_dropped[start:])
        end = start + int(calm[0]) if len(calm) else len(loss)
        recovered = int(steps[end]) if len(calm) else None
        spikes.append(
            Spike(step=steps[start], train_loss=loss[start:end].max(), recovered=recovered)
        )
    return spikes
