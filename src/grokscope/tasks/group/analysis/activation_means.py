"""One pass of a network over all pairs, and the shares of variance that follow from it.

The pass reduces the hidden layer to three n x h means, over the pairs that share a, b or ab, and
the logits to their mean by ab. So memory never grows as the cube of the order.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.errors import GrokscopeError
from grokscope.models.network import Network
from grokscope.models.parts import NeuronLayer
from grokscope.tasks.group.analysis.compiled import CompiledScorer, is_compiled, with_bias
from grokscope.tasks.group.analysis.parallel import map_blocks
from grokscope.tasks.group.analysis.scoring import ScoreTotals, row_blocks, score_logits
from grokscope.tasks.group.analysis.spectrum import Spectrum, ratio

KEY_SIMILARITY = 0.005
"""The paper calls an irrep *key* if its logit similarity is above this."""

HIDDEN = ("hidden_a", "hidden_b", "hidden_ab")


class _BlockLogits(NamedTuple):
    scored: Float[Tensor, "pairs 3"]
    right: Float[Tensor, "pairs"]
    energy: Float[Tensor, ""]


class _BlockSums(NamedTuple):
    """Sums over a block of pairs. The lists hold the neurons' outputs, and then their inputs."""

    by_a: list[Float[Tensor, "rows h"]]
    by_b: list[Float[Tensor, "n h"]]
    by_ab: Float[Tensor, "n h"]
    squares: Float[Tensor, "h"]
    logits: _BlockLogits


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
        self.logit_energy = hidden.new_zeros(())
        blocks = row_blocks(n, self.numbers_per_pair)
        for rows, block in map_blocks(network, partial(self._sum_block, logits), blocks):
            hidden[0, rows], pre[0, rows] = block.by_a
            for total, part in zip((hidden[1], pre[1]), block.by_b, strict=True):
                total += part
            hidden[2] += block.by_ab
            squares += block.squares
            self.logit_energy += block.logits.energy
            totals.add(*self._pairs(rows), block.logits.scored[:, None], [0])
            self.is_right[rows] = block.logits.scored[:, 1].reshape(-1, n).numpy()
            self.right_logits[rows] = block.logits.right.reshape(-1, n)
        if not self.logit_energy.isfinite():
            raise GrokscopeError("The model's logits hold NaN or infinity, so it has no analysis.")

        (self.score,) = totals.scores()
        self.logit_means: Float[Tensor, "ab c"] = logits.means(hidden[2] / n)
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
        return max(1 if self.is_compiled else self.order, self.neuron_count)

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

    def _pairs(self, rows: slice) -> tuple[Tensor, Tensor]:
        elements = torch.arange(self.order, device="cpu")
        return elements[rows].repeat_interleave(self.order), elements.repeat(len(elements[rows]))

    def _sum_block(self, logits: "_Logits", rows: slice) -> _BlockSums:
        (a, b), n = self._pairs(rows), self.order
        ab = self.spectrum.table[a, b]
        (pre, post), measured = logits.measure(a, b, ab)
        grids = [torch.unflatten(values, 0, (-1, n)) for values in (post, pre)]
        return _BlockSums(
            by_a=[grid.sum(1) for grid in grids],
            by_b=[grid.sum(0) for grid in grids],
            # Within a block, few enough terms share a product to add them in float32.
            by_ab=post.new_zeros(n, self.neuron_count).index_add_(0, ab, post),
            squares=post.square().sum(0),
            logits=measured,
        )

    def _by_irrep(self, values: Float[Tensor, "irreps"]) -> dict[str, float]:
        return dict(zip(self.spectrum.names, values.tolist(), strict=True))


class _Logits:
    """Running sums of a network's centred logits."""

    def __init__(self, network: Network) -> None:
        self._network, n = network, network.classes
        self._sums = torch.zeros(n, n, dtype=torch.float64, device="cpu")

    def measure(self, a: Tensor, b: Tensor, ab: Tensor) -> tuple[NeuronLayer, _BlockLogits]:
        activations = self._network.run(a, b)
        centred = activations.logits - activations.logits.mean(1, keepdim=True)
        self._sums.index_add_(0, ab, centred.double())
        energy = torch.linalg.vector_norm(centred, dim=1).double().square().sum()
        neurons = NeuronLayer(activations.pre, activations.hidden)
        right = activations.logits.gather(1, ab[:, None])[:, 0]
        return neurons, _BlockLogits(score_logits(centred, ab), right, energy)

    def means(self, hidden: Float[Tensor, "ab h"]) -> Float[Tensor, "ab c"]:
        return self._sums / len(self._sums)


class _CompiledLogits(_Logits):
    """The same, where the logits are linear in the neurons, and so are their means.

    It keeps no running sum, so blocks can be measured side by side.
    """

    def __init__(self, network: Network) -> None:
        readout = network.readout()
        assert readout
        self._network, self._matrix = network, with_bias(readout)
        self._scorer = CompiledScorer(
            [self._matrix], [(0, None, {})], (len(self._matrix), network.classes)
        )
        self._mean_logit = self._matrix.mean(1).float()

    def measure(self, a: Tensor, b: Tensor, ab: Tensor) -> tuple[NeuronLayer, _BlockLogits]:
        neurons = self._network.neurons(a, b)
        scored, right, squares = self._scorer(neurons.post, a, b, ab)
        mean = neurons.post @ self._mean_logit[:-1] + self._mean_logit[-1]
        return neurons, _BlockLogits(scored[:, 0], right + mean, squares.double().sum())

    def means(self, hidden: Float[Tensor, "ab h"]) -> Float[Tensor, "ab c"]:
        centred = self._matrix - self._matrix.mean(1, keepdim=True)
        return hidden @ centred[:-1] + centred[-1]
