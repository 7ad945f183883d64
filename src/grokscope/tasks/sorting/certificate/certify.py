"""The proof's scope, its bound over all lists, and real failures where it has gaps."""

import itertools
import math

import numpy as np

from grokscope.tasks.sorting.analysis.accuracy import failures, sorts
from grokscope.tasks.sorting.analysis.result import Failure, SortingCertificate
from grokscope.tasks.sorting.certificate.proof import Proof, UnprovenCases, cost, prove
from grokscope.tasks.sorting.lists import Lists, ListSampler
from grokscope.tasks.sorting.sorter import Sorter

_COST, _DEEP_COST = 2e9, 2e11  # seconds, and minutes
_TOKENS = 400_000  # to spend on the search for counterexamples
_ORDERS = 120


def certify(sorter: Sorter, sampler: ListSampler, *, deep: bool = False) -> SortingCertificate:
    if reason := _obstacle(sorter, sampler, deep):
        return SortingCertificate(reason=reason)
    proofs = [prove(sorter, length, sampler.values) for length in sampler.lengths]
    covered = [
        math.perm(sampler.values, n) / sampler.values**n if sampler.repeats else 1
        for n in sampler.lengths
    ]
    pairs = list(zip(proofs, covered, strict=True))
    found = (_counterexamples(sorter, proof, sampler.values) for proof in reversed(proofs))
    return SortingCertificate(
        lower_bound=min(_rounded_down(proof.share * share) for proof, share in pairs),
        unrefined=min(_rounded_down(proof.unrefined * share) for proof, share in pairs),
        by_step=[_rounded_down(share * covered[-1]) for share in proofs[-1].by_step],
        counterexamples=next(filter(None, found), []),
        reason="The proof counts every list with a repeat as wrong." if sampler.repeats else None,
    )


def _obstacle(sorter: Sorter, sampler: ListSampler, deep: bool) -> str | None:
    blocks = sorter.model.layers
    if len(blocks) != 1:
        return f"The proof needs exactly one layer, and this model has {len(blocks)}."
    if blocks[0].mlp:
        return "The proof needs logits that are a sum over the tokens, and an MLP mixes them."
    if len(blocks[0].attn.W_Q) > 1:
        return "The proof needs a single head, as it multiplies out one softmax's denominator."
    if sampler.length > sampler.values:
        return "The proof covers lists without repeats, and at this length there are none."
    terms = sum(cost(length, sampler.values) for length in sampler.lengths)
    if terms > (_DEEP_COST if deep else _COST):
        remedy = "That is beyond its budget" if terms > _DEEP_COST else "Ask for it with --deep"
        return f"The proof would take about {terms:.0e} terms at this size. {remedy}."
    return None


def _rounded_down(share: float) -> float:
    """Counting in float64 rounds too."""
    return share if share == 1 else max(0.0, math.floor(share * 1e10 - 0.01) / 1e10)


def _counterexamples(sorter: Sorter, proof: Proof, values: int) -> list[Failure]:
    """Complete the unproven cases to sets, and run the model on each in many orders."""
    if not proof.gaps:
        return []
    n, rng = proof.length, np.random.default_rng(0)
    if math.factorial(n) <= _ORDERS:
        orders = np.array([*itertools.permutations(range(n))])
    else:
        orders = rng.permuted(np.tile(np.arange(n), (8, 1)), axis=1)
    wanted = max(1, _TOKENS // (n * len(orders)))
    sets = np.concatenate([_completed(gap, n, wanted) for gap in proof.gaps])
    sets = np.unique(sets[rng.permutation(len(sets))[:wanted]], axis=0)
    lists = rng.permutation(sets)[:, orders]
    wrong = ~sorts(sorter, lists.reshape(-1, n)).reshape(lists.shape[:2])
    return failures(sorter, lists[np.arange(len(lists)), wrong.argmax(1)][wrong.any(1)])


def _completed(gap: UnprovenCases, length: int, most: int) -> Lists:
    """With the nearest values on either side, which are the likeliest to distract the head."""
    runs = gap.runs[:most]
    above = np.arange(1, length - gap.first - runs.shape[1] + 1)
    return np.hstack([runs[:, :1] + np.arange(-gap.first, 0), runs, runs[:, -1:] + above])
