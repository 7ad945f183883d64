"""A network's mean activations, and the shares of variance that follow from them."""

from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.causal.scoring import as_score
from grokscope.analyses.causal.whole_table import NOT_FINITE
from grokscope.analyses.irreps.characters import Characters
from grokscope.analyses.irreps.spectrum import Spectrum, as_float64, ratio
from grokscope.analyses.irreps.whole.sums import sum_over_pairs
from grokscope.errors import GrokscopeError
from grokscope.models.network import Network

HIDDEN = ("hidden_a", "hidden_b", "hidden_ab")


class ActivationMeans:
    def __init__(
        self,
        network: Network,
        spectrum: Spectrum,
        train_mask: Bool[np.ndarray, "n n"] | None = None,
    ) -> None:
        self.network, self.spectrum, self.train_mask = network, spectrum, train_mask
        self.readout = network.readout()
        self.order = n = network.classes
        table = spectrum.table
        first = network.run(table[0, :1], table[0, :1])
        self.neuron_count = h = first.hidden.shape[1]

        sums = sum_over_pairs(network, table, h)
        if not sums.logit_energy.isfinite():
            raise GrokscopeError(NOT_FINITE)

        is_train = np.zeros((n, n), bool) if train_mask is None else train_mask
        totals = [
            [sums.loss.numpy()[side].sum(), sums.is_right.numpy()[side].sum(), side.sum()]
            for side in (~is_train, is_train)
        ]
        self.score = as_score(as_float64(totals), has_split=train_mask is not None)
        hidden, pre = sums.hidden, sums.pre
        self.is_right: Bool[np.ndarray, "n n"] = sums.is_right.numpy()
        self.right_logits: Float[Tensor, "a b"] = sums.right_logits
        self.logit_energy = sums.logit_energy
        self.logit_means: Float[Tensor, "ab c"] = sums.logits / n
        self.mean: Float[Tensor, "h"] = hidden[0].mean(0) / n
        self.parts: dict[str, Float[Tensor, "n h"]] = dict(
            zip(HIDDEN, hidden / n - self.mean, strict=True)
        )
        """What a, b and ab each add to the neurons' mean. The three are orthogonal."""
        self.mean_input: Float[Tensor, "h"] = pre[0].mean(0) / n
        self.inputs: Float[Tensor, "2 n h"] = (pre - pre.mean(1, keepdim=True)) / n
        self.variation: Float[Tensor, "h"] = sums.squares - n**2 * self.mean.square()
        self.variation.clamp_(min=0)

    @cached_property
    def pairs(self) -> Examples:
        return Examples.of_table(self.spectrum.group.table, self.train_mask)

    @cached_property
    def characters(self) -> Characters:
        return Characters.on_group(self.spectrum, self.logit_means, self.logit_energy)

    @cached_property
    def logit_similarity(self) -> dict[str, float]:
        """By irrep, the cosine between χ(a b c⁻¹) and the logits, centred over c."""
        return dict.fromkeys(self.spectrum.names, 0.0) | self.characters.similarities

    @property
    def key_irreps(self) -> list[str]:
        return self.characters.key_irreps

    @cached_property
    def weights(self) -> dict[str, Float[Tensor, "n k"]]:
        """Those of W_a, W_b and W_U that are known, each with a row for every element."""
        found = dict(zip(("W_a", "W_b"), self.network.embeddings or (), strict=False))
        found |= {"W_U": self.readout.W_U.T} if self.readout else {}
        return {name: matrix.double() for name, matrix in found.items()}

    @cached_property
    def energies(self) -> dict[str, Float[Tensor, "irreps k"]]:
        """By place, each irrep's squared norm in each column or neuron."""
        found = {name: self.spectrum.energy(w) for name, w in self.weights.items()}
        for name, part in self.parts.items() if self.neuron_count else ():
            found[name] = self.order * self.spectrum.energy(part)
        return found

    @cached_property
    def fve(self) -> dict[str, dict[str, float]]:
        """By place and then by irrep, the fraction of variance explained."""
        return {
            name: self._by_irrep(
                ratio(energy.sum(1), (self.variation if name in HIDDEN else energy).sum())
            )
            for name, energy in self.energies.items()
        }

    @cached_property
    def chance(self) -> dict[str, dict[str, float]]:
        """The mean of `fve` over all ways to shuffle the elements, on each side separately."""
        n, ranks = self.order, self.spectrum.ranks
        shares = dict.fromkeys(self.weights, ranks / n)
        if self.neuron_count:
            spread = torch.cat([ranks.new_zeros(1), ranks[1:] / (n - 1)])
            left, right = (sum(self.fve[name].values()) for name in HIDDEN[:2])
            totals = left, right, (1 - left - right) / max(n - 1, 1)
            shares |= {name: total * spread for name, total in zip(HIDDEN, totals, strict=True)}
        return {name: self._by_irrep(share) for name, share in shares.items()}

    def _by_irrep(self, values: Float[Tensor, "irreps"]) -> dict[str, float]:
        return dict(zip(self.spectrum.names, values.tolist(), strict=True))
