import pytest
from analyses.irreps.support import accounts, deep

import grokscope as gs


@pytest.mark.slow
def test_a_random_network_shows_nothing():
    result = deep(gs.MLP(120, seed=5))
    assert (result.certificate.lower_bound, result.cosets.coset_neurons) == (0, 0)
    assert "there are none" in result.certificate.reason
    assert all(fact.left is fact.right is None for fact in result.neurons)
    assert all(max(one.logit_share, one.random.logit_share) < 0.01 for one in result.accounts)


def test_interventions_are_on_request_and_a_cheap_certificate_is_not(grokked):
    assert not grokked.analysis.interventions
    result = gs.analyze(grokked, deep=True)
    rows = {row.name: row for row in result.interventions}
    assert grokked.analysis.certificate == result.certificate
    assert 0 <= result.certificate.lower_bound <= result.accuracy.all
    assert rows["none"].accuracy == pytest.approx(result.accuracy.all)
    for name, works in [("negate both embeddings", True), ("swap the embeddings", False)]:
        assert (rows[name].control_accuracy > 0.9) == works


def test_a_transformer_gets_what_applies():
    result = deep(gs.Transformer(25, n_ctx=3, d_vocab_out=24, d_model=8, d_mlp=9), "S4")
    assert [*accounts(result)] == ["characters", "symmetry"]
    assert (result.certificate.lower_bound, len(result.neurons)) == (
        None,
        result.cosets.live_neurons,
    )


def test_the_mainline_model(published):
    result = gs.analyze(published / "groups" / "S5_MLP_seed2", deep=True)
    assert sum(one.used_rank["W_a"] for one in result.interiors) == 9
    assert (result.cosets.families[0].name, result.cosets.families[0].neurons) == ("S4", 108)
    assert len(result.rho_sets[1].shared_vectors) == 2
    assert accounts(result)["symmetry"].logit_share == pytest.approx(0.993, abs=1e-3)
    assert result.certificate.lower_bound == 1
