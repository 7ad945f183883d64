"""Whether a network reads some irreps from its inputs, one input at a time.

Stored answers can look like any formula, in the logits and in a hidden layer alike. What a table of
them lacks is a place where each input, by itself, is written in those irreps and then used.
"""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from grokscope.analyses.irreps.results.whole import InputEvidence, Obstacle
from grokscope.analyses.irreps.whole.spectrum import ratio
from grokscope.errors import GrokscopeError
from grokscope.interop.hooked import hooked
from grokscope.models.folded import random_inputs
from grokscope.models.network import Network

SAMPLE = 2048
"""The most examples on which an edit of the embeddings is scored."""

_CONTEXTS = 16  # values of the other inputs, over which the first layer's input is averaged
_ADDITIVE = 0.5  # the share of its variation with one input that must survive that averaging
_COMPRESSED = 0.75  # of an input's dimensions
_STANDS_OUT = 0.25  # of the way from the chance share to all
_ENOUGH, _LEFT = 0.9, 0.5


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


def edited_logits(
    network: Network, tables: Sequence[Tensor], inputs: Sequence[Tensor]
) -> Float[Tensor, "batch classes"] | None:
    """Run the network with other embeddings. Return None if they cannot be replaced."""
    if not (own := network.embeddings):
        return None
    try:
        return network.with_embeddings(*tables).run(*inputs).logits
    except GrokscopeError:  # a black box, which takes hooks instead
        module = hooked(network)
    if not (module and (places := module.box.embedding_places)):
        return None
    tokens = [table[indices] for table, indices in zip(module.tokens, inputs, strict=True)]
    values = module.box.values(tokens, [place for place, _ in places])
    changes = {place: x.new_zeros(x.shape) for place, x in values.items()}
    for (place, span), new, old, indices in zip(places, tables, own, inputs, strict=True):
        changes[place].flatten(1)[:, span] += (new.to(old) - old)[indices]
    with torch.no_grad():
        return module.box.logits_after(tokens, changes)[:, module.outputs]


def measure_inputs(
    network: Network,
    spans: Sequence[tuple[Int[np.ndarray, "rows"], Float[np.ndarray, "rows rank"]]],
    inputs: Sequence[Tensor],
    answers: Int[Tensor, "batch"],
) -> InputEvidence | None:
    """Measure and ablate the irreps in each input. Return None if no input is seen by itself.

    `spans` has, for each input, its values that lie in the group and the irreps' orthonormal basis.
    """
    if (tables := input_tables(network)) is None:
        return None
    kept, removed = ([table.double().clone() for table in tables] for _ in range(2))
    shares = []
    for only, without, (rows, basis) in zip(kept, removed, spans, strict=True):
        centred, span = only[rows] - only[rows].mean(0), torch.from_numpy(basis)
        part = span @ (span.T @ centred)
        only[rows] -= centred - part
        without[rows] -= part
        shares.append(float(ratio(part.square().sum(), centred.square().sum())))
    found = InputEvidence(
        share=float(np.mean(shares)),
        chance=np.mean([basis.shape[1] / max(len(rows) - 1, 1) for rows, basis in spans]),
        sample=len(answers),
    )
    alone, rest = (edited_logits(network, one, inputs) for one in (kept, removed))
    if alone is None or rest is None:
        return found

    def accuracy(logits: Tensor) -> float:
        return float((logits.argmax(1) == answers).double().mean())

    def height(logits: Tensor) -> Tensor:
        return (logits.gather(1, answers[:, None])[:, 0] - logits.mean(1)).double().mean()

    update = {"kept_accuracy": accuracy(alone), "removed_accuracy": accuracy(rest)}
    left = float(ratio(height(rest), height(network.run(*inputs).logits)))
    return found.model_copy(update=update | {"removed_logit": left})


def input_obstacle(found: InputEvidence | None, *, is_specialised: bool = False) -> Obstacle | None:
    """`is_specialised` says that the neurons are already seen to read one irrep each."""
    if found is None:
        return "opaque"
    stands_out = found.share >= found.chance + _STANDS_OUT * (1 - found.chance)
    is_held = found.chance <= _COMPRESSED and (stands_out or (found.kept_accuracy or 0) >= _ENOUGH)
    is_needed = min(found.removed_accuracy or 0, found.removed_logit or 0) <= _LEFT
    return None if (is_specialised or is_held) and is_needed else "unread"
