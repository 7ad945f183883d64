"""The matrices ρ(ab), recovered from the neurons, and their map to the logits (5.3, 5.4)."""

from dataclasses import dataclass, field

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.irreps.spectrum import as_float64, cosine, ratio
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans


@dataclass(frozen=True, eq=False)
class RecoveredMatrices:
    """What the neurons hold of one irrep. Its entries are numbered row by row."""

    irrep: str
    matrices: Float[np.ndarray, "n dim dim"] = field(repr=False)
    """By product, scaled to the norm of the true ones."""
    change_of_basis: Float[np.ndarray, "entries neurons"] = field(repr=False)
    """From neurons to entries, with rows of unit norm (figure 11)."""
    readout: Float[np.ndarray, "entries entries"] | None = field(repr=False)
    """From the entries of ρ(ab), through W_U, to those of ρ(c⁻¹), with unit norm (figure 5)."""
    ideal_readout: Float[np.ndarray, "entries entries"] = field(repr=False)
    """The same for logits that are exactly the trace."""
    cosine: float
    """Between the recovered and the true matrices."""
    mse: float
    """Between them over all pairs, both scaled to unit norm, as in the paper."""
    readout_cosine: float | None


def recover(means: ActivationMeans, name: str) -> RecoveredMatrices:
    group = means.spectrum.group
    irrep, true = group.irrep(name), entries(means, name)
    change = true.T @ means.parts["hidden_ab"]
    found = reconstruct(means, name, means.parts["hidden_ab"])
    inverses = true[torch.from_numpy(group.inverses.copy())]
    ideal = true.T @ as_float64(irrep.character)[means.spectrum.quotients] @ inverses
    readout = change @ means.weights["W_U"].T @ inverses if means.readout else None
    return RecoveredMatrices(
        irrep=irrep.name,
        matrices=(_unit(found) * true.norm()).reshape(irrep.matrices.shape).numpy(),
        change_of_basis=_unit(change, 1).numpy(),
        readout=None if readout is None else _unit(readout).numpy(),
        ideal_readout=_unit(ideal).numpy(),
        cosine=cosine(found, true),
        mse=float((_unit(found) - _unit(true)).square().mean()) / group.order,
        readout_cosine=None if readout is None else cosine(readout, ideal),
    )


def entries(means: ActivationMeans, name: str) -> Float[Tensor, "n entries"]:
    return as_float64(means.spectrum.group.irrep(name).matrices).flatten(1)


def reconstruct(
    means: ActivationMeans, name: str, by_product: Float[Tensor, "n h"]
) -> Float[Tensor, "n e"]:
    """Recover ρ(ab) as the paper does: project onto the irrep, and then change basis."""
    return means.spectrum.project(by_product, [means.spectrum.group.irrep(name).name]) @ (
        by_product.T @ entries(means, name)
    )


def ideal_product_part(means: ActivationMeans, name: str) -> Float[Tensor, "n h"]:
    """Return the irrep's part of the neurons, with all entries of ρ(ab) made equally strong."""
    true = entries(means, name)
    true = true / torch.linalg.matrix_norm(true, 2)
    directions = _unit(true.T @ means.parts["hidden_ab"], 1)
    present = means.spectrum.project(means.parts["hidden_ab"], [name]) @ directions.T
    ideal: Tensor = present.norm() / true.norm() * true @ directions
    return ideal


def _unit(matrix: Tensor, dim: int | None = None) -> Tensor:
    return ratio(matrix, matrix.norm(dim=dim, keepdim=dim is not None))
