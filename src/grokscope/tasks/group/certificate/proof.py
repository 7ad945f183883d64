"""A proof that an MLP gets a pair right, without computing that pair's wrong logits.

The idealised network has the same neurons, but each writes only in a few of the key irreps. A pair
is proven if its margin there, which `margins` bounds, exceeds what the idealisation leaves out and
what rounding could change. For given irreps, the cost is a multiple of n² times the width.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.models.mlp import MLP
from grokscope.models.parts import plus
from grokscope.tasks.group.accounts.folded_weights import FoldedWeights
from grokscope.tasks.group.accounts.fourier import blocks
from grokscope.tasks.group.analysis.activation_means import ActivationMeans
from grokscope.tasks.group.analysis.scoring import pair_blocks, sample_pairs
from grokscope.tasks.group.analysis.spectrum import as_float64, ratio
from grokscope.tasks.group.certificate.margins import Margins

_BUDGET = 48  # numbers that a neuron may write on average, or enough for the largest key irrep
_ROUNDING = 2.0**-24
_SLOPE = 1.2  # more than any activation's, but for the square


class Proof(NamedTuple):
    proven: Bool[np.ndarray, "n n"]
    idealised: float
    """The share of pairs that is proven for the idealised network."""


class _Part(NamedTuple):
    """What some neurons, and the bias, write in one irrep."""

    rho: Float[Tensor, "n d d"]
    neurons: Tensor
    writes: Float[Tensor, "neurons d d"]
    bias: Float[Tensor, "d d"]

    def phi(self, hidden: Tensor, x: Tensor, y: Tensor) -> Float[Tensor, "pairs d d"]:
        total: Tensor = torch.tensordot(hidden[:, self.neurons], self.writes, 1) + self.bias
        return self.rho[x].mT @ total @ self.rho[y].mT


def prove(model: MLP, means: ActivationMeans) -> Proof:
    layer, n, group = FoldedWeights.of(model), means.order, means.spectrum.group
    # From here on, neurons are taken less their means, and logits less theirs.
    unembed = layer.unembed - layer.unembed.mean(1, keepdim=True)
    bias = layer.bias - layer.bias.mean() + means.mean @ unembed
    if not (parts := [*_idealise(unembed, bias, means)]):
        return Proof(np.full((n, n), n == 1), n == 1)
    sample = sample_pairs(n)  # it tunes the bounds, which are sound whatever it is
    network = layer.network()
    hidden = network.neurons(*sample).post - means.mean
    margins = Margins(
        group, [part.rho for part in parts], [part.phi(hidden, *sample) for part in parts]
    )
    omitted, rounding = _OmittedBound(unembed, bias, parts, means), _RoundingBound(model)

    proven, idealised = np.zeros((n, n), bool), 0
    for x, y in pair_blocks(~proven):
        centred = (hidden := network.neurons(x, y).post) - means.mean
        margin = margins.least([part.phi(centred, x, y) for part in parts])
        margin -= 2 * rounding.bound(hidden, x, y)
        idealised += int((margin > 0).sum())
        proven[x, y] = margin > omitted.bound(centred, x, y)
    return Proof(proven, idealised / n**2)


def _idealise(unembed: Tensor, bias: Tensor, means: ActivationMeans) -> Iterator[_Part]:
    """Keep those of the neurons' blocks in key irreps that move the logits most for their size."""
    spectrum, key = means.spectrum, means.spectrum.mask(means.key_irreps)[:, None]
    sizes = as_float64([irrep.dim**2 for irrep in spectrum.group.irreps])[:, None]
    worth = spectrum.energy(unembed.T) * means.variation * key / sizes
    budget = max(_BUDGET, float((sizes * key).max())) * len(unembed)
    ranked, order = worth.flatten().sort(descending=True)
    least = ranked[sizes.expand_as(worth).flatten()[order].cumsum(0) <= budget][-1:].sum()
    for irrep, row in zip(spectrum.group.irreps, worth, strict=True):
        if len(neurons := ((row >= least) & (row > 0)).nonzero()[:, 0]):
            writes, constant = blocks(irrep, unembed[neurons].T), blocks(irrep, bias[:, None])[0]
            yield _Part(as_float64(irrep.matrices), neurons, writes, constant)


class _OmittedBound:
    """What the neurons and the bias write outside the idealised network.

    Most of a neuron is a function of x, plus one of y, plus one of xy. What those write is three
    n x n tables. Only the remainder needs the Cauchy-Schwarz inequality, which is far looser.
    """

    def __init__(
        self, unembed: Tensor, bias: Tensor, parts: list[_Part], means: ActivationMeans
    ) -> None:
        self._rest, self._bias = rest, bias = unembed.clone(), bias.clone()
        for part in parts:
            rest[part.neurons] -= part.writes.flatten(1) @ part.rho.flatten(1).T
            bias -= part.rho.flatten(1) @ part.bias.flatten()
        self._parts, self._table = [*means.parts.values()], means.spectrum.table
        of_x, of_y, of_xy = (part @ rest for part in self._parts)
        self._tops = of_x.amax(1), of_y.amax(1), (of_xy + bias).fill_diagonal_(-torch.inf).amax(1)
        # Each neuron should count the same in both factors.
        left = means.variation - len(bias) * sum(part.square().sum(0) for part in self._parts)
        self._scale = (
            ratio(rest.norm(dim=1), (left.abs() + 1e-9 * means.variation).sqrt()) + 1e-30
        ).sqrt()
        self._longest = (rest / self._scale[:, None]).norm(dim=0).max()

    def bound(self, hidden: Tensor, x: Tensor, y: Tensor) -> Float[Tensor, "pairs"]:
        """That it can take from the right answer's lead."""
        xy = self._table[x, y]
        remainder, tops = hidden, torch.zeros_like(hidden[:, 0])
        for part, top, element in zip(self._parts, self._tops, (x, y, xy), strict=True):
            remainder, tops = remainder - part[element], tops + top[element]
        own = (hidden * self._rest.T[xy]).sum(1) + self._bias[xy]
        loose: Tensor = (remainder * self._scale).norm(dim=1) * self._longest
        return tops + loose - own


class _RoundingBound:
    """In whatever order float32 adds k terms, it errs by at most k units of their absolute sum."""

    def __init__(self, model: MLP) -> None:
        top, bottom = model.W_in.abs().chunk(2)
        self._left = plus(
            model.W_left.abs() @ top, None if model.b_in is None else model.b_in.abs()
        )
        self._right, self._is_square = model.W_right.abs() @ bottom, model.activation == "square"
        self._first, self._second = ((len(w) + 16) * _ROUNDING for w in (model.W_in, model.W_U))
        self._largest = model.W_U.abs().amax(1)
        self._bias = 0 if model.b_U is None else model.b_U.abs().max()

    def bound(self, hidden: Tensor, x: Tensor, y: Tensor) -> Float[Tensor, "pairs"]:
        """That it can move a logit."""
        size = self._left[x] + self._right[y]
        error = self._first * size
        error *= 2 * hidden.abs().sqrt() + error if self._is_square else _SLOPE
        in_sum = (error + self._second * (hidden.abs() + error)) @ self._largest
        return 1.01 * (in_sum + self._second * self._bias)  # and this proof's own, in float64
