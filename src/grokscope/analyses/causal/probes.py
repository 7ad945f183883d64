"""Where a variable lies in a place: a linear probe, and the subspace that it reads.

This is linear discriminant analysis. It finds the directions along which the activations depend on
the variable more than on all else, and reads the variable as the nearest class mean there.
"""

from typing import NamedTuple, Self

import torch
from jaxtyping import Float, Int
from torch import Tensor

from grokscope.analyses.causal.sites import span

_DEAD = 1e-6  # a spread below this share of the largest is rounding
_OWNED, _SHARED = 0.5, 0.2  # of a direction's variance


class Probe(NamedTuple):
    mean: Float[Tensor, "width"]
    reads: Float[Tensor, "width directions"]
    """From activations to coordinates, in which each class has about unit variance."""
    writes: Float[Tensor, "directions width"]
    """How the activations move with each coordinate."""
    centres: Float[Tensor, "classes directions"]
    priors: Float[Tensor, "classes"]
    shares: Float[Tensor, "directions"]
    """How much of the variance along each the variable explains, in decreasing order."""

    @classmethod
    def fit(cls, x: Float[Tensor, "examples width"], labels: Int[Tensor, "examples"]) -> Self:
        mean, spread = (x := x.double()).mean(0), x.std(0, correction=0)
        is_alive = spread > _DEAD * torch.maximum(spread.max(), mean.abs())
        scale = torch.where(is_alive, 1 / spread, 0)
        scaled, counts = (x - mean) * scale, labels.bincount().double()
        variances, axes = torch.linalg.eigh(scaled.T @ scaled / len(x))
        variances, axes = variances[variances > 1e-9], axes[:, variances > 1e-9]
        # With few examples for each dimension, the weak dimensions must count for less.
        whiten = axes * (variances + 0.1 * (len(variances) / len(x)) ** 2).rsqrt()
        sums = x.new_zeros(len(counts), x.shape[1]).index_add_(0, labels, scaled)
        means = sums / counts.clamp(min=1)[:, None]
        weighted = (counts / len(x)).sqrt()[:, None] * means @ whiten
        _, sizes, turns = torch.linalg.svd(weighted, full_matrices=False)
        reads = whiten @ turns[sizes > 1e-6].T
        coordinates, centres = scaled @ reads, means @ reads
        within = ((coordinates - centres[labels]).square().mean(0) + 1e-6).sqrt()
        coordinates /= within
        writes = torch.linalg.solve(coordinates.T @ coordinates, coordinates.T @ (x - mean))
        shares = sizes[sizes > 1e-6].square()
        return cls(mean, scale[:, None] * reads / within, writes, centres / within, counts, shares)

    def predict(self, x: Float[Tensor, "examples width"]) -> Int[Tensor, "examples"]:
        coordinates = (x.double() - self.mean) @ self.reads
        nearness = coordinates @ self.centres.T - self.centres.square().sum(1) / 2
        return (nearness + self.priors.log()).argmax(1)

    def projections(self) -> list[tuple[Tensor, Tensor]]:
        """Return the ways to swap the variable, each as the two factors of a projection.

        The first moves all that varies with the variable, and is right if the place's other
        contents are independent of it, at whatever angle they lie. The second moves only what the
        probe reads, and is right if they are orthogonal to it, however they are correlated. A third
        adds to the first the directions that the variable shares with other things.
        """
        own, shared = (int((self.shares >= least).sum()) for least in (_OWNED, _SHARED))
        if not own:
            return []
        basis = span((self.reads[:, :own] / self.reads[:, :own].norm(dim=0)).T)
        first, *wider = ((self.reads[:, :n], self.writes[:n]) for n in sorted({own, shared}))
        return [first, (basis, basis.T), *wider]
