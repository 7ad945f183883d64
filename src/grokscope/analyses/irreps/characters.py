"""How well a group's characters fit a network's logits, on a whole group or on any part of a table.

One-hot logits are a sum with one term for each irrep, its *prediction*. On a group's table that is
χ(a b c⁻¹) times rank / (order dim). Everything here follows from the predictions' inner products,
with each other and with the centred logits.
"""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Self

import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.irreps.spectrum import Spectrum, ratio

KEY_SIMILARITY = 0.005
"""The paper calls an irrep *key* if its logit similarity is above this."""
HELD = 0.5
"""An irrep's share of an embedding, over its share by chance, from which it may be read there."""

_FAINT = 0.1  # of the largest similarity
_SAME = 0.999  # the cosine at which two irreps predict the same on the values that occur


class Characters:
    def __init__(
        self,
        names: Sequence[str],
        gram: Float[Tensor, "irreps irreps"] | Float[Tensor, "irreps"],
        products: Float[Tensor, "irreps"],
        energy: Float[Tensor, ""],
    ) -> None:
        """The trivial irrep comes first. For orthogonal predictions, `gram` is its diagonal."""
        self._index = {name: i for i, name in enumerate(names)}
        self._gram, self._products, self._energy = gram, products, energy
        is_diagonal = gram.ndim == 1
        self._sizes = gram if is_diagonal else gram.diagonal()
        self._in_lookup = gram if is_diagonal else gram.sum(1)  # products with one-hot logits

    @classmethod
    def on_group(cls, spectrum: Spectrum, means: Float[Tensor, "ab c"], energy: Tensor) -> Self:
        """On a whole group, the mean logits for each product are enough."""
        n, dims = spectrum.group.order, spectrum.characters[:, spectrum.group.identity]
        gram, products = n * spectrum.ranks, n**2 * dims * spectrum.character_weights(means)
        gram[0] = products[0] = 0  # centring removed the trivial irrep
        return cls(spectrum.names, gram, products, energy)

    @cached_property
    def similarities(self) -> dict[str, float]:
        """Each prediction's cosine with the logits, unless it is zero or equals an earlier one."""
        norms = self._sizes.sqrt()
        is_visible = norms > 1e-6 * norms.max()
        if self._gram.ndim > 1:
            is_same = ratio(self._gram, norms[:, None] * norms) > _SAME
            is_visible &= ~(is_same & is_visible).tril(-1).any(1)
        cosines, shown = (
            ratio(self._products, norms * self._energy.sqrt()).tolist(),
            is_visible.tolist(),
        )
        return {name: cosines[i] for name, i in self._index.items() if i and shown[i]}

    @property
    def key_irreps(self) -> list[str]:
        return [name for name, value in self.similarities.items() if value > KEY_SIMILARITY]

    @property
    def strong_irreps(self) -> list[str]:
        """The key irreps that are not faint beside the strongest."""
        least = _FAINT * max(self.similarities.values(), default=0)
        return [name for name in self.key_irreps if self.similarities[name] >= least]

    @property
    def lookup_fve(self) -> float:
        """The share of the logits' variance that one-hot logits explain."""
        return float(ratio(self._products.sum().square(), self._in_lookup.sum() * self._energy))

    def weights(self, irreps: Collection[str]) -> Float[Tensor, "irreps"]:
        """Return the least-squares weights of these irreps' predictions and the trivial one's."""
        chosen, weights = [0, *self._numbers(irreps)], torch.zeros_like(self._products)
        if self._gram.ndim == 1:
            weights[chosen] = ratio(self._products, self._gram)[chosen]
        else:
            inverse = torch.linalg.pinv(self._gram[chosen][:, chosen], rtol=1e-10, hermitian=True)
            weights[chosen] = inverse @ self._products[chosen]
        return weights

    def fve(self, irreps: Collection[str] | None = None) -> float:
        """Return the share of the logits' variance that these irreps explain, or all do."""
        weights = self.weights(self.similarities if irreps is None else irreps)
        return float(ratio(weights @ self._products, self._energy))

    def share_of_right_logit(self, irreps: Collection[str]) -> float:
        """Return how much of the right answer's mean logit comes from these irreps."""
        total = self._products.sum()
        return float(1 - ratio(total - self.weights(irreps) @ self._in_lookup, total))

    def share_of_lookup(self, irreps: Collection[str]) -> float:
        """Return their share of one-hot logits. On a whole group it is rank / (order - 1)."""
        return float(
            self._sizes[self._numbers(irreps)].sum()
            / self._sizes[self._numbers(self.similarities)].sum()
        )

    def strength_of_others(self, irreps: Collection[str]) -> float:
        """Return the other irreps' typical strength over these ones'. A lookup table has 1."""
        strengths, sizes = ratio(self._products, self._in_lookup), self._sizes
        used, others = map(self._numbers, (irreps, self.similarities.keys() - {*irreps}))
        ordered, order = strengths[used].sort()
        below = sizes[used][order].cumsum(0)
        median = ordered[below >= (0.5 - 1e-9) * below[-1]][0]
        typical = (strengths[others].square() @ sizes[others] / sizes[others].sum()).sqrt()
        return float(typical / median) if others and median > 0 else 1.0

    def _numbers(self, irreps: Collection[str]) -> list[int]:
        return sorted(self._index[name] for name in irreps)
