"""Which irreps a network reads from its inputs and writes to its logits, and with what weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.causal.sites import span
from grokscope.analyses.irreps.characters import HELD, Characters
from grokscope.analyses.irreps.spectrum import Spectrum, ratio, spectrum_of
from grokscope.analyses.irreps.variables.product import Numbers, Product

EMBEDDED = 1e-3
"""The least share of an embedding that counts."""
FEW = 0.75 + 1e-9
"""The share of all dimensions up to which some irreps are only a few."""

_SPECIALISED = 0.75  # the purity from which each neuron counts as reading one irrep
_ABOVE_CHANCE = 1.5  # an irrep's share of an embedding, over its share by chance
_STRONG = 0.5  # of the largest logit similarity
_OWN = 0.85  # the purity from which a neuron belongs to an irrep
_STANDS_OUT = 0.25  # of the way from the chance share to all


@dataclass(frozen=True, eq=False)
class InputTable:
    """What one input by itself gives some layer, for each of its values that is an element."""

    rows: Float[Tensor, "values width"]
    elements: Numbers
    spectrum: Spectrum

    def shares(self, irreps: Sequence[str]) -> tuple[Float[Tensor, "width"], float]:
        """Return these irreps' share of each column's variance, and their share by chance."""
        entries = self.spectrum.basis(irreps)[self.elements]
        basis, rows = span((entries - entries.mean(0)).T), self.centred
        shares = ratio((basis.T @ rows).square().sum(0), self._variances)
        return shares, basis.shape[1] / max(len(np.unique(self.elements)) - 1, 1)

    def mean(self, by_column: Float[Tensor, "width"]) -> float:
        """Average over the columns, by their variance."""
        return float(ratio(by_column @ self._variances, self._variances.sum()))

    def stands_out(self, irreps: Sequence[str]) -> bool:
        """Whether it is mostly a few irreps, or each column is one. One-hot rows are neither."""
        shares, chance = self.shares(irreps)
        if chance <= FEW and self.mean(_above(shares, chance)) >= _STANDS_OUT:
            return True
        noise = np.random.default_rng(0).normal(size=(self.spectrum.group.order, 256))
        by_luck = replace(self, rows=torch.from_numpy(noise[self.elements])).purity(irreps)
        return self.purity(irreps) - by_luck > _SPECIALISED * max(1 - by_luck, 1e-3)

    def purity(self, irreps: Sequence[str]) -> float:
        """Return a column's mean share in its largest irrep, from 0 at chance to 1."""
        return self.mean(torch.stack([_above(*self.shares([name])) for name in irreps]).amax(0))

    @cached_property
    def _variances(self) -> Tensor:
        return self.centred.square().sum(0)

    @cached_property
    def centred(self) -> Tensor:
        return self.rows.double() - self.rows.double().mean(0)


def fit_characters(
    product: Product, results: Numbers, logits: Float[Tensor, "examples classes"]
) -> Characters:
    """Fit χ(g c⁻¹), where g is an example's product and c the element that a logit stands for."""
    spectrum, is_given = spectrum_of(product.group), torch.from_numpy(product.outputs >= 0)
    rows = logits.double()[:, product.outputs.tolist()]
    rows = (rows - rows[:, is_given].mean(1, keepdim=True)) * is_given
    by_quotient = torch.bincount(spectrum.quotients[results].flatten(), rows.flatten())
    predictions = _scales(spectrum)[:, None] * spectrum.characters
    predictions[0] = 0  # centring removed the trivial irrep
    sizes = len(rows) * predictions.square().sum(1)
    return Characters(spectrum.names, sizes, predictions @ by_quotient, rows.square().sum())


def character_weights(
    characters: Characters, irreps: Sequence[str], spectrum: Spectrum
) -> dict[str, float]:
    """Return the factor of each irrep's character in the logits."""
    weights = characters.weights(irreps) * _scales(spectrum)
    return {name: float(weights[spectrum.names.index(name)]) for name in irreps}


def read_irreps(
    product: Product, characters: Characters, tables: Sequence[InputTable]
) -> list[str]:
    """Return the key irreps that the inputs hold. The others are by-products of the activation."""
    similarities, strong = characters.similarities, characters.strong_irreps

    def is_read(name: str, table: InputTable) -> bool:
        shares, chance = table.shares([name])
        share, own = table.mean(shares), table.mean((_above(shares, chance) > _OWN).double())
        is_strongest = similarities[name] >= _STRONG * max(similarities.values())
        least = 0 if is_strongest or own > share / 2 else HELD if name in strong else _ABOVE_CHANCE
        return share >= max(least * chance, EMBEDDED)

    read = [k for k in characters.key_irreps if any(is_read(k, table) for table in tables)]
    chosen, tied = set(read or strong), ties(product, read or strong)
    # Strong irreps may leave ties, which only faint ones break.
    for name in sorted(characters.key_irreps, key=lambda name: -similarities[name]):
        if len(tied) > 1 and len(fewer := ties(product, [*chosen, name])) < len(tied):
            chosen, tied = chosen | {name}, fewer
    return [name for name in characters.key_irreps if name in chosen]


def ties(product: Product, irreps: Sequence[str]) -> Numbers:
    """Return the elements that these irreps cannot tell from the identity."""
    spectrum = spectrum_of(product.group)
    total = (spectrum.mask(irreps) @ spectrum.characters).numpy()
    return np.flatnonzero(total > total[product.group.identity] - 1e-9)


def are_few(characters: Characters, irreps: Sequence[str]) -> bool:
    return characters.share_of_lookup(irreps) <= FEW


def _scales(spectrum: Spectrum) -> Float[Tensor, "irreps"]:
    """Return the weight of each character in one-hot logits."""
    group = spectrum.group
    return spectrum.ranks / (group.order * spectrum.characters[:, group.identity])


def _above(shares: Tensor, chance: float) -> Tensor:
    """Rescale shares, from 0 at chance to 1."""
    return (shares - chance) / max(1 - chance, 1e-9)
