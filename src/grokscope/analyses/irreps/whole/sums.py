"""One pass of a network over all pairs.

It reduces the hidden layer to three n x h sums, over the pairs that share a, b or ab, and the
logits to their sum by ab. So memory never grows as the cube of the order.
"""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from grokscope.analyses.causal.compiled import hidden_layer, is_compiled
from grokscope.analyses.causal.scoring import row_blocks, score_logits
from grokscope.analyses.causal.whole_table import score_cells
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
    loss: Float[Tensor, "a b"]


def sum_over_pairs(network: Network, table: Tensor, neurons: int) -> Sums:
    return _compiled(network, table) if is_compiled(network) else _plain(network, table, neurons)


def _plain(network: Network, table: Tensor, h: int) -> Sums:
    n = len(table)
    shapes = (3, n, h), (2, n, h), (h,), (n, n), (), (n, n)
    zeros = [table.new_zeros(shape, dtype=torch.float64) for shape in shapes]
    sums = Sums._make([*zeros, torch.zeros_like(table, dtype=torch.bool), zeros[-1].clone()])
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
        sums.right_logits[rows] = logits.gather(1, ab[:, None]).view(-1, n)
        sums.loss[rows], sums.is_right[rows], _ = score_logits(centred, ab).view(-1, n, 3).unbind(2)
    return sums


def _compiled(network: Network, table: Tensor) -> Sums:
    """Here the logits are linear in the neurons, and the neurons' inputs in two tables."""
    n, readout, layer = len(table), network.readout(), network.folded_layer()
    assert readout
    assert layer
    cells = score_cells(network, table.numpy())
    hidden, squares = (
        torch.from_numpy(x).double() for x in hidden_layer(network).sums(table.numpy())
    )
    inputs = torch.stack([layer.left, layer.right]).double()
    logits = hidden[2] @ readout.W_U.double() + n * readout.b_U.double()
    return Sums(
        hidden,
        n * inputs + inputs.flip(0).sum(1, keepdim=True),
        squares,
        logits - logits.mean(1, keepdim=True),
        logits.new_tensor(cells.energy),
        *map(torch.from_numpy, (cells.right_logits, cells.is_right, cells.loss)),
    )


def _pairs(order: int, rows: slice) -> tuple[Tensor, Tensor]:
    elements = torch.arange(order, device="cpu")
    a, b = torch.meshgrid(elements[rows], elements, indexing="ij")
    return a.flatten(), b.flatten()
