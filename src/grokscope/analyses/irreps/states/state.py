"""What a model's state holds of the running product, and whether the model uses only that."""

import numpy as np
import torch
from jaxtyping import Float

from grokscope.analyses.causal.edits import INITIAL_STATE, Replace, Rows
from grokscope.analyses.causal.engine import score
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.irreps.spectrum import spectrum_of
from grokscope.analyses.irreps.states.circuit import RunningCircuit
from grokscope.models.recurrent import Recurrent
from grokscope.results import Rate, wilson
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
    spectrum = spectrum_of(group)
    shares = spectrum.energy(torch.from_numpy(means)).sum(1) / group.order / (variance or 1)
    return dict(zip(spectrum.names[1:], shares[1:].tolist(), strict=True))


def accuracy_from_mean_states(circuit: RunningCircuit) -> Rate | None:
    """Start a recurrent model from the mean state of a product, and see if it goes on from there.

    If it does, the product is all that it needs of the sequence so far. None for a transformer.
    """
    if not isinstance(model := circuit.model, Recurrent):
        return None
    tokens, products = map(
        torch.from_numpy, draw_sequences(circuit.group, 1 + CONTINUED, 2000, (0, 3))
    )
    start = Rows(torch.from_numpy(mean_states(circuit)[0])[tokens[:, 0]], "example")
    examples = Examples((tokens[:, 1:],), products[:, 1:])
    (found,) = score(model, examples, [Replace(INITIAL_STATE, start)])
    share, count = found.accuracy.all, len(examples)
    return Rate(value=share, interval=wilson(share, count), count=count)
