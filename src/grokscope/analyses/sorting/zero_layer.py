"""A model with no layers is a table from the last token and its position to the next token."""

import math

import numpy as np
import torch
from jaxtyping import Float

from grokscope.analyses.sorting.result import ZeroLayer
from grokscope.tasks.sequences.sorting.lists import ListSampler
from grokscope.tasks.sequences.sorting.sorter import Sorter


def transitions(length: int, values: int, repeats: bool) -> Float[np.ndarray, "step last next"]:
    """Return the probability of each (last, next) pair in a sorted list. The last row is MID."""
    n, x = length, np.arange(values)
    chances = np.zeros((n, values + 1, values))
    for t in range(n):
        if repeats:  # choose the first t values: `last` is their largest, `next` the others' least
            below = _log(((x + 1) / values) ** t - (x / values) ** t)
            above = _log((1 - x / values) ** (n - t) - (1 - (x + 1) / values) ** (n - t))
            above += math.log(math.comb(n, t))
        else:
            below = _log(np.array([math.comb(q, max(t - 1, 0)) for q in range(values)], float))
            above = _log(np.array([math.comb(y, n - t - 1) for y in range(values)][::-1], float))
            above -= math.log(math.comb(values, n))
        if t == 0:
            chances[0, values] = np.exp(above)
            continue
        chances[t, :values] = np.exp(np.where(x[:, None] < x, below[:, None] + above, -np.inf))
        if repeats:  # whatever does not move on stays
            chances[t, x, x] = (chances[t - 1].sum(0) - chances[t, :values].sum(1)).clip(0)
    return chances


def lookup_table(
    sorter: Sorter, sampler: ListSampler
) -> tuple[Float[np.ndarray, "pos last vocab"], Float[np.ndarray, "pos last next"]]:
    """Return the model's probabilities and each (last, next) pair's frequency, by position."""
    shortest, model = sampler.lengths[0], sorter.model
    counts = np.zeros((2 * sampler.length - shortest, sampler.values + 1, sampler.values))
    for n in sampler.lengths:
        counts[n - shortest :][:n] += transitions(n, sampler.values, sampler.repeats) / n
    last = torch.tensor([*range(sampler.values), sorter.mid], device="cpu")
    tokens = last[:, None].expand(-1, sorter.offset + 2 * sampler.length)  # each at every position
    logits = model(tokens)[:, sorter.offset + shortest :].transpose(0, 1).contiguous()
    return logits.softmax(-1).numpy(), counts / len(sampler.lengths)


def zero_layer(sorter: Sorter, sampler: ListSampler) -> ZeroLayer:
    probabilities, counts = lookup_table(sorter, sampler)
    chosen = probabilities.argmax(-1)[..., None] == np.arange(probabilities.shape[-1])
    known = counts if sorter.model.n_ctx else counts.sum(0)
    votes = (chosen * (counts.sum(-1, keepdims=True) + 1e-300)).sum(0)
    return ZeroLayer(
        accuracy=(counts * chosen[..., : sampler.values]).sum(),
        optimum=known.max(-1).sum(),
        successors=votes.argmax(-1).tolist(),
    )


def _log(x: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(x))
