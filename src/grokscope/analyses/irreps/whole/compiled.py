"""Measuring a large float32 MLP with compiled kernels, which store neither neurons nor logits."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from grokscope.analyses.causal.scoring import score_margins
from grokscope.analyses.irreps.whole.logit_table import LogitTable
from grokscope.models.network import Network, Readout

LEAST_ORDER = 64
"""In smaller groups the kernels save less time than they take to load."""

_PARTS = ("hidden_a", "hidden_b", "hidden_ab")


def is_compiled(network: Network) -> bool:
    if network.classes < LEAST_ORDER or not (layer := network.folded_layer()):
        return False
    return layer.left.dtype == torch.float32 and layer.activation in ("relu", "square")


def numbers_per_pair(variants: int) -> int:
    """Return about how many numbers are stored for each pair of a block that is being scored."""
    return 24 + 8 * variants


def with_bias(readout: Readout) -> Float[Tensor, "neurons+1 classes"]:
    return torch.vstack([readout.W_U, readout.b_U]).double()


class CompiledScores(NamedTuple):
    scored: Float[Tensor, "variants pairs 3"]
    """As from `score_logits`."""
    right: Float[Tensor, "pairs"]
    """The first variant's right logit."""
    energy: Float[Tensor, "pairs"]
    """The sum of the squares of the first matrix's centred logits."""


class CompiledScorer:
    """Scores variants, each given as a matrix to add, one to subtract, and tables by part."""

    def __init__(
        self,
        network: Network,
        matrices: Sequence[Tensor],
        variants: Sequence[tuple[int | None, int | None, Mapping[str, LogitTable | Tensor]]],
    ) -> None:
        from grokscope.kernels.hidden_layer import HiddenLayer  # small groups need no Numba
        from grokscope.kernels.scoring import Scorer, Variant

        layer = network.folded_layer()
        assert layer
        self.layer = HiddenLayer.of(layer.left.numpy(), layer.right.numpy(), layer.activation)
        self._scorer = Scorer(
            self.layer,
            [matrix.numpy() for matrix in matrices],
            [Variant(plus, minus, [*map(tables.get, _PARTS)]) for plus, minus, tables in variants],
        )

    def __call__(self, *a_b_ab: Int[Tensor, "pairs"]) -> CompiledScores:
        found = self._scorer(torch.stack(a_b_ab, 1).numpy())
        right, top, wrong_sum, squares, means = map(torch.from_numpy, found)
        return CompiledScores(score_margins(right, top, wrong_sum), right[0] + means, squares)
