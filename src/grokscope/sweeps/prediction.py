"""How early the final irreps can be told, judged on seeds that the predictor has not seen.

At each step, a ridge regression with positive weights predicts whether a run will learn an irrep
from that irrep's clues in it. Runs are only compared on the same irrep, so knowing that `sign` is
common earns nothing.
"""

from collections.abc import Sequence

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

from grokscope.results import Estimate
from grokscope.sweeps.result import Forecast, Prediction

FEWEST_SEEDS = 5

_MOST_RUNS = 200
_FOLDS = 10
_RESAMPLES = 400
_RELIABLE = 0.9


def predict(
    steps: Sequence[int],
    predictors: Float[np.ndarray, "runs steps irreps clues"],
    learned: Bool[np.ndarray, "runs irreps"],
    seeds: Int[np.ndarray, "runs 2"],
) -> Prediction | None:
    """None if the seeds are too few, or all learn the same."""
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(learned))[:_MOST_RUNS]
    varies = learned[chosen].any(0) & ~learned[chosen].all(0)
    if not varies.any():
        return None
    predictors, learned = (
        np.nan_to_num(predictors[chosen][:, :, varies]),
        learned[chosen][:, varies],
    )
    folds = np.stack(
        [np.unique(one, return_inverse=True)[1] % _FOLDS for one in seeds[chosen].T], 1
    )
    # Runs that start from the same weights are not independent, so they are resampled together.
    unit = seeds[chosen, 0 if np.ptp(seeds[chosen, 0]) else 1]
    levels, level = np.unique(unit, return_inverse=True)
    if len(levels) < FEWEST_SEEDS:
        return None
    resamples = rng.multinomial(len(levels), np.full(len(levels), 1 / len(levels)), _RESAMPLES)[
        :, level
    ]
    forecasts = [
        Forecast(step=step, auc=_auc(_scores(predictors[:, i], learned, folds), learned, resamples))
        for i, step in enumerate(steps)
    ]
    return Prediction(
        forecasts=forecasts,
        above_chance_from=_from_then_on(
            steps, [(f.auc.interval or (0,))[0] > 0.5 for f in forecasts]
        ),
        reliable_from=_from_then_on(steps, [f.auc.value >= _RELIABLE for f in forecasts]),
    )


def _scores(predictors: np.ndarray, learned: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each run's, from a fit to runs that share neither of its seeds. A fixed one is no clue."""
    x = (predictors - predictors.mean(0)) / (predictors.std(0) + 1e-12)  # needs no labels
    folds, scores = folds[:, np.ptp(folds, axis=0) > 0], np.zeros(learned.shape)
    for fold in np.unique(folds, axis=0):
        is_test, is_train = (folds == fold).all(1), (folds != fold).all(1)
        if is_train.any():
            inputs = (x[is_train] - x[is_train].mean(0)).reshape(-1, x.shape[-1])
            penalty = np.eye(x.shape[-1]) * len(inputs) ** 0.5
            targets = np.r_[learned[is_train].ravel(), np.zeros(len(penalty))]
            weights, _ = scipy.optimize.nnls(np.vstack([inputs, penalty]), targets)
            scores[is_test] = x[is_test] @ weights / (np.linalg.norm(weights) + 1e-12)
    return scores


def _auc(scores: np.ndarray, learned: np.ndarray, resamples: np.ndarray) -> Estimate:
    """The interval is from resampling whole seeds."""
    is_pair = learned[:, None] & ~learned
    wins = ((np.sign(scores[:, None] - scores) + 1) / 2 * is_pair).sum(-1)
    won, played = (((resamples @ one) * resamples).sum(1) for one in (wins, is_pair.sum(-1)))
    low, high = np.quantile(won[played > 0] / played[played > 0], [0.025, 0.975])
    return Estimate(value=wins.sum() / is_pair.sum(), interval=(low, high), count=len(scores))


def _from_then_on(steps: Sequence[int], holds: Sequence[bool]) -> int | None:
    return next((step for i, step in enumerate(steps) if all(holds[i:])), None)
