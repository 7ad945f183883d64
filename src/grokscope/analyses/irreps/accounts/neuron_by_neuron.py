"""The neuron-by-neuron account: rank one in a neuron's own irrep, and the harmonics of that.

A neuron keeps a constant and, of each input, the rank-one part in its own irrep. The activation
function turns that into other irreps too, the neuron's *harmonics*. The neuron writes its deviation
from its mean, through its output's rank-one parts in its own irrep and its strongest harmonics.
No symmetry between neurons is assumed, so the account also fits where their orbits are incomplete.
"""

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analyses.causal.scoring import pair_blocks
from grokscope.analyses.irreps.accounts.folded_weights import FoldedWeights
from grokscope.analyses.irreps.accounts.fourier import COPIES, rank_one_parts
from grokscope.analyses.irreps.spectrum import as_float64
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.analyses.irreps.whole.neurons import Neurons
from grokscope.models.mlp import MLP

LEAST_FIT = 0.7
"""The share of a neuron's input variance that must have the account's form."""

_SAMPLE = 8  # values of the other input at which harmonics are looked for
_MOST_HARMONICS = 3
_LEAST_SHARE = 0.005  # of a neuron's output
_PRESENT = 1e-6  # of the variance of a neuron's activation


def idealise(model: MLP, means: ActivationMeans, neurons: Neurons) -> tuple[FoldedWeights, int]:
    """Return the network that the account describes, and its number of parameters."""
    layer, irreps = FoldedWeights.of(model), means.spectrum.group.irreps
    own = torch.from_numpy(neurons.input_shares.argmax(0))
    is_own = own == torch.arange(len(irreps), device="cpu")[:, None]
    left, right = (rank_one_parts(side, irreps, is_own) for side in means.inputs)
    held = left.square().sum(0) + right.square().sum(0)
    fits = held > LEAST_FIT * means.inputs.square().sum((0, 1))
    fits &= torch.from_numpy(np.array(neurons.inputs) != "dead")

    is_own, unembed = is_own[:, fits], layer.unembed[fits]
    ideal = layer._replace(
        left=(left + means.mean_input)[:, fits], right=right[:, fits], unembed=unembed
    )
    mean, made = _activation_spectra(ideal, means)
    is_written = is_own | _harmonics(made, means.spectrum.energy(unembed.T), is_own)
    unembed = rank_one_parts(unembed.T, irreps, is_written).T

    # A rank-one block is two vectors of length d, less the scalar that can move between them.
    sizes = as_float64([2 * irrep.dim - COPIES[irrep.type] for irrep in irreps])
    count = fits.sum() + sizes @ (2 * is_own.sum(1) + is_written.sum(1)).double()
    return ideal._replace(unembed=unembed, bias=-mean @ unembed), int(count)


def _activation_spectra(
    layer: FoldedWeights, means: ActivationMeans
) -> tuple[Float[Tensor, "neurons"], Float[Tensor, "irreps neurons"]]:
    """Return the neurons' means, and each irrep's energy in them as functions of a or of b."""
    network, elements = layer.network(), torch.arange(means.order, device="cpu")
    mean = torch.zeros_like(layer.left[0])
    for a, b in pair_blocks(np.ones((means.order, means.order), bool)):
        mean += network.neurons(a, b).post.sum(0) / means.order**2
    made = mean.new_zeros(len(means.spectrum.names), len(mean))
    for other in np.random.default_rng(0).permutation(means.order)[:_SAMPLE].tolist():
        fixed = torch.full_like(elements, other)
        for pairs in (elements, fixed), (fixed, elements):
            made += means.spectrum.energy(network.neurons(*pairs).post)
    return mean, made


def _harmonics(
    made: Float[Tensor, "irreps neurons"],
    written: Float[Tensor, "irreps neurons"],
    is_own: Bool[Tensor, "irreps neurons"],
) -> Bool[Tensor, "irreps neurons"]:
    """Among the other irreps in each neuron's activation, choose those that it writes most."""
    made[0] = written[0] = 0  # the softmax ignores a constant
    is_harmonic = ~is_own & (made > _PRESENT * made.sum(0))
    strength = written * (is_harmonic & (written > _LEAST_SHARE * written.sum(0)))
    least = strength.topk(min(_MOST_HARMONICS, len(strength)), dim=0).values[-1]
    return (strength >= least) & (strength > 0)
