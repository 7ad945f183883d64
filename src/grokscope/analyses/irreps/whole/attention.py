"""What a transformer's last position attends to, and what bypasses its neurons (B.2)."""

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analyses.causal.scoring import pair_blocks
from grokscope.analyses.irreps.results.whole import Head
from grokscope.analyses.irreps.spectrum import ratio
from grokscope.analyses.irreps.whole.activation_means import ActivationMeans
from grokscope.models.network import Network

_LEAST_SPREAD = 0.01  # below this, the pattern in a head's attention is too faint to name
_STANDS_OUT = 0.5  # of the way from an irrep's share in an untrained head to all


def patterns(network: Network) -> Float[Tensor, "layer head a b pos"] | None:
    n, blocks = network.classes, []
    for a, b in pair_blocks(np.ones((n, n), bool)):
        if (pattern := network.run(a, b).pattern) is None:
            return None
        blocks.append(pattern.float())
    return torch.unflatten(torch.cat(blocks), 0, (n, n)).permute(2, 3, 0, 1, 4)


def heads(means: ActivationMeans, pattern: Float[Tensor, "layer head a b pos"]) -> list[Head]:
    found, positions = [], means.network.positions
    chance = means.spectrum.ranks / max(means.order - 1, 1)
    for layer, head in np.ndindex(*pattern.shape[:2]):
        weights = pattern[layer, head].double()
        varying = weights - weights.mean((0, 1))
        # The part of the variation that depends on a alone or on b alone, by irrep.
        energy = means.spectrum.energy(torch.cat([varying.mean(0), varying.mean(1)], 1)).sum(1)
        shares = ratio(len(weights) * energy, varying.square().sum())
        spread = varying.square().mean((0, 1)).sqrt()
        excess = ratio(shares - chance, 1 - chance)
        best = int(excess.argmax())
        is_clear = spread.max() >= _LEAST_SPREAD and excess[best] >= _STANDS_OUT
        found.append(
            Head(
                layer=layer,
                head=head,
                mean=dict(zip(positions, weights.mean((0, 1)).tolist(), strict=True)),
                spread=dict(zip(positions, spread.tolist(), strict=True)),
                irrep=means.spectrum.names[best] if is_clear else None,
                irrep_share=float(shares[best]) if is_clear else None,
            )
        )
    return found


def skip_share(means: ActivationMeans, sample: Bool[np.ndarray, "n n"]) -> float | None:
    """Return the share of the centred logits' squared norm that bypasses the neurons."""
    if not (means.readout and means.readout.has_skip):
        return None
    energies = means.mean.new_zeros(2)
    for a, b in pair_blocks(sample):
        activations = means.network.run(a, b)
        skip = activations.logits - activations.hidden @ means.readout.W_U - means.readout.b_U
        energies += torch.stack([x.var(1, correction=0).sum() for x in (skip, activations.logits)])
    return float(ratio(*energies))
