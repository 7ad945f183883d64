"""Recovering ρ-sets (Wu et al., 2025), and the symmetric network that they describe.

A neuron of this kind has the input bᵀρ(x)a - aᵀρ(y)b' and writes -c bᵀρ(z)b', where b and b' come
from orbits of unit vectors. With one neuron for each pair (b, b') and the same a and c for all, the
logits depend only on x⁻¹zy⁻¹. Wu et al. expect one a for an irrep. Here each neuron may have its
own, and the idealised network spreads every neuron evenly over its pairs.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float

from grokscope.analyses.irreps.accounts.cosets import Sides, describe
from grokscope.analyses.irreps.accounts.folded_weights import FoldedWeights
from grokscope.analyses.irreps.accounts.fourier import blocks, used_rank
from grokscope.analyses.irreps.results.accounts import Orbit, RhoSet
from grokscope.groups import Group, Irrep, Subgroup

_MIN_COSINE = 0.9  # the cosine that each of a neuron's parts must have with the form above
_SAME = 0.995  # the cosine from which two vectors are taken to be one
_SPANNED = 0.99
_LARGEST_ORBIT = 256  # the check of symmetry takes time as its square


class _Neuron(NamedTuple):
    a: Float[np.ndarray, "d"]
    orbits: tuple[int, int]
    places: tuple[int, int]
    """Of b and b' in their orbits."""
    weight: float
    """c, for inputs of unit size."""


class IdealisedNeurons(NamedTuple):
    """One neuron for each pair (b, b'). They are too many to write out."""

    rho: Float[np.ndarray, "n d d"]
    a: Float[np.ndarray, "d"]
    bs: Float[np.ndarray, "left d"]
    others: Float[np.ndarray, "right d"]
    weight: float
    """c, of each of them."""

    def logits(self) -> Float[np.ndarray, "n"]:
        """Return the logits for x = y = e."""
        fired = np.subtract.outer(self.bs @ self.a, self.others @ self.a).clip(0)
        return np.tensordot(self.rho, -self.weight * self.bs.T @ fired @ self.others)

    def project(self, probes: Float[np.ndarray, "3 k n"]) -> Float[np.ndarray, "k neurons"]:
        """Project each neuron's two inputs and its output onto the probes, and add the three."""
        x, y, z = np.tensordot(probes, self.rho, 1)
        left, right = x @ self.a @ self.bs.T, -self.a @ y @ self.others.T
        out = -self.weight * self.bs @ z @ self.others.T
        return np.reshape(left[:, :, None] + right[:, None] + out, (len(out), -1))


class _Orbits:
    def __init__(self, irrep: Irrep) -> None:
        self._rho = irrep.matrices
        self.vectors: list[np.ndarray] = []
        self.stabilisers: list[Subgroup] = []

    def locate(
        self, b: np.ndarray, stabiliser: Subgroup | None, signs: tuple[int, ...]
    ) -> tuple[int, int, int] | None:
        """Return the orbit of ±b, its index there and the sign. A new orbit needs `stabiliser`."""
        for sign in signs:
            for orbit, vectors in enumerate(self.vectors):
                if (cosines := sign * vectors @ b).max() > _SAME:
                    return orbit, int(cosines.argmax()), sign
        if not stabiliser or len(self._rho) > _LARGEST_ORBIT * stabiliser.order:
            return None
        fixed = self._rho[stabiliser.elements].mean(0) @ b
        if (size := np.linalg.norm(fixed)) < _SAME:
            return None
        self.vectors.append(self._rho[stabiliser.left_cosets[:, 0]] @ fixed / size)
        self.stabilisers.append(stabiliser)
        return self.locate(b, None, signs)


def recover(
    layer: FoldedWeights, group: Group, irrep: Irrep, members: list[int], sides: Sides
) -> tuple[RhoSet, list[IdealisedNeurons]]:
    """Recover an irrep's ρ-set and its idealised network from the neurons in `members`."""
    orbits, subgroups, neurons = _Orbits(irrep), group.subgroups, []
    parts = (
        blocks(irrep, x[:, members]).numpy() for x in (layer.left, layer.right, layer.unembed.T)
    )
    unnamed = subgroups[0] if group.order == 2 else None  # cosets need a proper subgroup
    for member, left, right, out in zip(members, *parts, strict=True):
        h, k = (subgroups[fit.subgroup] if (fit := side[member]) else unnamed for side in sides)
        if neuron := _fit_neuron(left, right, out, orbits, h, k):
            neurons.append(neuron)

    vectors = orbits.vectors
    ideal = [
        IdealisedNeurons(
            irrep.matrices, a, vectors[i], vectors[j], c / len(vectors[i]) / len(vectors[j])
        )
        for (i, j), a, c in _circuits(neurons)
    ]
    commonest = [pair for pair, _ in Counter(neuron.orbits for neuron in neurons).most_common()]
    used, coverage = dict.fromkeys(orbit for pair in commonest for orbit in pair), 0.0
    for i, j in commonest[:1]:
        covered = {neuron.places for neuron in neurons if neuron.orbits == (i, j)}
        coverage = len(covered) / (len(vectors[i]) * len(vectors[j]))
    shared = _span(neurons, irrep.dim)
    return RhoSet(
        irrep=irrep.name,
        neurons=len(neurons),
        orbits=[
            Orbit(
                size=len(orbits.vectors[i]),
                stabiliser=describe(orbits.stabilisers[i]),
                vectors=orbits.vectors[i].tolist(),
            )
            for i in used
        ],
        shared_vectors=shared.tolist(),
        coverage=coverage,
        ideal_neurons=sum(len(one.bs) * len(one.others) for one in ideal),
        symmetry_error=max((symmetry_error(one, group) for one in ideal), default=0),
        obstacle=_obstacle(irrep, len(members), len(neurons), len(shared), coverage),
    ), ideal


