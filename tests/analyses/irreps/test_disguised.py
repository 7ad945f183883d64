import numpy as np
import pytest
import torch
from analyses.irreps.support import analysed

import grokscope as gs
from grokscope.models.folded import freeze
from grokscope.tables.structure.group_numbering import group_numbering


def analyse(task, model, train=None):
    return analysed(freeze(model), task, train, deep=True)


def by_hand(table, irreps):
    """An MLP that multiplies in the hidden group. Inputs and logits outside it get zeros."""
    structure, numbering = table.structure, group_numbering(table.structure)
    weights = gs.build_mlp(structure.group, irreps).state_dict()
    for name, elements in zip(("W_left", "W_right"), structure.inputs, strict=True):
        weights[name] = weights[name][elements.tolist()] * torch.tensor(elements >= 0)[:, None]
    unembed = weights["W_U"].new_zeros(len(weights["W_U"]), table.n_values)
    unembed[:, numbering.out] = 5 * weights["W_U"]
    weights |= {"W_U": unembed, "b_U": torch.zeros_like(unembed[0])}
    return gs.MLP.from_weights(weights, activation="square").requires_grad_(False)


def test_a_shuffled_table_in_a_file_is_recognised_and_explained(tmp_path):
    rng = np.random.default_rng(0)
    rows, columns, values = (rng.permutation(24) for _ in range(3))
    path = tmp_path / "shuffled.csv"
    np.savetxt(path, values[gs.group("S4").table[rows][:, columns]], "%d", ",")
    result = analyse(path, by_hand(gs.task(path), ["standard"]))
    assert (result.task, dict(result.structure)) == (
        "shuffled.csv",
        {"kind": "disguised_group", "group": "S4"},
    )
    assert (result.explained, result.used_irreps) == (True, ["standard"])
    assert result.certificate.lower_bound == 1


@pytest.mark.parametrize(("zero_logit", "right"), [(1, 272), (-1, 256), (100, 16)])
def test_scores_and_proof_include_the_zero_that_the_group_leaves_out(zero_logit, right):
    table = gs.task("a/b mod 17")
    model = by_hand(table, ["freq_1", "freq_3", "freq_6"])
    model.b_U[0] = zero_logit
    result = analyse(table, model)
    assert result.accuracy.all == right / 272
    assert (result.certificate.proven, result.certificate.total) == (right, 272)
    assert result.chance.accuracy == table.chance
    assert result.explained == (right == 272)
    if result.explained:
        assert "frequencies 1, 3 and 6 of the discrete logarithm" in result.headline


def test_the_proof_covers_neither_empty_cells_nor_inputs_that_it_did_not_see():
    table = gs.task(lambda a, b: None if a == b == 3 else (a - b) % 11, sizes=(22, 11))
    model = by_hand(table, ["freq_1", "freq_4"])
    model.W_left[11:] = 0
    result = analyse(table, model)
    assert result.certificate.proven == 120 == round(result.accuracy.all * 241)
    assert not result.explained
