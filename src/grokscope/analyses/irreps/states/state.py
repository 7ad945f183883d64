"""What a model's state holds of the running product, and whether the model uses only that."""

import numpy as np
import torch
from jaxtyping import Float

from grokscope.analyses.irreps.states.circuit import RunningCircuit
from grokscope.models.recurrent import Recurrent
from grokscope.results import Rate
from grokscope.tasks.sequences.running.products import draw_sequences

CONTINUED = 4
"""The number of elements that are read after the state is replaced."""


def mean_states(circuit: RunningCircuit) -> tuple[Float[np.ndarray, "n state"], float]:
    """Return the mean final state for each product, and the total variance of the state."""
    tokens, products = circuit.sample
    states, last, n = circuit.state(tokens).astype(float), products[:, -1], circuit.group.order
    sums, counts = np.zeros((n, states.shape[1])), np.bincount(last, minlength=n)
    np.add.at(sums, last, states - states.mean(0))
    return states.mean(0) + sums / np.maximum(counts, 1)[:, None], float(states.var(0).sum())


def irrep_shares(circuit: RunningCircuit) -> dict[str, float]:
    """Return the share of the state's variance that is a function of the product in each irrep."""
    group, (means, variance) = circuit.group, mean_states(circuit)
    blocks = group.fourier(means - means.mean(0))
    # By Parseval's identity, for the mean over the group.
    return {
        one.name: float(one.rank / one.dim * np.square(blocks[one.name]).sum())
        / group.order**2
        / (variance or 1)
        for one in group.irreps[1:]
    }


def accuracy_from_mean_states(circuit: RunningCircuit) -> Rate | None:
    """Start a recurrent model from the mean state of a product, and see if it goes on from there.

    If it does, the product is all that it needs of the sequence so far. None for a transformer.
    """
    if not isinstance(model := circuit.model, Recurrent):
        return None
    tokens, products = map(
        torch.from_numpy, draw_sequences(circuit.group, 1 + CONTINUED, 2000, (0, 3))
    )
    start = torch.from_numpy(mean_states(circuit)[0]).float()[tokens[:, 0]]
    logits, _ = model.continue_from(start, tokens[:, 1:])
    return Rate.of((logits.argmax(-1) == products[:, 1:]).all(1).numpy())
