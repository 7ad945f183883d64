"""An MLP's logits, split into a part in a few irreps and a part that is only bounded.

Here neurons are taken less their means, and logits less theirs. Most of a neuron is a function of
x, plus one of y, plus one of xy, and what those write is three n x n tables. Only the remainder
needs the Cauchy-Schwarz inequality, which is far looser.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import embedding

from grokscope.analyses.irreps.accounts.folded_weights import FoldedWeights
from grokscope.analyses.irreps.accounts.fourier import blocks
from grokscope.analyses.irreps.spectrum import as_float64
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans


class IrrepPart(NamedTuple):
    """What the neurons, and the bias, write in one irrep. It is zero for the neurons left out."""

    rho: Float[Tensor, "n d d"]
    writes: Float[Tensor, "neurons d d"]
    bias: Float[Tensor, "d d"]


class IdealisedNetwork:
    def __init__(
        self,
        layer: FoldedWeights,
        means: ActivationMeans,
        irreps: Sequence[str],
        budget: int,
        *,
        omits_one_sided: bool,
    ) -> None:
        """Keep about `budget` numbers of each neuron's output, in these irreps.

        `omits_one_sided` also omits the neurons' functions of x alone and of y alone. That makes
        the idealised network more symmetric, and the omitted part larger.
        """
        unembed = layer.unembed - layer.unembed.mean(1, keepdim=True)
        bias = layer.bias - layer.bias.mean() + means.mean @ unembed
        self.parts = [*_strongest_blocks(unembed, bias, means, irreps, budget)]
        self._mean, self._table = means.mean, means.spectrum.table
        self._by_x, self._by_y, self._by_xy = means.parts.values()
        self._omits_one_sided = omits_one_sided

        rest = unembed.clone()
        for part in self.parts:
            rest -= part.writes.flatten(1) @ part.rho.flatten(1).T
            bias = bias - part.rho.flatten(1) @ part.bias.flatten()
        self._rest = rest.T.contiguous()
        one_sided = unembed if omits_one_sided else rest
        self._of_x, self._of_y = self._by_x @ one_sided, self._by_y @ one_sided
        self._of_xy = self._by_xy @ rest + bias
        wrong_of_xy = self._of_xy.clone().fill_diagonal_(-torch.inf)
        self._highest = self._of_x.amax(1), self._of_y.amax(1), wrong_of_xy.amax(1)

        # Cauchy-Schwarz is tightest when each neuron counts the same in both of its factors.
        tabulated = means.order * sum(part.square().sum(0) for part in means.parts.values())
        spread = ((means.variation - tabulated).abs() + 1e-9 * means.variation).sqrt()
        # Any positive scale is sound. A constant neuron has only rounding errors left, and needs a
        # large one, or its output weights would count for every pair.
        spread += 1e-6 * means.order * means.mean.abs() + 1e-15 * spread.max() + 1e-100
        self._scale = (rest.norm(dim=1) / spread + 1e-30).sqrt()
        self._longest = (rest / self._scale[:, None]).norm(dim=0).max()

    def phis(self, hidden: Tensor, x: Tensor, y: Tensor) -> list[Float[Tensor, "pairs d d"]]:
        """Return each irrep's Φ. The idealised logit of x w y is the sum of ⟨Φ, ρ(w)⟩."""
        kept = hidden - self._mean
        if self._omits_one_sided:
            kept -= embedding(x, self._by_x).add_(embedding(y, self._by_y))
        return [
            rho[x].mT @ (torch.tensordot(kept, writes, 1) + bias) @ rho[y].mT
            for rho, writes, bias in self.parts
        ]

    def omitted(self, hidden: Tensor, x: Tensor, y: Tensor) -> Float[Tensor, "pairs"]:
        """Return the most that the omitted part can take from the right answer's lead."""
        xy = self._table[x, y]
        remainder = hidden - self._mean
        for elements, part in (x, self._by_x), (y, self._by_y), (xy, self._by_xy):
            remainder -= embedding(elements, part)
        right = self._of_x[x, xy] + self._of_y[y, xy] + self._of_xy[xy, xy]
        right = right + (remainder * embedding(xy, self._rest)).sum(1)
        of_x, of_y, of_xy = self._highest
        loose = (remainder * self._scale).norm(dim=1) * self._longest
        wrong: Tensor = of_x[x] + of_y[y] + of_xy[xy] + loose
        return wrong - right


def _strongest_blocks(
    unembed: Tensor, bias: Tensor, means: ActivationMeans, irreps: Sequence[str], budget: int
) -> Iterator[IrrepPart]:
    """Choose the neurons' output blocks that move the logits most for their size."""
    spectrum, allowed = means.spectrum, means.spectrum.mask(irreps)[:, None]
    sizes = as_float64([irrep.dim**2 for irrep in spectrum.group.irreps])[:, None]
    worth = spectrum.energy(unembed.T) * means.variation * allowed / sizes
    total = max(budget, float((sizes * allowed).max())) * len(unembed)
    ranked, order = worth.flatten().sort(descending=True)
    least = ranked[sizes.expand_as(worth).flatten()[order].cumsum(0) <= total][-1:].sum()
    for irrep, row in zip(spectrum.group.irreps, worth, strict=True):
        if (is_kept := (row >= least) & (row > 0)).any():
            writes, constant = blocks(irrep, unembed.T * is_kept), blocks(irrep, bias[:, None])[0]
            yield IrrepPart(as_float64(irrep.matrices), writes.contiguous(), constant)
