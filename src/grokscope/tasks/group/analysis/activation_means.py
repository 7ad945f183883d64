"""One pass of a network over all pairs, and the shares of variance that follow from it.

The pass reduces the hidden layer to three n x h means, over the pairs that share a, b or ab, and
the logits to their mean by ab. So memory never grows as the cube of the order.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.errors import GrokscopeError
from grokscope.models.network import Network
from grokscope.models.parts import NeuronLayer
from grokscope.tasks.group.analysis.compiled import CompiledScorer, is_compiled, with_bias
from grokscope.tasks.group.analysis.scoring import ScoreTotals, row_blocks, score_logits
from grokscope.tasks.group.analysis.spectrum import Spectrum, ratio

KEY_SIMILARITY = 0.005
"""The paper calls an irrep *key* if its logit similarity is above this."""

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
        self.dtype = first.logits.dtype

        self.is_compiled = is_compiled(network)
        logits = (_CompiledLogits if self.is_compiled else _Logits)(network)
        hidden, pre = table.new_zeros(3, n, h).double(), table.new_zeros(2, n, h).double()
        squares, totals = hidden.new_zeros(h), ScoreTotals(train_mask)
        self.is_right: Bool[np.ndarray, "n n"] = np.zeros((n, n), bool)
        self.right_logits: Float[Tensor, "a b"] = first.logits.new_zeros(n, n)
        for rows, a, b in self._blocks():
            ab = table[a, b]
            neurons, scored, right = logits.add(a, b, ab)
            for sums, values in (hidden, neurons.post), (pre, neurons.pre):
                sums[0, rows] = torch.unflatten(values, 0, (-1, n)).sum(1)
                sums[1] += torch.unflatten(values, 0, (-1, n)).sum(0)
            # Within a block, few enough terms share a product to add them in float32.
            hidden[2] += neurons.post.new_zeros(n, h).index_add_(0, ab, neurons.post)
            squares += neurons.post.square().sum(0)
            totals.add(a, b, scored[:, None], [0])
            self.is_right[rows] = scored[:, 1].reshape(-1, n).numpy()
            self.right_logits[rows] = right.reshape(-1, n)
        if not logits.energy.isfinite():
            raise GrokscopeError("The model's logits hold NaN or infinity, so it has no analysis.")

        (self.score,) = totals.scores()
        self.logit_means: Float[Tensor, "ab c"] = logits.means(hidden[2] / n)
        self.logit_energy = logits.energy
        self.mean: Float[Tensor, "h"] = hidden[0].mean(0) / n
        self.parts: dict[str, Float[Tensor, "n h"]] = dict(
            zip(HIDDEN, hidden / n - self.mean, strict=True)
        )
        """What a, b and ab each add to the neurons' mean. The three are orthogonal."""
        self.mean_input: Float[Tensor, "h"] = pre[0].mean(0) / n
        self.inputs: Float[Tensor, "2 n h"] = (pre - pre.mean(1, keepdim=True)) / n
        self.variation: Float[Tensor, "h"] = (squares - n**2 * self.mean.square()).clamp(min=0)

    @property
    def numbers_per_pair(self) -> int:
        """How many numbers of the widest layer are stored for each pair of a block."""
        return (
            self.neuron_count // 2 + 1 if self.is_compiled else max(self.order, self.neuron_count)
        )

    @cached_property
    def logit_similarity(self) -> dict[str, float]:
        """By irrep, the cosine between χ(a b c⁻¹) and the logits, centred over c."""
        # Each value of a b c⁻¹ comes from n² triples.
        norms = self.order * self.spectrum.characters.norm(dim=1)
        products = self.spectrum.character_weights(self.logit_means) * norms
        products[0] = 0  # centring removed the trivial irrep
        return self._by_irrep(ratio(products, self.logit_energy.sqrt()))

    @property
    def key_irreps(self) -> list[str]:
        return [name for name, value in self.logit_similarity.items() if value > KEY_SIMILARITY]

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

    def _blocks(self) -> Iterator[tuple[slice, Tensor, Tensor]]:
        n = self.order
        elements = torch.arange(n, device="cpu")
        for rows in row_blocks(n, self.numbers_per_pair):
            yield rows, elements[rows].repeat_interleave(n), elements.repeat(len(elements[rows]))

    def _by_irrep(self, values: Float[Tensor, "irreps"]) -> dict[str, float]:
        return dict(zip(self.spectrum.names, values.tolist(), strict=True))


class _Logits:
    """Running sums of a network's centred logits."""

    def __init__(self, network: Network) -> None:
        self._network, n = network, network.classes
        self._sums = torch.zeros(n, n, dtype=torch.float64, device="cpu")
        self.energy = self._sums.new_zeros(())

    def add(self, a: Tensor, b: Tensor, ab: Tensor) -> tuple[NeuronLayer, Tensor, Tensor]:
        """Return the pairs' neurons, their scores, and their right logits."""
        activations = self._network.run(a, b)
        centred = activations.logits - activations.logits.mean(1, keepdim=True)
        self._sums.index_add_(0, ab, centred.double())
        self.energy += torch.linalg.vector_norm(centred, dim=1).double().square().sum()
        neurons = NeuronLayer(activations.pre, activations.hidden)
        return neurons, score_logits(centred, ab), activations.logits.gather(1, ab[:, None])

    def means(self, hidden: Float[Tensor, "ab h"]) -> Float[Tensor, "ab c"]:
        return self._sums / len(self._sums)


class _CompiledLogits(_Logits):
    """The same, where the logits are linear in the neurons, and so are their means."""

    def __init__(self, network: Network) -> None:
        readout = network.readout()
        assert readout
        self._network, self._matrix = network, with_bias(readout)
        self._scorer = CompiledScorer(
            [self._matrix], [(0, None, {})], (len(self._matrix), network.classes)
        )
        self._mean_logit, self.energy = self._matrix.mean(1).float(), self._matrix.new_zeros(())

    def add(self, a: Tensor, b: Tensor, ab: Tensor) -> tuple[NeuronLayer, Tensor, Tensor]:
        neurons = self._network.neurons(a, b)
        scored, right, squares = self._scorer(neurons.post, a, b, ab)
        self.energy += squares.double().sum()
        mean = neurons.post @ self._mean_logit[:-1] + self._mean_logit[-1]
        return neurons, scored[:, 0], right + mean

    def means(self, hidden: Float[Tensor, "ab h"]) -> Float[Tensor, "ab c"]:
        centred = self._matrix - self._matrix.mean(1, keepdim=True)
        return hidden @ centred[:-1] + centred[-1]
