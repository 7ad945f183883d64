"""Stander et al.'s interventions, on the network and on a control that uses no cosets.

If the control responds in the same way, then the response is no evidence for cosets.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from grokscope.analyses.causal.edits import Add, Edit, Replace, Rows, Scale
from grokscope.analyses.causal.engine import score
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.causal.scoring import sample_pairs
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
    a, b = sample_pairs(len(table))
    pairs, left = Examples((torch.stack([a, b], 1),), table[a, b]), slice(model.W_left.shape[1])
    swapped = torch.cat([model.W_right[a], model.W_left[b]], 1)
    pre = plus(model.W_a[a] + model.W_b[b], model.b_in)
    draws = noise(torch.Generator().manual_seed(0), *pre.shape)

    def variants() -> Iterator[tuple[str, list[Edit]]]:
        yield "none", []
        yield "swap the embeddings", [Replace("hook_embed", Rows(swapped, "example"))]
        yield "negate both embeddings", [Scale("hook_embed", -1)]
        yield "negate the left embedding", [Scale("hook_embed", -1, at=(left,))]
        yield "absolute value as activation", [Replace("hook_post", Rows(pre.abs(), "example"))]
        for mean, std in (0, 0.1), (0, 1), (1, 1), (-1, 1):
            added = Rows(mean + std * draws.double(), "example")
            yield f"add noise N({mean}, {std}) to the inputs", [Add("hook_pre", added)]

    for name, edits in variants():
        (found,) = score(model, pairs, edits)
        yield name, found.loss.all, found.accuracy.all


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
