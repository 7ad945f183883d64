"""The paper's algorithm, as an MLP that needs no training."""

import itertools
from collections.abc import Iterable, Mapping

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.models.mlp import MLP
from grokscope.tables import group_specs


def build_mlp(
    group: group_specs.GroupSpec, irreps: str | Iterable[str] | Mapping[str, float]
) -> MLP:
    """A float64 MLP whose logits are exactly the sum of these irreps' characters χ(abc⁻¹).

    It gets every product right if the irreps are faithful together. A mapping gives each character
    a weight. The trace is the sum of ρ(a)[i, j] ρ(b)[j, k] ρ(c)[i, k], and each product xy takes
    two neurons, as ((x + y)² - (x - y)²) / 4. So an irrep of dimension d takes 2d³.
    """
    group = group_specs.group(group)
    names = [irreps] if isinstance(irreps, str) else irreps
    weights = names if isinstance(names, Mapping) else dict.fromkeys(names, 1.0)
    if not weights:
        raise GrokscopeError("Name at least one irrep to build the network from.")
    entries, neurons, start = [], [], 0
    for name, weight in weights.items():
        irrep = group.irrep(name)
        entries.append(irrep.matrices.reshape(group.order, -1))
        at = start + np.arange(irrep.dim**2).reshape(irrep.dim, irrep.dim)
        for i, j, k in itertools.product(range(irrep.dim), repeat=3):
            neurons += [(at[i, j], at[j, k], at[i, k], sign, weight) for sign in (1, -1)]
        start += irrep.dim**2

    embedding = np.hstack(entries)
    w_in, w_u = np.zeros((2, start, len(neurons))), np.zeros((len(neurons), group.order))
    for neuron, (x, y, z, sign, weight) in enumerate(neurons):
        w_in[0, x, neuron], w_in[1, y, neuron] = 1, sign
        w_u[neuron] = sign * weight / 4 * embedding[:, z]
    arrays = {"W_left": embedding, "W_right": embedding, "W_in": np.vstack(list(w_in)), "W_U": w_u}
    return MLP.from_weights(arrays, activation="square")
