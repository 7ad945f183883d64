"""The directions of an activation that hold a variable with few values."""

import numpy as np
from jaxtyping import Float, Int


def directions(
    activations: Float[np.ndarray, "n width"], values: Int[np.ndarray, "n"]
) -> tuple[Float[np.ndarray, "width width"], int]:
    """Return an orthonormal basis, and how many of its first columns span the values' means.

    The other columns follow in the order of the variance along them.
    """
    centred = (activations - activations.mean(0)).astype(np.float32)
    is_value = (values == np.unique(values)[:, None]).astype(np.float32)
    means = is_value @ centred / np.sqrt(is_value.sum(1))[:, None]  # weighted by their frequency
    basis, rank = np.linalg.svd(means)[2].T, min(max(1, len(means) - 1), means.shape[1])
    rest = centred[:: max(1, len(centred) // 4096)] @ basis[:, rank:]
    by_variance = np.linalg.eigh(rest.T @ rest)[1][:, ::-1]
    return np.c_[basis[:, :rank], basis[:, rank:] @ by_variance], rank


def sizes(rank: int, width: int) -> list[int]:
    """Return the sizes of subspace to try, in rising order."""
    return sorted({rank, width, *(2**n for n in range(width.bit_length()))})


def swapped_with_control(
    own: Float[np.ndarray, "n width"],
    given: Float[np.ndarray, "n width"],
    basis: Float[np.ndarray, "width size"],
) -> tuple[Float[np.ndarray, "n width"], Float[np.ndarray, "n width"]]:
    """Return `own` with a subspace taken from `given`, and the same for a random subspace.

    A random subspace of over half the width would be much the same one. The control is then a
    change of the same length in a random direction.
    """
    (width, size), rng = basis.shape, np.random.default_rng(0)
    change = (given - own) @ basis @ basis.T
    if 2 * size > width:
        control = rng.normal(size=own.shape)
        control *= (np.linalg.norm(change, axis=1) / np.linalg.norm(control, axis=1))[:, None]
    else:
        random = np.linalg.qr(rng.normal(size=basis.shape))[0]
        control = (given - own) @ random @ random.T
    return own + change, (own + control).astype(own.dtype)
