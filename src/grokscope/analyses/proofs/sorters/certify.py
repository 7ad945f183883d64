"""The proof's scope, its bound over all lists, and real failures where it has gaps."""

import itertools
import math
from fractions import Fraction

import numpy as np

from grokscope.analyses.proofs.sorters.cases import UnprovenCases
from grokscope.analyses.proofs.sorters.proof import Proof, cost, prove
from grokscope.analyses.proofs.sorters.rounding import Rounding, RoundingError
from grokscope.analyses.sorting.accuracy import failures
from grokscope.analyses.sorting.result import Failure, SortingCertificate
from grokscope.models.layers import Variant
from grokscope.results import at_least
from grokscope.tasks.sequences.sorting.lists import Lists, ListSampler
from grokscope.tasks.sequences.sorting.sorter import Sorter, sorts

_COST, _DEEP_COST = 2e9, 2e11  # seconds, and minutes
_TOKENS = 400_000  # to spend on the search for counterexamples
_ORDERS = 120


def certify(sorter: Sorter, sampler: ListSampler, *, deep: bool = False) -> SortingCertificate:
    if reason := _obstacle(sorter, sampler, deep):
        return SortingCertificate(reason=reason)
    rounding = Rounding.of(sorter.model.W_E.dtype)
    try:
        proofs = [
            prove(sorter, length, sampler.values, rounding, deep=deep) for length in sampler.lengths
        ]
    except RoundingError as error:
        return SortingCertificate(reason=f"The model's rounding cannot be bounded: {error}.")

    def share(sets: int, length: int) -> Fraction:
        return Fraction(sets * math.factorial(length), sampler.count(length))

    bound = rounded_down(min(share(proof.proven, proof.length) for proof in proofs))
    if sorter.forward_pass == "sampled":
        return SortingCertificate(
            reason="No proof is claimed for the module, which was compared with the rebuilt "
            "transformer on a sample only. The rebuilt transformer provably sorts at least "
            f"{at_least(bound)} of all lists{' without repeats' * (not sampler.repeats)}: analyse "
            "the module's state_dict() for that proof."
        )
    found = (_counterexamples(sorter, proof) for proof in reversed(proofs))
    return SortingCertificate(
        lower_bound=bound,
        unrefined=rounded_down(min(share(proof.unrefined, proof.length) for proof in proofs)),
        by_step=[rounded_down(share(sets, sampler.length)) for sets in proofs[-1].by_step],
        counterexamples=next(filter(None, found), []),
        reason="The proof counts every list with a repeat as wrong." if sampler.repeats else None,
    )


def rounded_down(share: Fraction) -> float:
    """Return the largest float that is not above an exact share."""
    nearest = float(share)
    return nearest if nearest <= share else math.nextafter(nearest, 0)


def _obstacle(sorter: Sorter, sampler: ListSampler, deep: bool) -> str | None:
    if sorter.forward_pass == "different":
        return "There is no proof, as it would be about another network than the module."
    blocks = sorter.model.layers
    if len(blocks) != 1:
        return f"The proof needs exactly one layer, and this model has {len(blocks)}."
    if sorter.model.variant._replace(attention_scale=None) != Variant():
        return "The proof needs the usual causal attention, with any LayerNorm before it."
    if blocks[0].mlp:
        return "The proof needs logits that are a sum over the tokens, and an MLP mixes them."
    if sampler.length > sampler.values:
        return "The proof covers lists without repeats, and at this length there are none."
    heads = len(blocks[0].attn.W_Q)
    terms = sum(cost(length, sampler.values, heads) for length in sampler.lengths)
    if terms > (_DEEP_COST if deep else _COST):
        remedy = "That is beyond its budget" if terms > _DEEP_COST else "Ask for it with --deep"
        return f"The proof would take about {terms:.0e} terms at this size. {remedy}."
    return None


def _counterexamples(sorter: Sorter, proof: Proof) -> list[Failure]:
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
    """Complete each run with the nearest values, which are the likeliest to distract a head."""
    runs = gap.runs[:most]
    above = np.arange(1, length - gap.first - runs.shape[1] + 1)
    return np.hstack([runs[:, :1] + np.arange(-gap.first, 0), runs, runs[:, -1:] + above])
