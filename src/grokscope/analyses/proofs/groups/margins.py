"""A lower bound on the right answer's lead over its rivals, the wrong answers, in a few irreps.

Put z = x w y, so that the right answer is w = e. If neurons write only in a few irreps, a pair's
logits are the sum over those of ⟨Φ, ρ(w)⟩, for small matrices Φ(x, y), and the lead over the rival
w is the sum of ⟨Φ, I - ρ(w)⟩. In a symmetric network Φ is one matrix T for all pairs, whose leads
are listed once. Any T gives sound bounds. Rivals go by conjugacy class, the closest under T first:

1. For a fixed number, the lead is computed.
2. A class shares the eigenvalues of I - ρ(w), so for a fixed number of classes, von Neumann's trace
   inequality bounds the symmetric and the antisymmetric part of Φ - T.
3. All others get one bound on Φ - T, by the Cauchy-Schwarz inequality.
"""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.irreps.spectrum import ratio
from grokscope.groups import Group

_RIVALS = 48
_CLASSES = 16
_SLACK = 1e-7  # more than the square root of a few roundings in float64


class Margins:
    def __init__(self, group: Group, rhos: list[Tensor], samples: list[Tensor]) -> None:
        """For each irrep, take its matrices and its Φ on a sample of pairs, whose mean is T."""
        self._templates = [phi.mean(0) for phi in samples]
        self._template = torch.cat([t.flatten() for t in self._templates])
        # Cauchy-Schwarz is tightest when each irrep counts the same in both of its factors.
        weights = [(phi.var(0).sum() / phi.shape[1] + 1e-60) ** 0.25 for phi in samples]
        sizes = [template.numel() for template in self._templates]
        self._weights = torch.cat([w.expand(size) for w, size in zip(weights, sizes, strict=True)])
        steps = [rho[group.identity] - rho for rho in rhos]
        flat = _joined(steps)
        margins, lengths = flat @ self._template, (flat * self._weights).norm(dim=1)
        safety = ratio(margins, lengths)

        closest, near, far = _tiers(group, safety)
        self._closest = flat[closest].T
        self._class_margins = margins.new_tensor(
            [float(margins[members].min()) for members in near]
        )
        self._spectra = [_spectra(step[[members[0] for members in near]]) for step in steps]
        self._far = (safety[far].min(), lengths[far].min(), lengths[far].max()) if far else None

    def least(
        self, phis: list[Float[Tensor, "pairs d d"]], needed: Float[Tensor, "k pairs"] | None = None
    ) -> Float[Tensor, "pairs"]:
        """Bound each pair's lead.

        With `needed`, a bound is tightened only while that could take it above one of those leads.
        """
        phi = _joined(phis)
        scale = ratio(phi @ self._template, self._template.square().sum()).clamp(min=0)[:, None]
        bounds = [phi @ self._closest, torch.full_like(scale, torch.inf)]
        if self._far:
            safety, shortest, longest = self._far
            distance = ((phi - scale * self._template) / self._weights).norm(dim=1, keepdim=True)
            bounds += [(scale * safety - distance) * length for length in (shortest, longest)]
        others = torch.cat(bounds, 1).amin(1)
        if not len(self._class_margins):
            return others
        near = phi.new_full((len(phi), len(self._class_margins)), -torch.inf)
        # T = 0 does better if Φ varies, but stays positive definite.
        for share in scale, 0 * scale:
            is_open = torch.ones_like(others, dtype=torch.bool)
            if needed is not None:
                is_open = ((near.amin(1) <= needed) & (needed < others)).any(0)
            own, pairs = share[is_open], zip(phis, self._templates, strict=True)
            rests = [one[is_open] - own[..., None] * template for one, template in pairs]
            near[is_open] = near[is_open].maximum(own * self._class_margins + self._by_class(rests))
        return others.minimum(near.amin(1))

    def _by_class(self, matrices: list[Tensor]) -> Float[Tensor, "pairs classes"]:
        """Return a lower bound on the sum of ⟨M, I - ρ(w)⟩ for w in each class."""
        bounds = []
        for matrix, (step_eigenvalues, step_singular_values) in zip(
            matrices, self._spectra, strict=True
        ):
            eigenvalues, singular_values = _spectra(matrix)
            symmetric = eigenvalues @ step_eigenvalues.flip(1).T
            bounds.append(symmetric - singular_values @ step_singular_values.T)
        return torch.stack(bounds).sum(0)


def _tiers(group: Group, safety: Tensor) -> tuple[list[int], list[list[int]], list[int]]:
    # An element's inverse has the same eigenvalues, so their classes count as one.
    merged = {
        tuple(np.union1d(one, group.inverses[one]).tolist()) for one in group.conjugacy_classes
    }
    classes = [list(members) for members in sorted(merged) if group.identity not in members]
    closest, near, far = list[int](), list[list[int]](), list[int]()
    for members in sorted(classes, key=lambda members: float(safety[members].min())):
        if len(closest) + len(members) <= min(_RIVALS, 0.4 * group.order):
            closest += members
        elif len(near) < _CLASSES and len(members) > 2:
            near.append(members)
        else:
            far += members
    return closest, near, far


def _joined(matrices: list[Tensor]) -> Tensor:
    return torch.cat([one.flatten(1) for one in matrices], 1)


def _spectra(matrices: Float[Tensor, "k d d"]) -> tuple[Tensor, Tensor]:
    """Return the symmetric parts' eigenvalues and the skew parts' singular values, ascending."""
    symmetric, skew = (matrices + matrices.mT) / 2, (matrices - matrices.mT) / 2
    if matrices.shape[1] > 2:
        return torch.linalg.eigvalsh(symmetric), _singular_values(skew)
    first, last = symmetric[:, 0, 0], symmetric[:, -1, -1]  # LAPACK is slow on tiny matrices
    if matrices.shape[1] == 1:
        return first[:, None], skew[:, 0]
    middle, radius = (first + last) / 2, torch.hypot((first - last) / 2, symmetric[:, 0, 1])
    return torch.stack([middle - radius, middle + radius], 1), skew[:, 0, 1:].abs().expand(-1, 2)


def _singular_values(skew: Float[Tensor, "k d d"]) -> Float[Tensor, "k d"]:
    """Return them in ascending order. They may be too large by a few parts in 10⁷, which is safe.

    They come in equal pairs. Up to d = 5 there are two pairs, which two sums of powers determine.
    """
    if (d := skew.shape[1]) > 5:
        values: Tensor = torch.linalg.svdvals(skew).flip(1)
        return values
    squares = skew.square().sum((1, 2))[:, None] / 2
    unit = skew * ratio(torch.ones_like(squares), squares.sqrt())[..., None]
    gap = ((unit @ unit).square().sum((1, 2))[:, None] - 1).clamp(0, 1).sqrt()
    low, high = ((((1 + sign * gap) / 2).sqrt() + _SLACK) * squares.sqrt() for sign in (-1, 1))
    return torch.cat([0 * low, low, low, high, high][-d:], 1)
