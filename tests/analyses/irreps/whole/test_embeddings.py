import pytest

import grokscope as gs


def test_embeddings_show_their_cosets():
    group, model = gs.group("S4"), gs.MLP(24, d_model=3, d_mlp=6)
    subgroup = next(one for one in group.subgroups if one.name == "S3")
    for coset in subgroup.right_cosets:
        model.W_left.data[coset] = model.W_left.data[coset[0]].clone()
    circuit = gs.study(model, group=group, as_is=True).circuit
    found = circuit.embedding("W_a")
    assert (found.subgroup, found.side) == (subgroup, "right")
    assert [found.coset_share, found.chance] == pytest.approx([1, 3 / 23])
    assert found.points.round(9).groupby("coset").x.nunique().tolist() == [1] * 4
    assert circuit.embedding("W_b", subgroup=subgroup).coset_share < 0.5
    assert gs.study(gs.MLP(7), group="C7", as_is=True).circuit.embedding().subgroup is None
