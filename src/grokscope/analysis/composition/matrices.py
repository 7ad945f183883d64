"""The matrices ρ(ab), recovered from the neurons, and their map to the logits (5.3, 5.4)."""

from dataclasses import dataclass, field

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analysis.composition.spectrum import as_float64, cosine, ratio
from grokscope.analysis.composition.survey import Survey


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


def recover(survey: Survey, name: str) -> RecoveredMatrices:
    group = survey.spectrum.group
    irrep, true = group.irrep(name), entries(survey, name)
    change = true.T @ survey.parts["hidden_ab"]
    found = reconstruct(survey, name, survey.parts["hidden_ab"])
    inverses = true[torch.from_numpy(group.inverses.copy())]
    ideal = true.T @ as_float64(irrep.character)[survey.spectrum.quotients] @ inverses
    readout = change @ survey.weights["W_U"].T @ inverses if survey.readout else None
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


def entries(survey: Survey, name: str) -> Float[Tensor, "n entries"]:
    return as_float64(survey.spectrum.group.irrep(name).matrices).flatten(1)


def reconstruct(survey: Survey, name: str, means: Float[Tensor, "n h"]) -> Float[Tensor, "n e"]:
    """The paper's recipe: project onto the irrep, and change basis by the overlap with it."""
    return survey.spectrum.project(means, [survey.spectrum.group.irrep(name).name]) @ (
        means.T @ entries(survey, name)
    )


def ideal_product_part(survey: Survey, name: str) -> Float[Tensor, "n h"]:
    """The irrep's part of the neurons, if each entry of ρ(ab) were there equally strongly."""
    true = entries(survey, name)
    true = true / torch.linalg.matrix_norm(true, 2)
    directions = _unit(true.T @ survey.parts["hidden_ab"], 1)
    present = survey.spectrum.project(survey.parts["hidden_ab"], [name]) @ directions.T
    ideal: Tensor = present.norm() / true.norm() * true @ directions
    return ideal


def _unit(matrix: Tensor, dim: int | None = None) -> Tensor:
    return ratio(matrix, matrix.norm(dim=dim, keepdim=dim is not None))
