"""Where a network holds the irreps of each input and of their product, as swapping them shows."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analyses.causal.inside import Inside
from grokscope.analyses.causal.sites import Patch, Site, span
from grokscope.analyses.irreps.spectrum import ratio, spectrum_of
from grokscope.analyses.irreps.variables.places import read, sort_sites
from grokscope.analyses.irreps.variables.product import Cells, Product
from grokscope.analyses.irreps.variables.selection import FEW, InputTable

WORKS = 0.9
"""The interchange accuracy from which a variable counts as found."""

_CLEAR = 0.95  # from which no later site is tried
_SWAPS, _NUDGES, _PROBES = 400, 48, 16  # examples for each kind of test
_SEEN, _SLIGHT, _ABOVE_NOISE = 0.005, 0.05, 2  # a variable's share of a site's variance
_SOME, _MOST = 0.1, 0.5  # of a variable's effect on the logits, or of the largest irrep
_FAINT = 1e-4  # of a variable's variance: a direction that is left out
_OTHERS = 2, 4, 8
_MOST_TRIED = 8  # interchanges of one variable


class Fit(NamedTuple):
    """A variable's part of the activations at one site."""

    site: Site
    rows: Float[Tensor, "cells width"]
    directions: Float[Tensor, "entries width"]
    """What each entry of the irreps' matrices adds to the activation."""
    share: float
    """Of the variance, or 0 if it could be noise."""


class Variable(NamedTuple):
    site: Site
    """With the subspace that holds it."""
    interchange: float
    """Of the swaps that change the program's answer, the share in which the network agrees."""
    control: float | None
    """The same for a random subspace. None if the variable fills over half of its site."""
    swaps: int
    others: int
    """How many of the subspace's directions lie outside the irreps."""
    begins: Site
    """The first site at which it has a tenth of its effect on the logits."""
    independence: float | None
    """Of an input's irreps: 1 if each reaches the logits by itself, and 0 if they act as one."""


