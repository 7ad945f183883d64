"""Cosets, ρ-sets and the certificate, on networks whose mechanism is known."""

import itertools

import numpy as np
import pytest
import torch
from helpers import all_pairs, perturbed, relabelled
from hypothesis import given
from hypothesis import strategies as st

import grokscope as gs
from grokscope.tasks.group.accounts import rho_sets
from grokscope.tasks.group.certificate.margins import Margins
from grokscope.tasks.group.certificate.proof import prove

S5 = gs.group("S5")


def permutation_matrices():
    """S5's action on the cosets of S4."""
    cosets = next(one for one in S5.subgroups if one.order == 24).left_cosets
    place = np.empty(120, int)
    place[cosets] = np.arange(5)[:, None]
    return np.eye(5)[place[S5.table[:, cosets[:, 0]]]].transpose(0, 2, 1)


def wus_network(a):
    """One neuron for each pair of five vectors, with a margin of 1 if a's entries are 1 apart."""
    rho, vectors = permutation_matrices(), np.eye(5) - 1 / 5
    pairs = [*itertools.product(vectors, repeat=2)]
    return {
        "W_a": np.stack([b @ rho @ a for b, _ in pairs], 1),
        "W_b": np.stack([-np.array(a) @ rho @ other for _, other in pairs], 1),
        "W_U": np.stack([-b @ rho @ other for b, other in pairs]),
    }


def deep(model, group=S5, **hints):
    return gs.analyze(model, group=group, as_is=True, deep=True, **hints)


def accounts(result):
    return {one.name: one for one in result.accounts}


def test_the_hand_built_rho_set_is_recovered_exactly_and_proven():
    a = np.array([-2.0, -1, 0, 1, 2])
    result = deep(wus_network(a))
    (found,), (family,) = result.rho_sets, result.cosets.families
    (orbit,), (shared,) = found.orbits, found.shared_vectors
    assert (found.neurons, found.ideal_neurons, found.coverage, found.obstacle) == (25, 25, 1, None)
    assert (orbit.size, orbit.stabiliser, found.symmetry_error < 1e-12) == (5, "S4", True)
    # b·a is a's entry, as both have unit length here.
    np.testing.assert_allclose(np.sort(np.array(orbit.vectors) @ shared) * 8**0.5, a, atol=1e-9)
    assert accounts(result)["rho_sets"].logit_share == pytest.approx(1, abs=1e-9)
    assert accounts(result)["cosets"].logit_share == pytest.approx(1, abs=1e-9)
    assert (family.name, len(family.circuits), family.accuracy_alone) == ("S4", 25, 1)
    assert family.accuracy_without < 0.01
    assert result.interiors[0].used_rank == {"W_a": 4, "W_b": 4, "W_U": 16}
    assert result.certificate.lower_bound == 1
    assert any("best fit is ρ-sets" in finding for finding in result.findings)


@pytest.mark.slow
def test_its_degenerate_twin_gets_no_certificate():
    assert deep(wus_network([-2.0, -1, 1, 1, 1])).certificate.lower_bound == 0


@pytest.mark.slow
def test_a_random_network_shows_nothing():
    result = deep(gs.MLP(120, seed=5))
    assert (result.certificate.lower_bound, result.cosets.coset_neurons) == (0, 0)
    assert "there are none" in result.certificate.reason
    assert all(fact.left is fact.right is None for fact in result.neurons)
    assert all(max(one.logit_share, one.random.logit_share) < 0.01 for one in result.accounts)


def test_missing_neurons_break_the_symmetry():
    vectors = np.eye(5) - 1 / 5
    whole = rho_sets.Ideal(permutation_matrices(), np.arange(-2.0, 3), vectors, vectors, 1)
    assert rho_sets.symmetry_error(whole, S5) < 1e-12
    assert rho_sets.symmetry_error(whole._replace(bs=vectors[1:]), S5) > 0.01
    assert rho_sets.symmetry_error(whole._replace(others=vectors[1:]), S5) > 0.01


def test_an_ideal_network_is_its_neurons_written_out():
    a, vectors = np.array([-2.0, -1, 0, 0.5, 2.5]), np.eye(5) - 1 / 5
    ideal, weights = rho_sets.Ideal(permutation_matrices(), a, vectors, vectors, 1), wus_network(a)
    left, right, out = weights.values()
    fired = (left + right)[S5.identity].clip(0)
    np.testing.assert_allclose(ideal.logits(), fired @ out, atol=1e-12)
    x, y, z = probes = np.random.default_rng(0).normal(size=(3, 2, 120))
    np.testing.assert_allclose(ideal.project(probes), x @ left + y @ right + z @ out.T, atol=1e-12)


