"""Whether a network reads some irreps from its inputs, one input at a time.

Stored answers can look like any formula, in the logits and in a hidden layer alike. What a table of
them lacks is a place where each input, by itself, is written in those irreps and then used.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from grokscope.analyses.causal.edits import Weights
from grokscope.analyses.causal.engine import run
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.causal.forward import can_edit_embeddings
from grokscope.analyses.causal.scoring import score_logits
from grokscope.analyses.irreps.results.whole import InputEvidence
from grokscope.analyses.irreps.spectrum import ratio
from grokscope.models.folded import random_inputs
from grokscope.models.network import Network

SAMPLE = 2048
"""The most examples on which an edit of the embeddings is scored."""

_CONTEXTS = 16  # values of the other inputs, over which the first layer's input is averaged
_ADDITIVE = 0.5  # the share of its variation with one input that must survive that averaging


def input_tables(network: Network) -> Sequence[Float[Tensor, "size width"]] | None:
    """Return the embeddings, or else what each input alone adds to the first known neurons."""
    if network.embeddings:
        return network.embeddings
    tables, contexts = [], random_inputs(network.sizes, _CONTEXTS)
    for axis, size in enumerate(network.sizes):
        inputs = [one.repeat(size) for one in contexts]
        inputs[axis] = torch.arange(size, device="cpu").repeat_interleave(_CONTEXTS)
        if not (layers := network.run(*inputs).layers):
            return None
        grid = torch.unflatten(layers[0].pre.double(), 0, (size, _CONTEXTS))
        grid = grid - grid.mean(0)
        tables.append(grid.mean(1))
        if not ratio(_CONTEXTS * tables[-1].square().sum(), grid.square().sum()) >= _ADDITIVE:
            return None
    return tables


class Span(NamedTuple):
    """Where some irreps lie in the embedding of one input."""

    rows: Int[np.ndarray, "rows"]
    """The input's values that lie in the group."""
    basis: Float[np.ndarray, "rows rank"]
    """Orthonormal, and orthogonal to the constant."""

    def share(self, table: Float[Tensor, "size width"]) -> float:
        """Return the irreps' share of the variance of those rows."""
        centred = self._centred(table)
        inside = torch.from_numpy(self.basis).T @ centred
        return float(ratio(inside.square().sum(), centred.square().sum()))

    def split(self, table: Float[Tensor, "size width"]) -> tuple[Tensor, Tensor]:
        """Return the embedding with only the irreps and the mean, and without the irreps."""
        centred, basis = self._centred(table), torch.from_numpy(self.basis)
        part, only, without = (
            basis @ (basis.T @ centred),
            table.double().clone(),
            table.double().clone(),
        )
        only[self.rows] -= centred - part
        without[self.rows] -= part
        return only, without

    def _centred(self, table: Tensor) -> Tensor:
        rows = table.double()[self.rows]
        return rows - rows.mean(0)


def measure_inputs(
    network: Network, spans: Sequence[Span], examples: Examples
) -> InputEvidence | None:
    """Measure and ablate the irreps in each input. Return None if no input is seen by itself."""
    if (tables := input_tables(network)) is None:
        return None
    found = InputEvidence(
        share=float(np.mean([*map(Span.share, spans, tables)])),
        chance=np.mean([basis.shape[1] / max(len(rows) - 1, 1) for rows, basis in spans]),
        sample=len(examples),
    )
    if not can_edit_embeddings(network):
        return found
    kept, removed = zip(*map(Span.split, spans, tables), strict=True)
    alone, rest = (run(network, examples, [Weights(one)]) for one in (kept, removed))

    def accuracy(logits: Tensor) -> float:
        return float(score_logits(logits.clone(), examples.targets)[:, 1].mean())

    def height(logits: Tensor) -> Tensor:
        return (logits.gather(1, examples.targets[:, None])[:, 0] - logits.mean(1)).double().mean()

    update = {"kept_accuracy": accuracy(alone), "removed_accuracy": accuracy(rest)}
    left = float(ratio(height(rest), height(run(network, examples))))
    return found.model_copy(update=update | {"removed_logit": left})