class Search:
    """Variables are numbered as the inputs are, and their product comes last."""

    def __init__(
        self, inside: Inside, product: Product, weights: Mapping[str, float], cells: Cells
    ) -> None:
        """`weights` are those of the irreps' characters. The product covers all the cells."""
        self.inside, self.product, self.cells, self._weights = inside, product, cells, weights
        self.last, self._spectrum = len(product.inputs), spectrum_of(product.group)
        self._base, self._donors = np.random.default_rng(0).integers(len(cells), size=(2, _SWAPS))
        self.sites = sort_sites(inside, cells[self._base[:_PROBES]], cells[self._donors[:_PROBES]])

    def tables(self, axis: int, sites: Sequence[Site]) -> Iterator[InputTable]:
        """Yield what an input adds to each of these sites of its own."""
        values = np.flatnonzero((elements := self.product.inputs[axis]) >= 0)
        cells = self.cells[:1].repeat(len(values), 0)
        cells[:, axis] = values
        for rows in read(self.inside, cells, sites):
            yield InputTable(rows, elements[values], self._spectrum)

    def find(self, variable: int) -> Variable | None:
        """Return the first subspace in which swapping it works, or else the best that was tried."""
        tried: list[Variable] = []
        for found in itertools.islice(self._tries(variable), _MOST_TRIED):
            if found.interchange >= _CLEAR:
                return found
            tried.append(found)
        return max(tried, key=lambda one: one.interchange, default=None)

    def fit(self, variable: int, site: Site, rows: Float[Tensor, "cells width"]) -> Fit:
        """Regress a site's activations on all the variables at once."""
        centred, features = rows.double() - rows.double().mean(0), self._features
        products = features.flatten(1).T @ centred
        directions = torch.unflatten(weights := self._inverse @ products, 0, features.shape[1:])
        own = directions[variable]
        held = (features[:, variable].T @ features[:, variable] @ own * own).sum()
        total = centred.square().sum()
        noise = (total - (weights * products).sum()) * len(own) / len(rows)
        is_seen = held > max(_SEEN * total, _ABOVE_NOISE * noise)
        return Fit(site, rows, own, float(held / total) if is_seen else 0.0)

    def _tries(self, variable: int) -> Iterator[Variable]:
        sites, begins = self.sites[variable], None
        for site, rows in zip(sites, read(self.inside, self.cells, sites), strict=True):
            if not (fit := self.fit(variable, site, rows)).share:
                continue
            # A subspace can seem to hold the product when it only carries both inputs on. So the
            # variable's own part must do most of the work.
            (effect,) = self._effects(variable, fit, [*self._weights])
            begins = begins or (site if effect >= _SOME else None)
            if not begins or effect < _MOST:
                continue
            own, is_input = span(fit.directions, _FAINT), variable < self.last
            independence = self._independence(variable, fit) if is_input else None
            for basis in (
                self._widened(variable, site, own) if is_input else self._or_read(fit, own)
            ):
                scores = self._interchange(variable, fit, site.within(basis))
                others = (basis.shape[1] - own.shape[1]) * is_input
                yield Variable(site.within(basis), *scores, others, begins, independence)

    def _widened(self, axis: int, site: Site, own: Tensor) -> Iterator[Tensor]:
        """Yield the irreps' subspace, and then that with the input's largest other directions.

        Attention can make use of harmonics that never reach the logits.
        """
        yield own
        (table,) = self.tables(axis, [site])
        others = span(table.centred - table.centred @ own @ own.T, _FAINT)
        for count in _OTHERS:
            if count <= others.shape[1] and own.shape[1] + count <= FEW * (len(table.rows) - 1):
                yield torch.cat([own, others[:, :count]], 1)

    def _or_read(self, fit: Fit, own: Tensor) -> Iterator[Tensor]:
        """Yield the subspace to which the product is written, and then that from which it is read.

        The first is hard to estimate where the product is a slight part, as with three inputs.
        """
        yield own
        if fit.share >= _SLIGHT:
            return
        logits = self.inside.logits([*self.cells.T]).double()[:, self.product.outputs.tolist()]
        rows = fit.rows.double() - fit.rows.double().mean(0)
        weights = _pseudo_inverse(rows.T @ rows) @ (rows.T @ (logits @ self._entries))
        yield span(weights.T, _FAINT)

    def _interchange(self, variable: int, fit: Fit, site: Site) -> tuple[float, float | None, int]:
        product = self.product
        base, vectors = self.cells[self._base], fit.rows[self._donors, None]
        own, wanted = (product.outputs[product.results(x)] for x in (base, self._mixed(variable)))
        is_changed = wanted != own

        def accuracy(patched: Site) -> float:
            answers = self.inside.logits([*base.T], [Patch(patched, vectors)]).argmax(1).numpy()
            return float(np.sum((answers == wanted) & is_changed) / max(is_changed.sum(), 1))

        control = accuracy(site.control()) if has_control(site) else None
        return accuracy(site), control, int(is_changed.sum())

    def _independence(self, axis: int, fit: Fit) -> float | None:
        """A network that recognises an input and looks it up cannot follow half of its irreps."""
        sizes, features = fit.directions.square().sum(1), self._features[:, axis]
        held = {k: float(sizes[self._is_in([k])].mean()) for k in self._weights}
        names = [
            k for k in sorted(held, key=held.__getitem__) if held[k] > _SOME * max(held.values())
        ]
        # An input with few values cannot tell many irreps apart.
        if len(names) < 2 or span(features).shape[1] < features.shape[1]:
            return None
        moved, unmoved = self._effects(axis, fit, names[::2], names[1::2])
        return moved - unmoved

    def _effects(self, variable: int, fit: Fit, *parts: Sequence[str]) -> list[float]:
        """Give the first part the donors' values, and return how far each part's logits follow.

        1 is as far as the program's would if all irreps had those values.
        """
        base, donors = self._base[:_NUDGES], self._donors[:_NUDGES]
        change = (self._features[donors] - self._features[base])[:, variable] * self._is_in(
            parts[0]
        )
        patch = Patch(fit.site, (fit.rows[base] + change @ fit.directions)[:, None])
        shift = (self._rerun([patch]) - self._rerun([]))[:, self.product.outputs.tolist()]
        before, after = (
            self._spectrum.quotients[self.product.results(cells)]
            for cells in (self.cells[base], self._mixed(variable)[:_NUDGES])
        )
        group, effects = self.product.group, []
        for part in parts:
            scores = np.sum([self._weights[k] * group.irrep(k).character for k in part], axis=0)
            expected = torch.from_numpy(scores[after] - scores[before])
            effects.append(float(ratio((expected * shift).sum(), expected.square().sum())))
        return effects

    def _mixed(self, variable: int) -> Cells:
        """Return the cells whose answers the program gives once a variable is the donors'."""
        is_swapped = (np.arange(self.last) == variable) | (variable == self.last)
        return np.asarray(np.where(is_swapped, self.cells[self._donors], self.cells[self._base]))

    def _is_in(self, irreps: Sequence[str]) -> Bool[Tensor, "entries"]:
        ranks = [self.product.group.irrep(name).rank for name in self._weights]
        return torch.from_numpy(np.repeat([name in irreps for name in self._weights], ranks))

    @cached_property
    def _rerun(self) -> Callable[[Sequence[Patch]], Tensor]:
        return self.inside.rerun([*self.cells[self._base[:_NUDGES]].T])

    @cached_property
    def _entries(self) -> Float[Tensor, "elements entries"]:
        return torch.cat([self._spectrum.basis([name]) for name in self._weights], 1)

    @cached_property
    def _features(self) -> Float[Tensor, "cells variables entries"]:
        elements = [*self.product.factors(self.cells), self.product.results(self.cells)]
        features = self._entries[np.stack(elements, 1)]
        return features - features.mean(0)

    @cached_property
    def _inverse(self) -> Tensor:
        joined = self._features.flatten(1)
        return _pseudo_inverse(joined.T @ joined)


def has_control(site: Site) -> bool:
    """A random subspace of over half the width must overlap the variable's, so is no control."""
    return 2 * site.rank <= site.width


def _pseudo_inverse(gram: Tensor) -> Tensor:
    inverse: Tensor = torch.linalg.pinv(gram, rtol=1e-8, hermitian=True)
    return inverse
