"""A network whose mechanism is known."""

import numpy as np
import pytest
import torch
from helpers import all_pairs

import grokscope as gs

S4 = gs.group("S4")
KNOWN = gs.build_mlp(S4, {"sign": 1, "standard": 2}).float().requires_grad_(False)
EXPECTED = pytest.approx(
    {"trivial": 0, "sign": 0.2**0.5, "[2,2]": 0, "standard": 0.8**0.5, "standard_sign": 0}, abs=2e-3
)


def logits_of(table):
    return np.eye(len(table))[table]


def logits_on(network, order):
    """Centred, since adding a constant to a row changes nothing."""
    logits = network.run(*all_pairs(order).T).logits
    return logits - logits.mean(1, keepdim=True)


def cosines(total, order, frequency=3):
    """The logits of a perfect adder."""
    return 9 * torch.cos(
        2 * torch.pi * frequency * (total[..., None] - torch.arange(order)) / order
    )
