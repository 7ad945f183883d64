"""How early the final parts can be predicted, judged on seeds that the predictor has not seen.

At each step, a ridge regression with positive weights predicts whether a run will learn a part
from its measures at that step. Runs are only compared on the same part, so knowing that one is
common does not raise the score.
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
    predictors: Float[np.ndarray, "runs steps parts measures"],
    learned: Bool[np.ndarray, "runs parts"],
    seeds: Int[np.ndarray, "runs 2"],
) -> Prediction | None:
    """Score the prediction at each step. None if the seeds are few or all learn the same."""
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(learned))[:_MOST_RUNS]
    varies = learned[chosen].any(0) & ~learned[chosen].all(0)
    if not varies.any():
        return None
    predictors = np.nan_to_num(predictors[chosen][:, :, varies])
    learned = learned[chosen][:, varies]
    folds = np.stack(
        [np.unique(one, return_inverse=True)[1] % _FOLDS for one in seeds[chosen].T], 1
    )
    # Runs that start from the same weights are not independent, so they are resampled together.
    unit = seeds[chosen, 0 if np.ptp(seeds[chosen, 0]) else 1]
    levels, level = np.unique(unit, return_inverse=True)
    if len(levels) < FEWEST_SEEDS:
        return None
    chances = np.full(len(levels), 1 / len(levels))
    resamples = rng.multinomial(len(levels), chances, _RESAMPLES)[:, level]
    forecasts = [
        Forecast(
            step=step, auc=_auc(_held_out(predictors[:, i], learned, folds), learned, resamples)
        )
        for i, step in enumerate(steps)
    ]
    return Prediction(
        forecasts=forecasts,
        above_chance_from=_from_then_on(
            steps, [(f.auc.interval or (0,))[0] > 0.5 for f in forecasts]
        ),
        reliable_from=_from_then_on(steps, [f.auc.value >= _RELIABLE for f in forecasts]),
    )


def _held_out(predictors: np.ndarray, learned: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Score each run by a fit to the runs that share none of its varying seeds."""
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
    """Return the area under the ROC curve, with an interval from resampling whole seeds."""
    is_pair = learned[:, None] & ~learned
    right = ((np.sign(scores[:, None] - scores) + 1) / 2 * is_pair).sum(-1)
    won, pairs = (((resamples @ one) * resamples).sum(1) for one in (right, is_pair.sum(-1)))
    low, high = np.quantile(won[pairs > 0] / pairs[pairs > 0], [0.025, 0.975])
    return Estimate(value=right.sum() / is_pair.sum(), interval=(low, high), count=len(scores))


def _from_then_on(steps: Sequence[int], holds: Sequence[bool]) -> int | None:
    return next((step for i, step in enumerate(steps) if all(holds[i:])), None)
