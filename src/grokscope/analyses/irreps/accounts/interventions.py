"""Stander et al.'s interventions, on the network and on a control that uses no cosets.

If the control responds in the same way, then the response is no evidence for cosets.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from grokscope.analyses.causal.scoring import sample_pairs, score_logits
from grokscope.analyses.irreps.accounts.folded_weights import FoldedWeights
from grokscope.analyses.irreps.results.accounts import Intervention
from grokscope.models.mlp import MLP
from grokscope.models.parts import noise, plus

PRIME = 53
_FREQUENCIES = (2, 3, 7, 11, 13, 17, 19, 23)
_PHASES = 4


def intervene(model: MLP, table: Tensor) -> list[Intervention]:
    elements = torch.arange(PRIME, device="cpu")
    controls = _scores(_control(model), (elements[:, None] + elements) % PRIME)
    return [
        Intervention(name=name, loss=loss, accuracy=accuracy, control_accuracy=control)
        for (name, loss, accuracy), (_, _, control) in zip(
            _scores(model, table), controls, strict=True
        )
    ]


def _scores(model: MLP, table: Tensor) -> Iterator[tuple[str, float, float]]:
    (a, b), (top, bottom) = sample_pairs(len(table)), model.W_in.chunk(2)
    left, right, activate = model.W_a[a], model.W_b[b], model.activate
    pre = plus(left + right, model.b_in)
    crossed = (model.W_right @ top)[a] + (model.W_left @ bottom)[b]
    draws = noise(torch.Generator().manual_seed(0), *pre.shape)

    def variants() -> Iterator[tuple[str, Tensor]]:
        yield "none", activate(pre)
        yield "swap the embeddings", activate(plus(crossed, model.b_in))
        yield "negate both embeddings", activate(plus(-left - right, model.b_in))
        yield "negate the left embedding", activate(plus(right - left, model.b_in))
        yield "absolute value as activation", pre.abs()
        for mean, std in (0, 0.1), (0, 1), (1, 1), (-1, 1):
            yield f"add noise N({mean}, {std}) to the inputs", activate(pre + mean + std * draws)

    for name, hidden in variants():
        loss, accuracy, _ = score_logits(model.unembed(hidden), table[a, b]).mean(0)
        yield name, float(loss), float(accuracy)


def _control(like: MLP) -> MLP:
    """Build an MLP that adds modulo a prime with cosines, with inputs as large as `like`'s."""
    grid = (
        torch.tensor(x, dtype=torch.float64, device="cpu")
        for x in (_FREQUENCIES, *[range(_PHASES)] * 2)
    )
    frequency, one, other = torch.cartesian_prod(*grid).T
    angles = 2 * math.pi / PRIME * frequency * torch.arange(PRIME, device="cpu")[:, None]
    one, other = (2 * math.pi * (phase + frequency / PRIME) / _PHASES for phase in (one, other))
    layer, generator = FoldedWeights.of(like), torch.Generator().manual_seed(0)
    size = torch.stack([layer.left, layer.right]).var(1, correction=0).sum(0).mean().sqrt()
    # As in a trained network, each embedding has a basis of its own.
    top, bottom = torch.linalg.qr(noise(generator, 2, len(one), len(one)).double()).Q
    weights = {
        "W_left": size * (angles + one).cos() @ top.T,
        "W_right": size * (angles + other).cos() @ bottom.T,
        "W_in": torch.cat([top, bottom]),
        "W_U": (angles + one + other).cos().T,
    }
    return MLP.from_weights(weights).requires_grad_(False)
