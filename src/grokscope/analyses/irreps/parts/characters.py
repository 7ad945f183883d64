"""Fit the logits by a group's characters, and tell that from a lookup table. See docs/tasks.md.

One-hot logits are the sum of all irreps' predictions, so a fit alone shows no algorithm. It does if
a few irreps are far stronger than the rest, give the right answers alone, and cannot be spared.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.causal.engine import run
from grokscope.analyses.causal.scoring import score_logits
from grokscope.analyses.irreps.parts.parts import Part
from grokscope.analyses.irreps.results.parts import CharacterFit
from grokscope.analyses.irreps.results.whole import Obstacle
from grokscope.analyses.irreps.whole.activation_means import KEY_SIMILARITY
from grokscope.analyses.irreps.whole.spectrum import ratio
from grokscope.models.network import Network
from grokscope.results import SOLVED

_FAINT = 0.1  # of the largest similarity
_FITS = 0.5  # the least share of the logits that all characters must explain
_UNUSED = 1 / 3  # the least share of one-hot logits that the other irreps must make up
_LEFT_OUT = 0.25  # the other irreps' strength, over the tested ones'
_NEAR_LOOKUP = 0.75  # of the share that all characters explain
_NECESSARY = 0.5  # of a guess's loss
_SECOND_CIRCUIT = 0.5, 0.05  # accuracy without the irreps, and the share of the logit that gives it
_SAME = 0.999  # the cosine at which two irreps predict the same on the values that occur


class Regression:
    """A part's centred logits, regressed on each irrep's prediction. Index 0 is the trivial one."""

    def __init__(self, network: Network, part: Part) -> None:
        self._part, self._irreps = part, [irrep.name for irrep in part.group.irreps]
        columns = torch.from_numpy(part.logits).long()
        logits = run(network, replace(part.examples(), classes=columns)).double()
        self._logits = logits - logits.mean(1, keepdim=True)
        results = part.results.flat[part.sample]
        self._labels = torch.from_numpy(part.logits.searchsorted(part.outputs[results]))
        self._rows = torch.from_numpy(np.unique(results, return_inverse=True)[1])

        # Cells with the same result have the same predictions, so their sums are enough.
        predictions = part.predictions
        sums = torch.zeros_like(predictions[0]).index_add_(0, self._rows, self._logits)
        weighted = (predictions * self._rows.bincount().double().sqrt()[:, None]).flatten(1)
        self._gram, self._products = weighted @ weighted.T, predictions.flatten(1) @ sums.flatten()
        self._energy = self._logits.square().sum()

    @cached_property
    def similarities(self) -> dict[str, float]:
        """By irrep, leaving out those that predict nothing, or only what an earlier one does."""
        norms = self._gram.diagonal().sqrt()
        is_visible = norms > 1e-6 * norms.max()
        is_same = ratio(self._gram, norms[:, None] * norms) > _SAME
        is_visible &= ~(is_same & is_visible).tril(-1).any(1)
        cosines = ratio(self._products, norms * self._energy.sqrt())
        return {self._irreps[i]: float(cosines[i]) for i in range(1, len(norms)) if is_visible[i]}

    def fit(self, unread: Collection[str] = ()) -> CharacterFit:
        """Test the strong irreps, but for those that the embeddings are known not to hold."""
        key = [name for name, value in self.similarities.items() if value > KEY_SIMILARITY]
        least = _FAINT * max(self.similarities.values(), default=0)
        tested = [name for name in key if self.similarities[name] >= least and name not in unread]
        kept = self._predict(tested)
        lookup = self._part.predictions.sum(0)[self._rows]
        lookup_fve = ratio((lookup * self._logits).sum().square(), lookup.square().sum())
        fit = CharacterFit(
            similarities=self.similarities,
            key_irreps=key,
            tested=tested,
            logit_fve=self._share(kept),
            characters_fve=self._share(self._predict([*self.similarities])),
            lookup_fve=float(ratio(lookup_fve, self._energy)),
            sample=len(self._labels),
            kept_accuracy=self._score(kept)[1],
            removed_accuracy=self._score(self._logits - kept)[1],
            obstacle=None,
        )
        return fit.model_copy(update={"obstacle": self._obstacle(fit, kept)})

    def _predict(self, irreps: Sequence[str]) -> Float[Tensor, "cells logits"]:
        """Return the least-squares fit by these irreps and the trivial one."""
        chosen = [0, *map(self._irreps.index, irreps)]
        inverse = torch.linalg.pinv(self._gram[chosen][:, chosen], rtol=1e-10, hermitian=True)
        by_result: Tensor = torch.tensordot(
            inverse @ self._products[chosen], self._part.predictions[chosen], 1
        )
        return by_result[self._rows]

    def _share(self, fitted: Tensor) -> float:
        return float(ratio(fitted.square().sum(), self._energy))

    def _score(self, logits: Tensor) -> tuple[float, float]:
        loss, accuracy, _ = score_logits(logits.clone(), self._labels).mean(0).tolist()
        return loss, accuracy

    def _obstacle(self, fit: CharacterFit, kept: Tensor) -> Obstacle | None:
        if len(self.similarities) < 2:
            return "one_irrep"
        if not fit.tested or fit.characters_fve < _FITS:
            return "insufficient"
        if not self._omits(fit.tested) or fit.lookup_fve >= _NEAR_LOOKUP * fit.characters_fve:
            return "lookup"
        if fit.kept_accuracy < SOLVED:
            return "insufficient"
        rest, index = self._logits - kept, self._labels[:, None]
        other_share = ratio(rest.gather(1, index).sum(), self._logits.gather(1, index).sum())
        (loss, accuracy), (most_accuracy, most_share) = self._score(rest), _SECOND_CIRCUIT
        has_second_circuit = accuracy > most_accuracy and other_share > most_share
        if loss < _NECESSARY * math.log(rest.shape[1]) or has_second_circuit:
            return "unnecessary"
        return None

    def _omits(self, tested: Sequence[str]) -> bool:
        """Whether many irreps are far weaker than these. In a lookup table all are as strong."""
        strengths, sizes = ratio(self._products, self._gram.sum(1)), self._gram.diagonal()
        used = [self._irreps.index(name) for name in tested]
        others = [self._irreps.index(name) for name in self.similarities if name not in tested]
        if sizes[others].sum() < _UNUSED * sizes[others + used].sum():
            return False
        typical = (strengths[others].square() @ sizes[others] / sizes[others].sum()).sqrt()
        return bool(typical < _LEFT_OUT * strengths[used].median())
