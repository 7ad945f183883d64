"""Each account's prediction of the logits, scored on the same pairs."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.causal.scoring import sample_pairs, score_logits
from grokscope.analyses.irreps.accounts import cosets, neuron_by_neuron, rho_sets
from grokscope.analyses.irreps.accounts.folded_weights import FoldedWeights
from grokscope.analyses.irreps.results.accounts import Account, Prediction, RhoSet
from grokscope.analyses.irreps.spectrum import ratio
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.analyses.irreps.whole.neurons import Neurons, classify
from grokscope.models.folded import freeze
from grokscope.models.mlp import MLP
from grokscope.models.network import Network

FITS_SHARE, FITS_ACCURACY = 0.9, 0.99

_SYMMETRIC = 1e-6
_REAL = 0.9  # of the key characters' part of the logits, which irreps of real type must hold
_CONTROL_PAIRS = 4096
_BLOCK = 512  # pairs, whose activations stay in the cache


class NeuronEvidence:
    """A network's neurons, with the cosets and ρ-sets that fit them."""

    def __init__(
        self, means: ActivationMeans, *, with_cosets: bool, most_pairs: int | None = None
    ) -> None:
        self._most_pairs = most_pairs
        self.means, self.group, self.model = means, means.spectrum.group, means.network.mlp()
        self._with_cosets = with_cosets and means.neuron_count > 0

    @cached_property
    def neurons(self) -> Neurons:
        return classify(self.means)

    @cached_property
    def sides(self) -> cosets.Sides | None:
        return cosets.fit_sides(self.means, self.neurons) if self._with_cosets else None

    @cached_property
    def rho_sets(self) -> list[tuple[RhoSet, list[rho_sets.IdealisedNeurons]]] | None:
        """Each key irrep's ρ-set, or None where that account does not apply."""
        if not (self.model and self.sides and self.model.activation == "relu"):
            return None
        layer, inputs = FoldedWeights.of(self.model), np.array(self.neurons.inputs)
        return [
            rho_sets.recover(
                layer,
                self.group,
                self.group.irrep(name),
                np.flatnonzero(inputs == name).tolist(),
                self.sides,
            )
            for name in self.means.key_irreps
        ]

    def applies(self, account: str) -> bool:
        """Whether the account has neurons to build on. Without them its score would say nothing."""
        if account == "cosets":
            return any(map(all, zip(*self.sides or (), strict=True)))
        if account != "rho_sets":
            return True
        parts = {name: self.means.logit_similarity[name] ** 2 for name in self.means.key_irreps}
        real = sum(part for name, part in parts.items() if self.group.irrep(name).type == "real")
        is_found = any(
            ideals and found.symmetry_error < _SYMMETRIC for found, ideals in self.rho_sets or ()
        )
        return is_found and real >= _REAL * sum(parts.values())

    def predictions(self) -> Iterator[tuple[str, int, Prediction]]:
        """Yield each account's name, its number of parameters, and its score."""
        spectrum, key = self.means.spectrum, self.means.key_irreps
        mean = torch.stack([block.sum(0) for block in self._logits]).sum(0) / len(self._pairs[0])
        characters = spectrum.characters[spectrum.mask(key) > 0]
        yield (
            "characters",
            len(key),
            self._score((characters @ mean / characters.square().sum(1)) @ characters),
        )
        if self.rho_sets is not None:
            ideals = [
                one
                for found, ideals in self.rho_sets
                if found.symmetry_error < _SYMMETRIC
                for one in ideals
            ]
            logits = sum((one.logits() for one in ideals), np.zeros(self.group.order))
            count = sum(
                len(ideals) * self.group.irrep(found.irrep).dim for found, ideals in self.rho_sets
            )
            yield "rho_sets", count, self._score(torch.from_numpy(logits))
        if self.model and self.sides:
            layer, count = cosets.idealise(FoldedWeights.of(self.model), self.group, self.sides)
            yield "cosets", count, self._score_network(layer)
        if self.model:
            layer, count = neuron_by_neuron.idealise(self.model, self.means, self.neurons)
            yield "neurons", count, self._score_network(layer)
        yield "symmetry", self.group.order, self._score(mean)

    @cached_property
    def _pairs(self) -> tuple[Tensor, Tensor]:
        a, b = sample_pairs(self.group.order)
        if self._most_pairs is None:
            return a, b
        chosen = np.random.default_rng(0).permutation(len(a))[: self._most_pairs]
        return a[chosen], b[chosen]

    @cached_property
    def _logits(self) -> list[Float[Tensor, "pairs w"]]:
        return [*self._relative_logits(self.means.network)]

    @cached_property
    def _energy(self) -> Float[Tensor, ""]:
        return torch.stack([block.square().sum() for block in self._logits]).sum()

    def _relative_logits(self, network: Network) -> Iterator[Float[Tensor, "pairs w"]]:
        """Yield blocks of centred logits, indexed by w where z = x w y. The right answer is e."""
        table = self.means.spectrum.table
        for x, y in zip(*(torch.split(side, _BLOCK) for side in self._pairs), strict=True):
            logits = network.run(x, y).logits.double()
            yield (logits - logits.mean(1, keepdim=True)).gather(1, table[table[x], y[:, None]])

    def _score_network(self, layer: FoldedWeights) -> Prediction:
        errors, scores = [], []
        for true, block in zip(self._logits, self._relative_logits(layer.network()), strict=True):
            errors.append((true - block).square().sum())
            scores.append(self._score_rows(block))
        return self._prediction(errors, torch.cat(scores))

    def _score(self, predicted: Float[Tensor, "w"]) -> Prediction:
        """Score a prediction that is the same for every pair."""
        row = predicted - predicted.mean()
        errors = [(true - row).square().sum() for true in self._logits]
        return self._prediction(errors, self._score_rows(row[None]))

    def _score_rows(self, logits: Float[Tensor, "pairs w"]) -> Float[Tensor, "pairs 3"]:
        return score_logits(logits, torch.full((len(logits),), self.group.identity, device="cpu"))

    def _prediction(self, errors: list[Tensor], scores: Float[Tensor, "pairs 3"]) -> Prediction:
        share = ratio(self._energy - torch.stack(errors).sum(), self._energy)
        loss, accuracy, _ = scores.mean(0).tolist()
        return Prediction(logit_share=float(share), loss=loss, accuracy=accuracy)


def score_accounts(evidence: NeuronEvidence) -> list[Account]:
    means = evidence.means
    untrained = MLP(evidence.group.order, d_mlp=means.neuron_count or 128)
    control = NeuronEvidence(
        ActivationMeans(freeze(untrained), means.spectrum),
        with_cosets=bool(evidence.sides),
        most_pairs=_CONTROL_PAIRS,
    )
    random = {name: found for name, _, found in control.predictions()}
    return [
        Account.model_validate(
            dict(found)
            | {"name": name, "parameters": count, "random": random[name]}
            | {"fits": found.logit_share >= FITS_SHARE and found.accuracy >= FITS_ACCURACY}
        )
        for name, count, found in evidence.predictions()
        if evidence.applies(name)
    ]