def test_the_largest_subgroup_is_found_on_the_right_side_with_both_scores():
    group, rng = gs.group("S4"), np.random.default_rng(0)
    chosen = [one for one in group.subgroups if one.order in (2, 6) and not one.is_normal]
    weights = {name: 0.01 * rng.normal(size=(24, len(chosen))) for name in ("W_a", "W_b")}
    for i, subgroup in enumerate(chosen):
        for name, cosets in ("W_a", subgroup.right_cosets), ("W_b", subgroup.left_cosets):
            weights[name][cosets, i] += (
                rng.permutation(len(cosets))[:, None] * (-1) ** cosets[:, :1]
            )
    result = gs.analyze(
        weights | {"W_U": rng.normal(size=(len(chosen), 24))}, group=group, as_is=True
    )
    for fact, subgroup in zip(result.neurons, chosen, strict=True):
        assert (
            group.subgroups[fact.left.subgroup] is group.subgroups[fact.right.subgroup] is subgroup
        )
        values = weights["W_a"][subgroup.right_cosets, fact.neuron]
        assert fact.left.unexplained == pytest.approx(values.var(1).mean() / values.var())
        assert fact.left.concentration == pytest.approx(
            values.var(1, ddof=1).sum() / values.var(ddof=1)
        )


@pytest.mark.parametrize(("name", "dim"), [("S4", 3), ("C7", 2), ("Q8", 4)])
def test_rank_one_and_alignment_for_every_type_of_irrep(name, dim):
    group, rng = gs.group(name), np.random.default_rng(0)
    irrep = next(one for one in group.irreps if one.dim == dim)
    u, v, w = rng.normal(size=(3, 300, dim))
    left, right, out = (
        np.einsum("ki,gij,kj->gk", x, irrep.matrices, y) for x, y in [(u, v), (v, w), (u, w)]
    )
    weights = {"W_a": left, "W_b": right, "W_U": out.T}
    for fact in gs.analyze(weights, group=group, as_is=True, activation="square").neurons:
        assert (fact.rank_one, fact.alignment) == pytest.approx((1, 1))


@given(
    st.sampled_from(["S4", "C40", "D25", "SL(2,3)", "C3xS3"]), st.integers(0, 99), st.floats(0, 2)
)
def test_no_lead_is_overstated(name, seed, noise):
    group, generator = gs.group(name), torch.Generator().manual_seed(seed)
    irreps = group.irreps[1 + seed % 2 :][-4:]
    rhos = [torch.tensor(irrep.matrices) for irrep in irreps]
    phis = [
        rho[group.identity] + noise * torch.randn(200, *rho.shape[1:], generator=generator).double()
        for rho in rhos
    ]
    logits = sum(torch.einsum("pij,wij->pw", phi, rho) for phi, rho in zip(phis, rhos, strict=True))
    rivals = np.arange(group.order) != group.identity
    truth = logits[:, group.identity] - logits[:, rivals].amax(1)
    bound = Margins(group, rhos, phis).least(phis)
    assert (bound <= truth + 1e-9).all()


def proven_and_right(model, group):
    circuit = gs.study(model, group=group, as_is=True).circuit
    logits, answers = model.float()(all_pairs(group.order)), torch.tensor(group.table).flatten()
    is_right = (logits >= logits.gather(1, answers[:, None])).sum(1) == 1
    return prove(circuit._network.mlp(), circuit._means).proven.flatten(), is_right.numpy()


@pytest.mark.parametrize("stage", [0.2, 0.5, 0.7, 1])
@pytest.mark.parametrize("damage", [0, 0.002, 0.02])
def test_no_proven_pair_is_wrong_as_training_goes_on(stage, damage, grokked):
    step = min(grokked.snapshot_steps, key=lambda step: abs(step - stage * grokked.step))
    proven, is_right = proven_and_right(perturbed(grokked.snapshot(step), damage), grokked.group)
    assert not (proven & ~is_right).any()


@pytest.mark.parametrize(
    ("name", "irreps"), [("C23", ["freq_1", "freq_5", "freq_8"]), ("S4", ["standard"])]
)
def test_the_bound_falls_before_the_accuracy_does(name, irreps):
    group, shares = gs.group(name), []
    for damage in 0, 0.01, 0.03, 0.05, 0.08, 0.12, 0.2:
        proven, is_right = proven_and_right(perturbed(gs.build_mlp(group, irreps), damage), group)
        assert not (proven & ~is_right).any()
        shares.append((proven.mean(), is_right.mean()))
    assert shares[0] == (1, 1)
    assert any(0 < bound <= accuracy < 1 for bound, accuracy in shares)


def test_a_margin_within_rounding_is_not_proven():
    weights = wus_network([-2.0, -1, 1, 1 + 1e-6, 2])
    assert deep(weights).certificate.lower_bound == 0


def test_shuffled_elements_change_nothing():
    weights, (_, old) = wus_network([-2.0, -1, 0, 1, 2]), relabelled(S5, 0)
    shuffled = {
        "W_a": weights["W_a"][old],
        "W_b": weights["W_b"][old],
        "W_U": weights["W_U"][:, old],
    }
    result = gs.analyze(shuffled, deep=True)
    assert (result.certificate.lower_bound, result.rho_sets[0].obstacle) == (1, None)


def test_deep_is_on_request(grokked):
    assert grokked.analysis.certificate.lower_bound is None
    assert "--deep" in grokked.analysis.certificate.reason
    result = gs.analyze(grokked, deep=True)
    rows = {row.name: row for row in result.interventions}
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
