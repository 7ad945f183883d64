"""The fast path for a large float32 MLP: kernels that store neither neurons nor logits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from jaxtyping import Float
from torch import Tensor

from grokscope.analyses.causal.edits import (
    BYPASS,
    LOGITS,
    NEURONS,
    Edit,
    Key,
    Project,
    Scale,
    apply_at,
)
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.causal.forward import is_inner
from grokscope.analyses.causal.scoring import Scored, batch_size, score_margins
from grokscope.analyses.causal.variants import Variant, by_edits
from grokscope.models.network import Network, Readout

if TYPE_CHECKING:
    from grokscope.kernels.hidden_layer import HiddenLayer

LEAST_ORDER = 64
"""With fewer classes the kernels save less time than they take to load."""

_KEYS: tuple[Key, ...] = (0, 1, "target")


def is_compiled(network: Network) -> bool:
    if network.classes < LEAST_ORDER or not (layer := network.folded_layer()):
        return False
    is_square = network.sizes == (network.classes,) * 2
    return (
        is_square and layer.left.dtype == torch.float32 and layer.activation in ("relu", "square")
    )


def is_linear(variant: Variant) -> bool:
    """Whether its edits amount to another matrix from the neurons to the logits."""
    return all(isinstance(x, Scale | Project) and not is_inner(x) for x in variant.edits or ())


def hidden_layer(network: Network) -> "HiddenLayer":
    from grokscope.kernels.hidden_layer import HiddenLayer  # small tables need no Numba

    layer = network.folded_layer()
    assert layer
    return HiddenLayer.of(layer.left.numpy(), layer.right.numpy(), layer.activation)


class CompiledScorer:
    def __init__(self, network: Network, examples: Examples, variants: Sequence[Variant]) -> None:
        from grokscope.kernels import scoring

        readout, known = network.readout(), list[tuple[Edit, ...]]()
        assert readout
        sources: dict[tuple[Edit, ...] | None, tuple[int | None, int | None]] = {None: (None, None)}
        for edits in by_edits(variants):
            if edits is not None:
                sources[edits] = _as_difference(edits, known) or (len(known), None)
                known += [edits] * (sources[edits][1] is None)
        self._scorer = scoring.Scorer(
            hidden_layer(network),
            [_matrix(readout, edits, examples).numpy() for edits in known],
            [scoring.Variant(*sources[x.edits], [*map(x.tables.get, _KEYS)]) for x in variants],
        )
        self.batch_size = batch_size(24 + 8 * len(variants))
        self.threads = torch.get_num_threads()

    def __call__(self, batch: Examples) -> Scored:
        found = self._scorer(torch.stack([*batch.inputs, batch.targets], 1).numpy())
        right, top, wrong_sum, squares, means = map(torch.from_numpy, found)
        scores = score_margins(right, top, wrong_sum)
        return Scored(scores, right[0] + means, squares, right[0] - top[0])


def _matrix(
    readout: Readout, edits: Sequence[Edit], examples: Examples
) -> Float[Tensor, "neurons+1 classes"]:
    """Scaling and projecting are symmetric, so W_U's columns can take the neurons' place."""
    w_u = apply_at(NEURONS, edits[::-1], readout.W_U.double().T, examples).T
    b_u = apply_at(BYPASS, edits, readout.b_U.double()[None], examples)
    return apply_at(LOGITS, edits, torch.vstack([w_u, b_u]), examples)


def _as_difference(
    edits: tuple[Edit, ...], known: list[tuple[Edit, ...]]
) -> tuple[int, int] | None:
    """Save a matrix product, if the logits and their projection on the complement are known."""
    if not (edits and isinstance(last := edits[-1], Project) and edits[:-1] in known):
        return None
    for i, others in enumerate(known):
        if others and others[:-1] == edits[:-1] and isinstance(other := others[-1], Project):
            is_whole = all(one.place == LOGITS and not one.at for one in (last, other))
            if is_whole and other.basis is last.basis and other.keeps != last.keeps:
                return known.index(edits[:-1]), i
    return None