def _fit_neuron(
    left: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
    orbits: _Orbits,
    h: Subgroup | None,
    k: Subgroup | None,
) -> _Neuron | None:
    """Fit b aᵀ, -a b'ᵀ and -c b b'ᵀ to a neuron's blocks. Return None if they do not fit."""
    (us, sizes, vs), tiny = np.linalg.svd(np.stack([left, right])), 1e-300
    b, a, other_a, other_b = us[0, :, 0], vs[0, 0], us[1, :, 0], -vs[1, 0]
    agreement = a @ other_a
    other_b, weight = other_b * np.sign(agreement), -(b @ out @ other_b) * np.sign(agreement)
    rank_one = sizes[:, 0] / (np.linalg.norm(sizes, axis=1) + tiny)
    if min(*rank_one, abs(agreement), weight / (np.linalg.norm(out) + tiny)) < _MIN_COSINE:
        return None
    if not (first := orbits.locate(b, h, (1, -1))):
        return None
    if not (second := orbits.locate(first[2] * other_b, k, (1,))):
        return None
    a = first[2] * (a + np.sign(agreement) * other_a)
    return _Neuron(
        a / np.linalg.norm(a),
        (first[0], second[0]),
        (first[1], second[1]),
        weight * sizes[:, 0].mean(),
    )


def _circuits(neurons: list[_Neuron]) -> list[tuple[tuple[int, int], np.ndarray, float]]:
    """Merge neurons of the same orbits and nearly the same a. Return orbits, a and weight."""
    sums: dict[tuple[int, int], list[np.ndarray]] = defaultdict(list)
    for neuron in sorted(neurons, key=lambda neuron: -neuron.weight):
        known = sums[neuron.orbits]
        near = next((a for a in known if a @ neuron.a > _SAME * np.linalg.norm(a)), None)
        if near is None:
            known.append(near := np.zeros_like(neuron.a))
        near += neuron.weight * neuron.a
    sizes = ((pair, a, float(np.linalg.norm(a))) for pair, known in sums.items() for a in known)
    return [(pair, a / size, size) for pair, a, size in sizes]


def symmetry_error(ideal: IdealisedNeurons, group: Group) -> float:
    """Measure how far x → gx or y → yg, with z moved alike, is from permuting the neurons.

    If it does for all generators g, the logits depend on x⁻¹zy⁻¹ alone. Sets of neurons are
    compared through random projections, which two different sets share with probability 0.
    """
    probes, worst = np.random.default_rng(0).normal(size=(3, 4, group.order)), 0.0
    same = np.arange(group.order)

    def projections(*moves: np.ndarray) -> np.ndarray:
        return np.sort(ideal.project(np.take_along_axis(probes, np.stack(moves)[:, None], 2)))

    original = projections(same, same, same)
    for g in group.generators:
        before, after = group.table[g], group.table[:, g]
        for moved in projections(before, same, before), projections(same, after, after):
            worst = max(worst, float(np.abs(moved - original).max() / np.abs(original).max()))
    return worst


def _span(neurons: list[_Neuron], dim: int) -> np.ndarray:
    if not neurons:
        return np.zeros((0, dim))
    rows = np.array([neuron.a * neuron.weight**0.5 for neuron in neurons])
    basis = np.linalg.svd(rows, full_matrices=False)[2][
        : used_rank(torch.from_numpy(rows), _SPANNED)
    ]
    return np.asarray(basis * np.where(basis @ rows[0] < 0, -1, 1)[:, None])


def _obstacle(irrep: Irrep, members: int, shaped: int, spanned: int, coverage: float) -> str | None:
    if irrep.type != "real":
        return f"The method is for irreps of real type, and this one is {irrep.type}."
    if not members:
        return "No neuron reads this irrep alone."
    if shaped < _MIN_COSINE * members:
        return f"Only {shaped} of its {members} neurons have the form, with a small orbit."
    if spanned > 1:
        return f"There is no shared vector a: the neurons' span {spanned} dimensions."
    return f"Only {coverage:.1%} of the pairs (b, b') have a neuron." if coverage < 1 else None
