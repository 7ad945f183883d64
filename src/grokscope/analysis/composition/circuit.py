"""The measurements of one network, in float64.

One pass over all pairs reduces the hidden layer H to its Gram matrix and to three n x h means: over
the pairs that share a, b or ab. Those give every similarity and fraction of variance. Only the
losses need logits, and they are streamed, so memory never grows as the cube of the order.
"""

from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analysis.composition.spectrum import Spectrum
from grokscope.groups import Group
from grokscope.models.mlp import MLP

KEY_SIMILARITY = 0.005
"""The paper calls an irrep *key* if its logit similarity is above this."""

_BLOCK = 2**19  # numbers in a block of activations or logits: few enough to stay in the cache


class Circuit:
    def __init__(self, model: MLP, group: Group, spectrum: Spectrum | None = None) -> None:
        self._spectrum = spectrum or Spectrum(group)
        self._table, self._n = torch.from_numpy(group.table.copy()), group.order
        # To the CPU first: some devices have no float64.
        precise = MLP.from_weights({k: v.cpu() for k, v in model.state_dict().items()}).double()
        precise.requires_grad_(False)
        self._w_a, self._w_b, self._w_u = precise.W_a, precise.W_b, precise.W_U

        h = len(self._w_u)
        self._gram, sums = self._w_u.new_zeros(h, h), self._w_u.new_zeros(3, self._n, h)
        for rows in self._row_blocks(h):
            hidden = (self._w_a[rows, None] + self._w_b).relu_()
            sums[0, rows] = hidden.sum(1)
            sums[1] += hidden.sum(0)
            hidden = hidden.flatten(0, 1)
            sums[2].index_add_(0, self._table[rows].flatten(), hidden)
            self._gram.addmm_(hidden.T, hidden)
        self._means = sums / self._n

    @cached_property
    def logit_similarity(self) -> dict[str, float]:
        """By irrep, the cosine between χ(a b c⁻¹) and the logits, centred over c."""
        centred = self._w_u - self._w_u.mean(1, keepdim=True)
        norm = ((self._gram @ centred) * centred).sum().clamp(min=0).sqrt()
        characters = self._spectrum.characters
        # Each value of ab comes from n pairs, and each value of a b c⁻¹ from n² triples.
        products = self._n * characters @ self._spectrum.sum_by_quotient(self._means[2] @ centred)
        products[0] = 0  # centring removed the trivial irrep
        return self._by_irrep(products / (self._n * characters.norm(dim=1)), norm)

    @property
    def key_irreps(self) -> list[str]:
        return [name for name, value in self.logit_similarity.items() if value > KEY_SIMILARITY]

    @cached_property
    def fve(self) -> dict[str, dict[str, float]]:
        """By place and then by irrep, the fraction of variance explained."""
        energy, n = self._spectrum.energy, self._n
        weights = {"W_a": self._w_a, "W_b": self._w_b, "W_U": self._w_u.T}
        fve = {name: self._by_irrep(energy(w), w.square().sum()) for name, w in weights.items()}
        mean = self._means[0].mean(0)
        variance = self._gram.trace() - n**2 * mean.square().sum()
        for name, means in zip(("hidden_a", "hidden_b", "hidden_ab"), self._means, strict=True):
            fve[name] = self._by_irrep(n * energy(means - mean), variance)
        return fve

    def score(self, mask: Bool[np.ndarray, "n n"]) -> tuple[float, float]:
        """Loss and accuracy on some pairs."""
        return _score(self._logits(mask))

    def restricted_loss(self, irreps: Collection[str]) -> float:
        """The loss on all pairs if H keeps only its ρ(ab) part, for these irreps."""
        # Those logits depend only on ab, and each product is equally common.
        products = torch.arange(self._n, device="cpu")
        return _score(iter([(self._product_logits(irreps), products)]))[0]

    def excluded_loss(self, irreps: Collection[str], mask: Bool[np.ndarray, "n n"]) -> float:
        """The loss on some pairs if H loses its ρ(ab) part, for these irreps."""
        removed = self._product_logits(irreps)
        return _score((logits - removed[ab], ab) for logits, ab in self._logits(mask))[0]

    def _product_logits(self, irreps: Collection[str]) -> Float[Tensor, "ab c"]:
        return self._spectrum.project(self._means[2], irreps) @ self._w_u

    def _logits(self, mask: Bool[np.ndarray, "n n"]) -> Iterator[tuple[Tensor, Tensor]]:
        for rows in self._row_blocks(max(self._w_u.shape)):
            a, b = map(torch.from_numpy, np.nonzero(mask[rows]))
            hidden = (self._w_a[rows][a] + self._w_b[b]).relu_()
            yield hidden @ self._w_u, self._table[rows][a, b]

    def _row_blocks(self, per_pair: int) -> Iterator[slice]:
        size = max(1, _BLOCK // (self._n * per_pair))
        return (slice(start, start + size) for start in range(0, self._n, size))

    def _by_irrep(self, parts: Float[Tensor, "irreps"], whole: Tensor) -> dict[str, float]:
        shares = parts / whole if whole > 0 else torch.zeros_like(parts)
        return dict(zip(self._spectrum.names, shares.tolist(), strict=True))


def _score(blocks: Iterator[tuple[Tensor, Tensor]]) -> tuple[float, float]:
    """Mean loss and accuracy over blocks of logits, which it spoils. A tie counts as wrong."""
    loss, correct, count = 0.0, 0, 0
    for logits, labels in blocks:
        right = logits.gather(1, labels[:, None])[:, 0]
        wrong = logits.scatter_(1, labels[:, None], -torch.inf)
        loss += float(torch.logaddexp(wrong.logsumexp(1) - right, right.new_zeros(())).sum())
        correct += int((right > wrong.amax(1)).sum())
        count += len(labels)
    return loss / count, correct / count
