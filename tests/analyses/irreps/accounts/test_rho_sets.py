import numpy as np
import pytest
from analyses.irreps.support import S5, accounts, deep, permutation_matrices, wus_network
from helpers import relabelled

import grokscope as gs
from grokscope.analyses.irreps.accounts import rho_sets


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


def test_missing_neurons_break_the_symmetry():
    vectors = np.eye(5) - 1 / 5
    whole = rho_sets.IdealisedNeurons(
        permutation_matrices(), np.arange(-2.0, 3), vectors, vectors, 1
    )
    assert rho_sets.symmetry_error(whole, S5) < 1e-12
    assert rho_sets.symmetry_error(whole._replace(bs=vectors[1:]), S5) > 0.01
    assert rho_sets.symmetry_error(whole._replace(others=vectors[1:]), S5) > 0.01


def test_an_ideal_network_is_its_neurons_written_out():
    a, vectors = np.array([-2.0, -1, 0, 0.5, 2.5]), np.eye(5) - 1 / 5
    ideal, weights = (
        rho_sets.IdealisedNeurons(permutation_matrices(), a, vectors, vectors, 1),
        wus_network(a),
    )
    left, right, out = weights.values()
    fired = (left + right)[S5.identity].clip(0)
    np.testing.assert_allclose(ideal.logits(), fired @ out, atol=1e-12)
    x, y, z = probes = np.random.default_rng(0).normal(size=(3, 2, 120))
    np.testing.assert_allclose(ideal.project(probes), x @ left + y @ right + z @ out.T, atol=1e-12)


@pytest.mark.slow
def test_shuffled_elements_change_nothing():
    weights, (_, old) = wus_network([-2.0, -1, 0, 1, 2]), relabelled(S5, 0)
    shuffled = {
        "W_a": weights["W_a"][old],
        "W_b": weights["W_b"][old],
        "W_U": weights["W_U"][:, old],
    }
    result = gs.analyze(shuffled, deep=True, activation="relu")
    assert (result.certificate.lower_bound, result.rho_sets[0].obstacle) == (1, None)


@pytest.mark.slow
@pytest.mark.parametrize("a", [[-2.0, -1, 1, 1, 1], [-2.0, -1, 1, 1 + 1e-6, 2]])
def test_a_tie_or_a_margin_within_rounding_gets_no_certificate(a):
    assert deep(wus_network(a)).certificate.lower_bound == 0
