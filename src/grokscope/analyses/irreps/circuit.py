"""`Circuit`: the analyses of a group network that return arrays or take arguments."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import torch
from jaxtyping import Bool, Float

from grokscope.analyses.causal.ablation import Ablation
from grokscope.analyses.causal.scoring import pair_blocks
from grokscope.analyses.irreps.accounts.cosets import Sides, fit_sides
from grokscope.analyses.irreps.results.whole import AblationScore, ablation_table
from grokscope.analyses.irreps.spectrum import spectrum_of
from grokscope.analyses.irreps.whole.ablate import score_ablations
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.analyses.irreps.whole.attention import patterns
from grokscope.analyses.irreps.whole.embeddings import EmbeddingMap, Method, embedding_map
from grokscope.analyses.irreps.whole.matrices import RecoveredMatrices, recover
from grokscope.analyses.irreps.whole.neurons import Neurons, classify
from grokscope.analyses.irreps.whole.paper_ablations import score_paper_ablations
from grokscope.analyses.irreps.wording import Wording
from grokscope.errors import GrokscopeError
from grokscope.groups import Group, Subgroup
from grokscope.models.network import Network
from grokscope.models.renumbered import Renumbered


@dataclass(frozen=True, eq=False)
class LogitSlice:
    """One logit on all pairs, centred over the outputs (figure 3)."""

    output: int
    observed: Float[np.ndarray, "a b"] = field(repr=False)
    predicted: dict[str, Float[np.ndarray, "a b"]] = field(repr=False)
    """By key irrep, χ(a b c⁻¹) times its least-squares weight in all of the logits."""


class Circuit:
    """A group network's parts, as in sections 5 and D of the paper. Get one as `run.circuit`."""

    def __init__(
        self,
        network: Network,
        group: Group,
        train_mask: Bool[np.ndarray, "n n"] | None = None,
        *,
        wording: Wording | None = None,
    ) -> None:
        """Masks are indexed by the group's elements.

        Args:
            network: The model, with its inputs and outputs numbered as the elements are.
            group: The group that it multiplies in.
            train_mask: The pairs that it was trained on, if they are known.
            wording: What sentences call the task and the irreps.
        """
        self.network, self.group, self.train_mask = network, group, train_mask
        self._given_wording = wording

    @cached_property
    def wording(self) -> Wording:
        is_renumbered = isinstance(self.network, Renumbered)
        return self._given_wording or Wording.of(self.group, is_renumbered=is_renumbered)

    @cached_property
    def means(self) -> ActivationMeans:
        return ActivationMeans(self.network, spectrum_of(self.group), self.train_mask)

    def ablate(self, *ablations: Ablation) -> pd.DataFrame:
        """Return a row of loss and accuracy for each ablation. The default is the paper's."""
        if not ablations:
            return ablation_table(score_paper_ablations(self.means))
        if not all(isinstance(one, Ablation) for one in ablations):
            raise GrokscopeError("ablate takes values from grokscope.keep and grokscope.remove.")
        scores = zip(ablations, score_ablations(self.means, ablations), strict=True)
        return ablation_table([AblationScore(name=one.name, **dict(s)) for one, s in scores])

    def logits(self, output: int | None = None) -> LogitSlice:
        """Return one output's logit and the characters' predictions. The default is e."""
        means, n = self.means, self.group.order
        c = self.group.identity if output is None else output
        if c not in range(n):
            raise GrokscopeError(f"The output must be an element from 0 to {n - 1}, not {c!r}.")
        blocks = pair_blocks(np.ones((n, n), bool))
        observed = torch.cat([self._centred_logit(c, a, b) for a, b in blocks]).reshape(n, n)
        spectrum = means.spectrum
        quotients = spectrum.quotients[:, c][spectrum.table]
        predicted = {
            name: spectrum.character_part(means.logit_means, [name])[quotients].numpy()
            for name in means.key_irreps
        }
        return LogitSlice(int(c), observed.double().numpy(), predicted)

    def _centred_logit(self, c: int, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        if (readout := self.means.readout) and self.network.folded_layer():
            weights, bias = (w[..., c] - w.mean(-1) for w in (readout.W_U, readout.b_U))
            return self.network.neurons(a, b).post @ weights + bias  # the other logits are skipped
        logits = self.network.run(a, b).logits
        return logits[:, c] - logits.mean(1)

    def neurons(self) -> Neurons:
        """Return the irrep that each neuron reads, and the one that it writes."""
        return classify(self._with_neurons())

    def neuron_inputs(
        self, neuron: int, *, by_coset: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return what each a and each b adds to a neuron's input, with half of its mean each.

        `by_coset` sorts each side by the cosets on which it is constant, if there are any.
        """
        means = self._with_neurons()
        if neuron not in range(means.neuron_count):
            raise GrokscopeError(f"The neurons are 0 to {means.neuron_count - 1}, not {neuron!r}.")
        left, right = (means.inputs[..., neuron] + means.mean_input[neuron] / 2).numpy()
        if not by_coset:
            return left, right
        h, k = (
            (fit := side[neuron]) and self.group.subgroups[fit.subgroup] for side in self._sides
        )
        left = left[h.right_cosets.ravel()] if h else left
        right = right[k.left_cosets.ravel()] if k else right
        return left, right

    @cached_property
    def _sides(self) -> Sides:
        return fit_sides(self.means, self.neurons())

    def matrices(self, irrep: str) -> RecoveredMatrices:
        """Return ρ(ab) as the neurons hold it, the change of basis, and the map to the logits."""
        return recover(self._with_neurons(), irrep)

    def embedding(
        self,
        matrix: Literal["W_a", "W_b", "W_U"] = "W_a",
        *,
        method: Method = "pca",
        subgroup: Subgroup | None = None,
    ) -> EmbeddingMap:
        """Project the elements onto a plane, with the cosets of `subgroup` or of the best fit."""
        if matrix not in (known := self.means.weights):
            raise GrokscopeError(
                f"This model has no {matrix}. It has: {', '.join(known) or 'none'}."
            )
        if subgroup and subgroup.left_cosets.size != self.group.order:
            raise GrokscopeError(f"That is not a subgroup of {self.group.name}.")
        return embedding_map(self.group, matrix, known[matrix].numpy(), method, subgroup)

    def attention(self) -> Float[np.ndarray, "layer head a b position"]:
        """Return a transformer's attention from the last position."""
        if (pattern := self.attention_patterns) is None:
            raise GrokscopeError("This model has no attention that grokscope can see.")
        return pattern.numpy().copy()

    @cached_property
    def attention_patterns(self) -> torch.Tensor | None:
        return patterns(self.network)

    def _with_neurons(self) -> ActivationMeans:
        if not self.means.neuron_count:
            raise GrokscopeError("This model has no known hidden layer. Name one with `hidden`.")
        return self.means

    def __repr__(self) -> str:
        return f"<Circuit on {self.group.name}>"
