"""Where a network holds the tokens that it reads, and what it makes of them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from grokscope.analyses.causal.inside import Inside
from grokscope.analyses.causal.sites import Patch, Site
from grokscope.analyses.irreps.variables.wording import place_name
from grokscope.analyses.programs.machines.subspaces import directions, sizes
from grokscope.analyses.programs.program import Program

_VISIBLE = 0.02  # of a place's variance, below which a variable is not looked for there
_HELD = 0.9  # of a variable's variance at a place, which its neurons must have between them
_SMALL = 0.5  # of a place's width, which a variable may take up
_MOST_LISTED = 24  # neurons
_MORE = np.array([1, 1.1, 1.25, 1.5, 2])  # times that many neurons, if those are not enough
_NEURONS = re.compile(r"(?i)hook_post|[rg]elu|silu|tanh")  # where single neurons mean something


@dataclass(frozen=True, eq=False)
class Holder(ABC):
    """A part of a place, at the answer's position, that may hold a step of the program."""

    inside: Inside
    site: Site

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def logits(self, tokens: np.ndarray, donors: np.ndarray, *, is_control: bool) -> Tensor: ...

    def mixed(self, tokens: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """Return the inputs that have the answers which are expected after a swap."""
        return donors


@dataclass(frozen=True, eq=False)
class Part(Holder):
    """Some neurons, or a subspace."""

    chief: Sequence[int] = ()
    """For a subspace of a layer of neurons, those that hold most of the variable."""

    @property
    def description(self) -> str:
        name, site = place_name(self.site.place), self.site
        if isinstance(site.neurons, list):
            return f"{name}, {_listed(site.neurons)}"
        chief = f", mostly {_listed(self.chief)}" * bool(self.chief)
        return f"{name}{chief}, in {site.rank} of {site.width} directions"

    def logits(self, tokens: np.ndarray, donors: np.ndarray, *, is_control: bool) -> Tensor:
        site = self.site.control() if is_control else self.site
        return self.inside.interchange(tokens, donors, [site])


@dataclass(frozen=True, eq=False)
class Apart(Holder):
    """Directions for each position that is read. A swap takes only some of these from the donor.

    So the network must hold the tokens themselves there, and not just the answer.
    """

    positions: list[int]
    owners: Int[np.ndarray, "rank"]
    """The index into `positions` of each direction."""
    vectors: Float[Tensor, "rank width"]
    """They need not be orthogonal."""

    @property
    def description(self) -> str:
        name = place_name(self.site.place)
        return f"{name}, in {len(self.vectors)} of {self.site.width} directions"

    def logits(self, tokens: np.ndarray, donors: np.ndarray, *, is_control: bool) -> Tensor:
        (own,), (given,) = (self.inside.read(one, [self.site]) for one in (tokens, donors))
        vectors = self.vectors
        if is_control:
            vectors = torch.randn(vectors.shape, generator=torch.Generator().manual_seed(0))
        is_taken = torch.from_numpy(self._is_taken(len(tokens))[:, None, self.owners])
        change = ((given - own).float() @ torch.linalg.pinv(vectors) * is_taken) @ vectors
        return self.inside.logits(tokens, [Patch(self.site, own + change)])

    def mixed(self, tokens: np.ndarray, donors: np.ndarray) -> np.ndarray:
        mixed, read = tokens.copy(), self.positions
        mixed[:, read] = np.where(self._is_taken(len(tokens)), donors[:, read], tokens[:, read])
        return mixed

    def _is_taken(self, count: int) -> np.ndarray:
        return np.random.default_rng(0).random((count, len(self.positions))) < 0.5


class Holders:
    """The candidates for a program's first two steps, from the earliest place on."""

    def __init__(self, inside: Inside, program: Program, tokens: np.ndarray, at: int) -> None:
        self._inside, self._positions = inside, program.stored["POSITIONS"].tolist()
        rows = [program.values(row) for row in tokens]
        self._read, self._made = (np.array([x[s.name] for x in rows]) for s in program.steps[:2])
        sites = [
            inside.site(place.name, position=at if "position" in place.axes else None)
            for place in inside.places
            if place.axes[-1] == "neuron"
        ]
        found = zip(sites, inside.read(tokens, sites), strict=True)
        self._activations = [(site, x[:, 0].float().numpy()) for site, x in found]

    def of_tokens(self) -> Iterator[Holder]:
        columns = [
            (i, x == value) for i, x in enumerate(self._read.T) for value in np.unique(x)[1:]
        ]
        owners, features = (np.array(one) for one in zip(*columns, strict=True))
        design = np.c_[features.T, np.ones(len(self._read))].astype(np.float32)
        for site, activations in self._activations:
            vectors = np.linalg.lstsq(design, activations, rcond=None)[0][:-1]
            explained = (design[:, :-1] @ vectors).var(0).sum()
            is_visible = explained > _VISIBLE * activations.var(0).sum() + 1e-9
            if is_visible and len(vectors) <= _SMALL * site.width:
                yield Apart(self._inside, site, self._positions, owners, torch.from_numpy(vectors))

    def of_result(self) -> Iterator[Holder]:
        for site, activations in self._activations:
            kinds, which = np.unique(self._made, return_inverse=True)
            means = np.stack([activations[which == i].mean(0) for i in range(len(kinds))])
            variances, most = means[which].var(0), _SMALL * site.width
            if variances.sum() <= _VISIBLE * activations.var(0).sum() + 1e-9:
                continue
            chief = []
            if _NEURONS.search(site.place.name):
                order = np.argsort(-variances)
                fewest = 1 + int(
                    np.searchsorted(variances[order].cumsum(), _HELD * variances.sum())
                )
                chief = sorted(order[:fewest].tolist())
                for count in np.unique(np.ceil(fewest * _MORE).astype(int)):
                    if len(neurons := sorted(order[:count].tolist())) <= most:
                        yield Part(self._inside, replace(site, neurons=neurons))
            basis, rank = directions(activations, self._made)
            for size in (n for n in sizes(rank, site.width) if rank <= n <= min(most, 8 * rank)):
                subspace = site.within(torch.from_numpy(basis[:, :size].copy()))
                yield Part(self._inside, subspace, chief)


def _listed(neurons: Sequence[int]) -> str:
    if len(neurons) > _MOST_LISTED:
        return f"{len(neurons)} of them"
    return f"number{'s' * (len(neurons) > 1)} {', '.join(map(str, neurons))}"
