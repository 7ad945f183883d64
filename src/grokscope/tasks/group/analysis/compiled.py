"""Scoring a large float32 MLP with the compiled kernel, which never stores its logits."""

from collections.abc import Mapping, Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor

from grokscope.models.network import Network, Readout
from grokscope.tasks.group.analysis.scoring import score_margins

LEAST_ORDER = 64
"""In smaller groups the kernel saves less time than it takes to load."""

_PARTS = ("hidden_a", "hidden_b", "hidden_ab")


def is_compiled(network: Network) -> bool:
    return network.classes >= LEAST_ORDER and network.plain_float32() is network


def with_bias(readout: Readout) -> Float[Tensor, "neurons+1 classes"]:
    return torch.vstack([readout.W_U, readout.b_U]).double()


class CompiledScorer:
    """Scores variants, each given as a matrix to add, one to subtract, and tables by part."""

    def __init__(
        self,
        matrices: Sequence[Tensor],
        variants: Sequence[tuple[int | None, int | None, Mapping[str, Tensor]]],
        shape: tuple[int, int],
    ) -> None:
        from grokscope.kernels.scoring import Scorer, Variant  # small groups need no Numba

        self._scorer = Scorer(
            [(matrix - matrix.mean(1, keepdim=True)).numpy() for matrix in matrices],
            [
                Variant(plus, minus, [tables[p].numpy() if p in tables else None for p in _PARTS])
                for plus, minus, tables in variants
            ],
            shape,
        )

    def __call__(
        self, hidden: Float[Tensor, "pairs neurons"], *a_b_ab: Int[Tensor, "pairs"]
    ) -> tuple[Float[Tensor, "pairs variants 3"], Tensor, Tensor]:
        """Return what `score_logits` does, then the first variant's right logits and energy."""
        found = self._scorer(hidden.numpy(), torch.stack(a_b_ab, 1).numpy())
        right, top, wrong_sum, squares = map(torch.from_numpy, found)
        return score_margins(right, top, wrong_sum).transpose(0, 1), right[0], squares
