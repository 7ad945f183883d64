"""Inside each irrep: the rank in use, and each neuron's Fourier blocks (He et al., 2026)."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analyses.irreps.results.accounts import Interior
from grokscope.analyses.irreps.spectrum import as_float64, ratio
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.analyses.irreps.whole.neurons import Neurons
from grokscope.groups import Irrep

_VARIANCE_KEPT = 0.999
COPIES = {"real": 1, "complex": 2, "quaternionic": 4}  # of each singular value, in the real form


def blocks(irrep: Irrep, functions: Float[Tensor, "n k"]) -> Float[Tensor, "k d d"]:
    """Return each column's Fourier block F, so that ⟨F, ρ(g)⟩ is its part in the irrep."""
    scale = irrep.rank / (len(functions) * irrep.dim)
    return torch.einsum("gk,gij->kij", functions.double(), as_float64(irrep.matrices)) * scale


def rank_one_parts(
    functions: Float[Tensor, "n neurons"],
    irreps: tuple[Irrep, ...],
    is_kept: Bool[Tensor, "irreps neurons"],
) -> Float[Tensor, "n neurons"]:
    """Return the sum of each column's rank-one parts in the irreps that are kept for it."""
    total = torch.zeros_like(functions)
    for irrep, chosen in zip(irreps, is_kept, strict=True):
        if chosen.any():
            u, s, vh = torch.linalg.svd(blocks(irrep, functions[:, chosen]))
            top = COPIES[irrep.type]
            block = u[..., :top] * s[:, None, :top] @ vh[:, :top]
            total[:, chosen] += as_float64(irrep.matrices).flatten(1) @ block.flatten(1).T
    return total


class Shapes(NamedTuple):
    """Measures of each neuron's Fourier blocks in its irrep. NaN if it is mixed or dead."""

    rank_one: Float[np.ndarray, "neurons"]
    alignment: Float[np.ndarray, "neurons"]


def shapes(means: ActivationMeans, neurons: Neurons) -> Shapes:
    found = Shapes(*np.full((2, means.neuron_count), np.nan))
    for name in set(neurons.inputs) & set(means.spectrum.names):
        irrep, own = means.spectrum.group.irrep(name), np.array(neurons.inputs) == name
        left, right = (blocks(irrep, side[:, own]) for side in means.inputs)
        squares = torch.linalg.svdvals(torch.stack([left, right])).square().sum(0)
        found.rank_one[own] = ratio(squares[:, : COPIES[irrep.type]].sum(1), squares.sum(1))
        if "W_U" in means.weights:
            out, product = (
                blocks(irrep, means.weights["W_U"][:, own]).flatten(1),
                (left @ right).flatten(1),
            )
            found.alignment[own] = ratio(
                (out * product).sum(1), out.norm(dim=1) * product.norm(dim=1)
            )
    return found


def interior(means: ActivationMeans, neurons: Neurons, found: Shapes, name: str) -> Interior:
    own = np.array(neurons.inputs) == name
    rank_one, alignment = (
        None if np.isnan(values[own]).all() else float(np.median(values[own])) for values in found
    )
    basis = means.spectrum.basis([name])
    return Interior(
        irrep=name,
        rank=basis.shape[1],
        used_rank={place: used_rank(basis.T @ w) for place, w in means.weights.items()},
        neurons=own.sum(),
        rank_one=rank_one,
        alignment=alignment,
    )


def used_rank(matrix: Tensor, kept: float = _VARIANCE_KEPT) -> int:
    squares = torch.linalg.svdvals(matrix).square()
    return int((squares.cumsum(0) - squares < kept * squares.sum()).sum())
