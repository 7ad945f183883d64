"""Controls that untrained and memorising networks fail, though they pass the paper's tests."""

from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analyses.causal.scoring import pair_blocks
from grokscope.analyses.irreps.spectrum import cosine, ratio
from grokscope.analyses.irreps.whole.ablate import score_product_part
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.analyses.irreps.whole.matrices import entries, reconstruct

_SAMPLE = 2**15  # pairs on each side of the split, about
_RIDGE = 1e-8


class Controls:
    """Statistics of the neurons on a sample of training pairs and a sample of test pairs.

    If the split is not known, or all pairs were trained on, it is a random half each.
    """

    def __init__(self, means: ActivationMeans) -> None:
        self._means, n = means, means.order
        rng, train = np.random.default_rng(0), means.train_mask
        self._has_unseen = train is not None and not train.all()
        if train is None or train.all():
            train = rng.permutation(n * n).reshape(n, n) < max(1, n * n // 2)
        table, hidden, draw = means.spectrum.table, means.mean, rng.random((n, n))
        self.samples = [mask & (draw * mask.sum() < _SAMPLE) for mask in (train, ~train)]
        # Row and column shuffles keep it a Latin square, but not one that the network knows.
        shuffled = table[rng.permutation(n)][:, rng.permutation(n)]

        self._grams = hidden.new_zeros(2, len(hidden), len(hidden))
        self._sums, self._counts = hidden.new_zeros(2, n, len(hidden)), hidden.new_zeros(2, n)
        self._shuffled = hidden.new_zeros(n, len(hidden))
        for side, sample in enumerate(self.samples):
            for a, b in pair_blocks(sample):
                varying = means.network.neurons(a, b).post - means.mean
                self._grams[side].addmm_(varying.T, varying)
                self._sums[side].index_add_(0, table[a, b], varying)
                self._counts[side] += torch.bincount(table[a, b], minlength=n)
                alone = means.parts["hidden_a"][a] + means.parts["hidden_b"][b]
                self._shuffled.index_add_(0, shuffled[a, b], varying - alone)

    def probe_r2(self, name: str) -> float | None:
        """Return the test R² of a linear map from neurons to ρ(ab), fitted on training pairs."""
        if not self._counts[1].any():
            return None
        true = entries(self._means, name)
        probe = self._inverse_gram @ (self._sums[0].T @ true)
        # The sum of squares of (truth - prediction), expanded, so that no pair is needed again.
        gain = (2 * (self._sums[1].T @ true) - self._grams[1] @ probe).mul(probe).sum()
        return float(ratio(gain, self._counts[1] @ true.square().sum(1)))

    def chance_cosine(self, name: str) -> float:
        """Return the cosine of the paper's recovery of ρ(ab), against a shuffled table."""
        return cosine(reconstruct(self._means, name, self._shuffled), entries(self._means, name))

    def restricted_to_unseen(self) -> float | None:
        """Return the restricted loss, if ρ(ab) is estimated from unseen pairs alone."""
        means = self._means
        if not (self._has_unseen and means.readout):
            return None
        by_product = ratio(self._sums[1], self._counts[1, :, None])
        return score_product_part(
            means, means.spectrum.project(by_product, means.key_irreps)
        ).loss.all

    @property
    def sample(self) -> Bool[np.ndarray, "n n"]:
        return np.asarray(self.samples[0] | self.samples[1])

    @cached_property
    def _inverse_gram(self) -> Float[Tensor, "h h"]:
        inverse: Tensor = torch.linalg.pinv(self._grams[0], rtol=_RIDGE, hermitian=True)
        return inverse
