"""From ablations at named places to edits that the engine can score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn import functional

from grokscope.analyses.causal.ablation import Cut
from grokscope.analyses.causal.attention import head_place
from grokscope.analyses.causal.cases import Cases
from grokscope.analyses.causal.edits import ActivationEdit
from grokscope.analyses.causal.engine import score
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.causal.inside import Inside
from grokscope.analyses.causal.sites import Place, Site, span
from grokscope.errors import GrokscopeError
from grokscope.results import Score

_DONORS = 1024


@dataclass(frozen=True, eq=False)
class Substitute(ActivationEdit):
    """Put other values in a site, or in all of its place but that site."""

    site: Site
    keeps: bool
    values: Float[Tensor, "donors pos width"]
    """Of the whole place. Where they are NaN, nothing changes."""
    donors: Int[Tensor, "examples"]
    positions: Bool[Tensor, "examples pos"] | None

    def _edited(self, part: Tensor, batch: Examples) -> Tensor:
        rows, site = slice(batch.start, batch.start + len(batch)), self.site
        other = Site(site.place).with_vectors(part, self.values[self.donors[rows]])
        other = torch.where(other.isnan(), part, other)
        base, source = (other, part) if self.keeps else (part, other)
        edited = site.with_vectors(base, site.vectors(source))
        if self.positions is not None:
            is_left = ~self.positions[rows]
            site.place.grid(edited)[is_left] = site.place.grid(base)[is_left]
        return edited


def places_of(cuts: Sequence[Cut]) -> list[str]:
    """Return the places that a model must have for these."""
    return [cut.place or "hook_z" for cut in cuts if cut.place or cut.heads is not None]


class Cutter:
    """Makes the edits for some examples. `lengths` are those of sequences."""

    def __init__(
        self, inside: Inside, examples: Examples, lengths: Tensor | None, cases: Cases | None = None
    ) -> None:
        self._inside, self._examples, self._lengths, self._cases = inside, examples, lengths, cases
        self._means: dict[str, Tensor] = {}

    def scores(self, ablations: Sequence[Sequence[Cut]]) -> list[Score]:
        return score(self._inside, self._examples, *map(self.edits, ablations))

    def edits(self, cuts: Sequence[Cut]) -> list[Substitute]:
        return [self._edit(one) for cut in cuts for one in self._placed(cut)]

    def _placed(self, cut: Cut) -> list[Cut]:
        """Name the places that were left to be understood."""
        if cut.place:
            return [cut]
        if cut.heads is None:
            if not (hidden := [one.name for one in self._inside.places if one.is_neurons]):
                raise GrokscopeError("This model has no known hidden layer. Name one with `at`.")
            return [replace(cut, place=hidden[-1])]
        layers, named = self._inside.attention_layers, {layer for layer, _ in cut.heads}
        if not layers or named - {*layers}:
            known = f"its layers are 0 to {layers[-1]}" if layers else "grokscope sees no attention"
            raise GrokscopeError(f"The model has no such heads: {known}.")
        return [
            replace(cut, place=head_place(i), heads=tuple(x for x in cut.heads if x[0] == i))
            for i in layers
            if cut.keeps or i in named
        ]

    def _edit(self, cut: Cut) -> Substitute:
        assert cut.place
        heads = None if cut.heads is None else [head for _, head in cut.heads]
        basis = None if cut.directions is None else span(torch.from_numpy(cut.directions))
        site = self._inside.site(cut.place, head=heads, neurons=cut.neurons, basis=basis)
        values, donors = self._stand_ins(site.place, cut.instead)
        positions = None if cut.positions is None else self._mask(site.place, cut.positions)
        return Substitute(cut.place, site, cut.keeps, values, donors, positions)

    def _stand_ins(self, place: Place, instead: object) -> tuple[Tensor, Tensor]:
        """Return the values to put in, and which of them each example gets."""
        inputs, first = (
            self._examples.inputs,
            torch.zeros(len(self._examples), dtype=torch.long, device="cpu"),
        )
        if not isinstance(instead, str):
            return self._given(place, instead), first
        if instead == "random":
            pool, donors = self._donors
            return self._read(place, [one[pool] for one in inputs]), donors
        return (
            self._mean(place) if instead == "mean" else torch.zeros(1, 1, 1, device="cpu")
        ), first

    def _read(self, place: Place, inputs: Sequence[Tensor]) -> Float[Tensor, "examples pos width"]:
        return self._inside.read(inputs, [Site(place)])[0]

    def _count(self, place: Place) -> int:
        """Return its number of positions."""
        return self._read(place, [one[:1] for one in self._examples.inputs]).shape[1]

    def _is_by_token(self, place: Place) -> bool:
        if self._lengths is None or "position" not in place.axes:
            return False
        return self._count(place) == self._examples.inputs[0].shape[1]

    def _mean(self, place: Place) -> Float[Tensor, "1 pos width"]:
        """At each position, the mean over the examples that reach it."""
        if place.name not in self._means:
            total, count = torch.zeros((), device="cpu"), torch.zeros((), device="cpu")
            for batch in self._examples.batches(_DONORS):
                values = self._read(place, batch.inputs)
                is_real = torch.ones_like(values[..., :1], dtype=torch.bool)
                if self._lengths is not None and self._is_by_token(place):
                    lengths = self._lengths[batch.start : batch.start + len(batch), None]
                    is_real = (torch.arange(values.shape[1], device="cpu") < lengths)[..., None]
                total = total + values.double().where(is_real, 0).sum(0)
                count = count + is_real.sum(0)
            self._means[place.name] = (total / count.clamp(min=1))[None]
        return self._means[place.name]

    @cached_property
    def _donors(self) -> tuple[Int[Tensor, "donors"], Int[Tensor, "examples"]]:
        """The examples that serve, and which of them each gets: a sequence, one of its length."""
        count, generator = len(self._examples), torch.Generator().manual_seed(0)
        if self._lengths is None:
            pool = torch.randperm(count, generator=generator, device="cpu")[:_DONORS]
            return pool, torch.randint(len(pool), (count,), generator=generator, device="cpu")
        donors = torch.arange(count, device="cpu")
        for length in set(self._lengths.tolist()):
            rows = torch.nonzero(self._lengths == length)[:, 0]
            donors[rows] = rows.roll(1)  # the examples are in a random order
        return torch.arange(count, device="cpu"), donors

    def _given(self, place: Place, given: object) -> Float[Tensor, "1 pos width"]:
        """A shorter sequence gives NaN at the positions that it lacks."""
        if not self._cases:
            raise GrokscopeError("To put in another input's values, use `run.ablate`.")
        inputs = self._cases.encode(given)
        if not self._is_by_token(place):
            return self._read(place, inputs)
        length, width = inputs[0].shape[1], self._examples.inputs[0].shape[1]
        values = self._read(place, [functional.pad(inputs[0], (0, width - length))])
        values[:, length:] = torch.nan
        return values

    def _mask(self, place: Place, positions: Sequence[int | str]) -> Bool[Tensor, "examples pos"]:
        """A negative position counts from each sequence's own end."""
        Site(place, 0)  # refuses a place without positions
        width, ends = self._count(place), self._lengths
        if ends is None or not self._is_by_token(place):
            ends = torch.full((len(self._examples),), width, device="cpu")
        mask = torch.zeros(len(ends), width, dtype=torch.bool, device="cpu")
        for position in (self._inside.position(one, width) for one in positions):
            mask |= torch.arange(width, device="cpu") == (
                ends[:, None] + position if position < 0 else position
            )
        return mask
