"""A proof that an MLP gets a pair right, without computing all of that pair's wrong logits.

The idealised network has the same neurons, but each writes only in a few irreps. A pair is proven
if its margin there, which `margins` bounds, exceeds what the idealisation omits and what rounding
could change. For given irreps, the cost is a multiple of n² times the width.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analyses.causal.scoring import pair_blocks
from grokscope.analyses.irreps.accounts.folded_weights import FoldedWeights
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.analyses.proofs.groups.idealised import IdealisedNetwork
from grokscope.analyses.proofs.groups.margins import Margins
from grokscope.analyses.proofs.groups.rounding import RoundingBound
from grokscope.models.mlp import MLP

_BUDGET, _BUDGET_WITH_HARMONICS = 48, 72  # numbers that a neuron may write, on average
_MOST_HARMONICS = 8
_SAMPLE = 1024  # pairs that tune the bounds, which are sound whatever those are
_OWN_ERROR = 1e-7  # this proof's, as a share of the logits: irreps are checked only to 1e-8


class Proof(NamedTuple):
    proven: Bool[np.ndarray, "n n"]
    idealised: int
    """The number of pairs that are proven for the network idealised to its key irreps."""
    lost_to_rounding: int
    """The number of pairs that only the allowance for rounding leaves unproven there."""


class Bounds(NamedTuple):
    """For each pair, the right answer's least lead in the idealised network, and its two debits."""

    margin: Float[Tensor, "pairs"]
    omitted: Float[Tensor, "pairs"]
    rounding: Float[Tensor, "pairs"]

    @property
    def lead(self) -> Float[Tensor, "pairs"]:
        """A lower bound on the lead in the real network, as it runs."""
        return self.margin - self.omitted - self.rounding


class Prover:
    """The bounds that follow from one idealisation of a network."""

    def __init__(self, model: MLP, means: ActivationMeans, ideal: IdealisedNetwork) -> None:
        self._network, self._ideal = FoldedWeights.of(model).network(), ideal
        x, y = torch.from_numpy(np.random.default_rng(0).integers(means.order, size=(2, _SAMPLE)))
        phis = ideal.phis(self._network.neurons(x, y).post, x, y)
        self._margins = Margins(means.spectrum.group, [part.rho for part in ideal.parts], phis)
        self._rounding = RoundingBound(model)
        typical = (means.mean.square() + means.variation / means.order**2).sqrt()
        self._own_error = _OWN_ERROR * typical @ model.W_U.abs().amax(1)

    def bounds(self, x: Tensor, y: Tensor, *, is_lazy: bool = False) -> Bounds:
        """A lazy margin may be lower, but exceeds the same debits, alone and together."""
        hidden = self._network.neurons(x, y).post
        omitted = self._ideal.omitted(hidden, x, y)
        # The right logit can fall, and a wrong one rise.
        rounding = 2 * self._rounding.bound(hidden, x, y) + self._own_error
        needed = torch.stack([rounding, omitted, omitted + rounding]) if is_lazy else None
        margin = self._margins.least(self._ideal.phis(hidden, x, y), needed)
        return Bounds(margin, omitted, rounding)


def prove(model: MLP, means: ActivationMeans) -> Proof:
    """Try each idealisation in turn on the pairs that are not yet proven."""
    n = means.order
    proven, idealised, lost = np.full((n, n), n == 1), int(n == 1), 0
    for attempt, prover in enumerate(provers(model, means)):
        if attempt and not _proves_any_of_a_sample(prover, ~proven):
            continue
        for x, y in pair_blocks(~proven):
            bounds = prover.bounds(x, y, is_lazy=True)
            proven[x, y] = is_proven = bounds.lead > 0
            if not attempt:
                idealised += int((bounds.margin > bounds.rounding).sum())
                lost += int(((bounds.margin > bounds.omitted) & ~is_proven).sum())
        if proven.all():
            break
    return Proof(proven, idealised, lost)


def provers(model: MLP, means: ActivationMeans) -> Iterator[Prover]:
    """Idealise to the key irreps, and then also to the harmonics that the neurons write most."""
    layer, spectrum, key = FoldedWeights.of(model), means.spectrum, means.key_irreps
    written = spectrum.energy(layer.unembed.T) @ means.variation
    ranked = [spectrum.names[i] for i in written.argsort(descending=True).tolist()]
    harmonics = [name for name in ranked if name not in ("trivial", *key)][:_MOST_HARMONICS]
    for irreps, budget, omits_one_sided in [
        (key, _BUDGET, False),
        ([*key, *harmonics], _BUDGET_WITH_HARMONICS, True),
        (key, _BUDGET, True),
    ]:
        ideal = IdealisedNetwork(layer, means, irreps, budget, omits_one_sided=omits_one_sided)
        if not ideal.parts:
            return
        yield Prover(model, means, ideal)


def _proves_any_of_a_sample(prover: Prover, pairs: Bool[np.ndarray, "n n"]) -> bool:
    sample = np.random.default_rng(0).permutation(np.argwhere(pairs))[: _SAMPLE // 4]
    return bool((prover.bounds(*torch.from_numpy(sample).T).lead > 0).any())
