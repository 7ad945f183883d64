"""The bound on what an idealisation omits, against the whole cube of omitted logits."""

import pytest
import torch
from analyses.irreps.support import lead, means_of
from helpers import all_pairs, perturbed

import grokscope as gs
from grokscope.analyses.irreps.accounts.folded_weights import FoldedWeights
from grokscope.analyses.proofs.groups.idealised import IdealisedNetwork

GROUP = gs.group("Dic3")  # it has irreps of all three types
TABLE = torch.tensor(GROUP.table)
X, Y = all_pairs(12).T
XY = TABLE[X, Y]


def omitted(width, omits_one_sided):
    """The bound, and the logits less those of the idealised network."""
    model = perturbed(gs.MLP(12, d_model=5, d_mlp=width, bias=True, output_bias=True))
    model.b_U += 3  # which changes no lead
    layer, irreps = FoldedWeights.of(model), [irrep.name for irrep in GROUP.irreps[-2:]]
    ideal = IdealisedNetwork(
        layer, means_of(model, GROUP), irreps, 18, omits_one_sided=omits_one_sided
    )
    activations = layer.network().run(X, Y)
    phis = zip(ideal.phis(activations.hidden, X, Y), ideal.parts, strict=True)
    by_w = sum(torch.einsum("pij,wij->pw", phi, part.rho) for phi, part in phis)
    idealised = torch.empty_like(by_w).scatter(1, TABLE[TABLE[X], Y[:, None]], by_w)
    logits = activations.logits - activations.logits.mean(1, keepdim=True)
    return ideal.omitted(activations.hidden, X, Y), logits - idealised


def without_remainder(logits):
    """The bound from the three tables alone, and the remainder that they leave."""
    mean = logits.mean(0)
    of_x, of_y, of_xy = (
        torch.zeros_like(logits[:12]).index_add(0, rows, logits - mean)[rows] / 12
        for rows in (X, Y, XY)
    )
    right = logits.gather(1, XY[:, None])[:, 0]
    wrong_of_xy = (mean + of_xy).scatter(1, XY[:, None], -torch.inf)
    tables = of_x.amax(1) + of_y.amax(1) + wrong_of_xy.amax(1) - right
    return tables, logits - mean - of_x - of_y - of_xy


@pytest.mark.parametrize("omits_one_sided", [False, True])
def test_for_one_neuron_every_term_is_exact(omits_one_sided):
    bound, logits = omitted(1, omits_one_sided)
    tables, remainder = without_remainder(logits)
    assert remainder.abs().max() > 1e-3
    assert bound == pytest.approx(tables + remainder.abs().amax(1), abs=1e-9)


@pytest.mark.parametrize("omits_one_sided", [False, True])
@pytest.mark.parametrize("width", [2, 9])
def test_it_is_never_too_small(width, omits_one_sided):
    bound, logits = omitted(width, omits_one_sided)
    tables, remainder = without_remainder(logits)
    assert (bound >= tables + remainder.abs().amax(1) - 1e-9).all()
    assert (bound >= -lead(logits, XY) - 1e-9).all()
