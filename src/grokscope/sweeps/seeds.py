"""Whether the seed of the weights or that of the split decides which parts are learned.

Take the number of parts on which two runs disagree. If it is d on average between runs that share
no seed, and d' between those that share one, then that seed decides 1 - d'/d of the variance.
"""

import numpy as np
from jaxtyping import Bool, Float, Int

from grokscope.sweeps.estimates import with_error
from grokscope.sweeps.result import Influence, Seeds

_SHUFFLES = 999
_MOST_RUNS = 400


def influences(
    learned: Bool[np.ndarray, "runs parts"],
    seeds: Int[np.ndarray, "runs"],
    split_seeds: Int[np.ndarray, "runs"],
) -> Seeds | None:
    """Return each seed's share of the variance, if the seeds are crossed and the runs differ."""
    chosen = np.random.default_rng(0).permutation(len(learned))[:_MOST_RUNS]
    x, seeds, split_seeds = learned[chosen].astype(float), seeds[chosen], split_seeds[chosen]
    distances = x @ (1 - x).T + (1 - x) @ x.T
    weights = _influence(distances, seeds, split_seeds)
    split = _influence(distances, split_seeds, seeds)
    return Seeds(weights=weights, split=split) if weights and split else None


def _share(distances: Float[np.ndarray, "runs runs"], own: np.ndarray, other: np.ndarray) -> float:
    is_same, is_apart = own[:, None] == own, other[:, None] != other
    sharing, unrelated = distances[is_same & is_apart], distances[~is_same & is_apart]
    return (
        float(1 - sharing.mean() / unrelated.mean()) if len(sharing) and unrelated.any() else np.nan
    )


def _influence(distances: np.ndarray, own: np.ndarray, other: np.ndarray) -> Influence | None:
    if np.isnan(share := _share(distances, own, other)):
        return None
    # If this seed did nothing, its labels could be shuffled among runs that share the other.
    rng, places, as_large = np.random.default_rng(0), np.argsort(other, kind="stable"), 0
    for _ in range(_SHUFFLES):
        shuffled = np.empty_like(own)
        shuffled[places] = own[np.lexsort((rng.random(len(own)), other))]
        as_large += not _share(distances, shuffled, other) < share - 1e-12

    # The jackknife leaves out one value of each seed in turn, and their variances add.
    variance, freedom = 0.0, len(own)
    for factor in own, other:
        kept = [factor != level for level in np.unique(factor)]
        without = [_share(distances[np.ix_(one, one)], own[one], other[one]) for one in kept]
        variance += (len(kept) - 1) * float(np.var(without))
        freedom = min(freedom, len(kept) - 1)
    error = None if np.isnan(variance) else variance**0.5
    estimate = with_error(max(share, 0), error, freedom, len(own), 0, 1)
    return Influence(share=estimate, p_value=(as_large + 1) / (_SHUFFLES + 1))
