"""One pass of a network over all pairs.

It reduces the hidden layer to three n x h sums, over the pairs that share a, b or ab, and the
logits to their sum by ab. So memory never grows as the cube of the order.
"""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analyses.causal.scoring import ScoreTotals, row_blocks, score_logits
from grokscope.analyses.irreps.whole.compiled import (
    CompiledScorer,
    CompiledScores,
    is_compiled,
    numbers_per_pair,
    with_bias,
)
from grokscope.analyses.irreps.whole.parallel import map_blocks
from grokscope.models.network import Network


class Sums(NamedTuple):
    """Logits are centred, except for `right_logits`."""

    hidden: Float[Tensor, "3 n h"]
    pre: Float[Tensor, "2 n h"]
    """The neurons' inputs, by a and by b."""
    squares: Float[Tensor, "h"]
    logits: Float[Tensor, "ab c"]
    logit_energy: Float[Tensor, ""]
    right_logits: Float[Tensor, "a b"]
    is_right: Bool[Tensor, "a b"]
    totals: ScoreTotals

    def add_scores(self, rows: slice, scored: Float[Tensor, "pairs 3"], right: Tensor) -> None:
        n = len(self.logits)
        self.totals.add(*_pairs(n, rows), scored[None], [0])
        self.is_right[rows], self.right_logits[rows] = scored[:, 1].view(-1, n), right.view(-1, n)


def sum_over_pairs(network: Network, table: Tensor, neurons: int, totals: ScoreTotals) -> Sums:
    n = len(table)
    shapes = (3, n, neurons), (2, n, neurons), (neurons,), (n, n), (), (n, n)
    zeros = [table.new_zeros(shape, dtype=torch.float64) for shape in shapes]
    sums = Sums._make([*zeros, torch.zeros_like(table, dtype=torch.bool), totals])
    (_add_compiled if is_compiled(network) else _add_plain)(sums, network, table)
    return sums


def _add_plain(sums: Sums, network: Network, table: Tensor) -> None:
    _, n, h = sums.hidden.shape
    for rows in row_blocks(n, max(n, h)):
        activations, ab = network.run(*_pairs(n, rows)), table[rows].flatten()
        post, logits = activations.hidden, activations.logits
        for total, values in (sums.hidden, post), (sums.pre, activations.pre):
            grid = torch.unflatten(values, 0, (-1, n))
            total[0, rows] = grid.sum(1)
            total[1] += grid.sum(0)
        # Within a block, few enough terms share a product to add them in float32.
        sums.hidden[2] += post.new_zeros(n, h).index_add_(0, ab, post)
        sums.squares.add_(post.square().sum(0))
        centred = logits - logits.mean(1, keepdim=True)
        sums.logits.index_add_(0, ab, centred.double())
        sums.logit_energy.add_(torch.linalg.vector_norm(centred, dim=1).double().square().sum())
        sums.add_scores(rows, score_logits(centred, ab), logits.gather(1, ab[:, None]))


def _add_compiled(sums: Sums, network: Network, table: Tensor) -> None:
    """Here the logits are linear in the neurons, and the neurons' inputs in two tables."""
    n, readout, layer = len(table), network.readout(), network.folded_layer()
    assert readout
    assert layer
    matrix = with_bias(readout)
    scorer = CompiledScorer(network, [matrix], [(0, None, {})])

    def score(rows: slice) -> CompiledScores:
        return scorer(*_pairs(n, rows), table[rows].flatten())

    for rows, found in map_blocks(network, score, row_blocks(n, numbers_per_pair(1))):
        sums.logit_energy.add_(found.energy.double().sum())
        sums.add_scores(rows, found.scored[0], found.right)
    sums.hidden[:], sums.squares[:] = map(torch.from_numpy, scorer.layer.sums(table.numpy()))
    inputs = torch.stack([layer.left, layer.right]).double()
    sums.pre[:] = n * inputs + inputs.flip(0).sum(1, keepdim=True)
    centred = matrix - matrix.mean(1, keepdim=True)
    sums.logits[:] = sums.hidden[2] @ centred[:-1] + n * centred[-1]


def _pairs(order: int, rows: slice) -> tuple[Tensor, Tensor]:
    elements = torch.arange(order, device="cpu")
    a, b = torch.meshgrid(elements[rows], elements, indexing="ij")
    return a.flatten(), b.flatten()
