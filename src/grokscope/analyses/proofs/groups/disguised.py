"""Extend the proof for a group's pairs and logits to the network on the user's whole table."""

import numpy as np
import torch
from jaxtyping import Bool

from grokscope.analyses.causal.scoring import pair_blocks
from grokscope.analyses.irreps.accounts.folded_weights import FoldedWeights
from grokscope.analyses.irreps.disguised import DisguisedCircuit
from grokscope.analyses.irreps.results.accounts import GroupCertificate
from grokscope.analyses.proofs.groups.rounding import RoundingBound
from grokscope.models.mlp import MLP

_CLOSE = 0.05  # a bound this close to that on the group needs no reason


def extend(proof: GroupCertificate, circuit: DisguisedCircuit) -> GroupCertificate:
    """Return a bound on the accuracy over the table's defined cells, with all logits competing.

    The proof compares only the logits of the group's elements, on one pair of inputs for each pair
    of elements. The other logits, and the cells of an absorbing element, are checked directly.
    """
    table, numbering, model = circuit.table, circuit.numbering, circuit.whole.network.mlp()
    if proof.proven is None or proof.idealised is None or model is None:
        return proof
    values, pairs = table.values, circuit.group.order**2
    is_pair = np.zeros(table.shape, bool)
    is_pair[np.ix_(numbering.left, numbering.right)] = True
    left, right = (elements < 0 for elements in table.structure.inputs)
    is_aside = (left[:, None] | right) & (values >= 0)
    logits = np.arange(model.W_U.shape[1])

    # Any pair that fails here may be one of the proven ones, so each is taken off.
    others = np.setdiff1d(logits, numbering.out)
    is_right = circuit.whole.scores.is_right
    lost = pairs - _count_leads(model, values, is_pair & (values >= 0), others)
    gained = _count_leads(model, values, is_aside & is_right, logits)
    defined = values.size - table.n_undefined

    proven = max(proof.proven - lost, 0) + gained
    idealised = max(proof.idealised * pairs - lost, 0) + gained
    reason = proof.reason
    if not reason and proven / defined < proof.proven / pairs - _CLOSE:
        reason = f"On the pairs and logits of {circuit.group.name} alone, the bound is higher."
    return GroupCertificate(
        lower_bound=proven / defined,
        proven=proven,
        total=defined,
        idealised=idealised / defined,
        reason=reason,
    )


def _count_leads(
    model: MLP, values: np.ndarray, cells: Bool[np.ndarray, "a b"], rivals: np.ndarray
) -> int:
    """Count the cells at which the right logit exceeds these rivals, whatever the rounding."""
    if not len(rivals):
        return int(cells.sum())
    network, rounding, count = FoldedWeights.of(model).network(), RoundingBound(model), 0
    columns = torch.from_numpy(rivals)
    for a, b in pair_blocks(cells):
        activations = network.run(a, b)
        labels = torch.from_numpy(values[a.numpy(), b.numpy()]).long()[:, None]
        wrong = activations.logits[:, columns].masked_fill(columns == labels, -torch.inf)
        lead = activations.logits.gather(1, labels)[:, 0] - wrong.amax(1)
        count += int((lead > 2 * rounding.bound(activations.hidden, a, b)).sum())
    return count
