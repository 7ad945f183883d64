"""What a transformer's last position attends to, and what goes round its neurons (B.2)."""

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analysis.composition.result import Head
from grokscope.analysis.composition.scoring import pair_blocks
from grokscope.analysis.composition.spectrum import ratio
from grokscope.analysis.composition.survey import Survey
from grokscope.models.network import Network


def patterns(network: Network) -> Float[Tensor, "layer head a b pos"] | None:
    n, blocks = network.order, []
    for a, b in pair_blocks(np.ones((n, n), bool)):
        if (pattern := network.run(a, b).pattern) is None:
            return None
        blocks.append(pattern.float())
    return torch.unflatten(torch.cat(blocks), 0, (n, n)).permute(2, 3, 0, 1, 4)


def heads(survey: Survey, pattern: Float[Tensor, "layer head a b pos"]) -> list[Head]:
    found, positions = [], survey.network.positions
    for layer, head in np.ndindex(*pattern.shape[:2]):
        weights = pattern[layer, head].double()
        varying = weights - weights.mean((0, 1))
        # The part of the variation that depends on a alone or on b alone, by irrep.
        energy = survey.spectrum.energy(torch.cat([varying.mean(0), varying.mean(1)], 1)).sum(1)
        shares = ratio(len(weights) * energy, varying.square().sum())
        found.append(
            Head(
                layer=layer,
                head=head,
                mean=dict(zip(positions, weights.mean((0, 1)).tolist(), strict=True)),
                spread=dict(
                    zip(positions, varying.square().mean((0, 1)).sqrt().tolist(), strict=True)
                ),
                irrep=survey.spectrum.names[int(shares.argmax())],
                irrep_share=float(shares.max()),
            )
        )
    return found


def skip_share(survey: Survey, sample: Bool[np.ndarray, "n n"]) -> float | None:
    """The squared norm of the centred logits that bypass the neurons, over that of them all."""
    if not (survey.readout and survey.readout.has_skip):
        return None
    energies = survey.mean.new_zeros(2)
    for a, b in pair_blocks(sample):
        seen = survey.network.run(a, b)
        skip = seen.logits - seen.hidden @ survey.readout.W_U - survey.readout.b_U
        energies += torch.stack([x.var(1, correction=0).sum() for x in (skip, seen.logits)])
    return float(ratio(*energies))
