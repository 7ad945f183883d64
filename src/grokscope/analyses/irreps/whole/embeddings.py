"""The embeddings in two dimensions, with the cosets that they cluster into (D.4)."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from grokscope.analyses.irreps.spectrum import principal_plane
from grokscope.errors import GrokscopeError
from grokscope.groups import Group, Subgroup

Method: TypeAlias = Literal["pca", "tsne"]
Side: TypeAlias = Literal["left", "right"]

_SIDES: tuple[Side, ...] = ("left", "right")
MOST_COSETS = 24  # more colours cannot be told apart


@dataclass(frozen=True, eq=False)
class EmbeddingMap:
    matrix: str
    method: Method
    points: pd.DataFrame = field(repr=False)
    """By element: `label`, `x`, `y` and, if there is a subgroup, `coset`."""
    subgroup: Subgroup | None
    side: Side | None
    """Left cosets are gH."""
    coset_share: float | None
    """The share of the whole matrix's variance that lies between the cosets."""
    chance: float | None
    """The same for a random partition."""


def embedding_map(
    group: Group,
    name: str,
    rows: Float[np.ndarray, "n d"],
    method: Method,
    subgroup: Subgroup | None,
) -> EmbeddingMap:
    rows = rows - rows.mean(0)
    xy = _project(rows, method)
    points = pd.DataFrame({"label": group.labels, "x": xy[:, 0], "y": xy[:, 1]})
    points = points.rename_axis("element")
    options = [_partition(subgroup, side) for side in _SIDES] if subgroup else []
    if not (options := options or _partitions(group)):
        return EmbeddingMap(name, method, points, None, None, None, None)

    def chance(cosets: np.ndarray) -> float:
        return (len(cosets) - 1) / max(group.order - 1, 1)

    def above_chance(cosets: np.ndarray) -> float:
        return (_between(xy, cosets) - chance(cosets)) / max(1 - chance(cosets), 1e-9)

    # Among subgroups that fit the plot about equally well, take the largest.
    subgroup, side, cosets = max(options, key=lambda o: (round(above_chance(o[2]), 2), -len(o[2])))
    points["coset"] = np.argsort(cosets, axis=None) // subgroup.order
    return EmbeddingMap(
        name, method, points, subgroup, side, _between(rows, cosets), chance(cosets)
    )


def _project(rows: Float[np.ndarray, "n d"], method: Method) -> Float[np.ndarray, "n 2"]:
    if method not in ("pca", "tsne"):
        raise GrokscopeError(f"The method is pca or tsne, not {method!r}.")
    if method == "pca" or len(rows) < 4 or not rows.any():
        return principal_plane(rows)
    try:
        from sklearn.manifold import TSNE
    except ImportError:
        raise GrokscopeError("t-SNE needs scikit-learn: pip install scikit-learn.") from None
    tsne = TSNE(perplexity=min(30, (len(rows) - 1) / 3), random_state=0)
    return np.asarray(tsne.fit_transform(np.pad(rows, [(0, 0), (0, 1)])))


@lru_cache(maxsize=1)
def _partitions(group: Group) -> list[tuple[Subgroup, Side, Int[np.ndarray, "index order"]]]:
    with suppress(GrokscopeError):  # too many subgroups to list
        return [
            _partition(one, side)
            for one in group.subgroups[1:-1]
            if group.order <= MOST_COSETS * one.order
            for side in _SIDES[: 1 if one.is_normal else 2]
        ]
    return []


def _partition(one: Subgroup, side: Side) -> tuple[Subgroup, Side, Int[np.ndarray, "index order"]]:
    return one, side, one.left_cosets if side == "left" else one.right_cosets


def _between(centred: Float[np.ndarray, "n d"], cosets: Int[np.ndarray, "index order"]) -> float:
    means = (centred - centred.mean(0))[cosets].mean(1)
    return float(np.square(means).mean(0).sum() / (centred.var(0).sum() or 1))
