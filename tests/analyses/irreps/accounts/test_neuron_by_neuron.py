import numpy as np
import pytest
from analyses.irreps.support import means_of
from helpers import all_pairs

import grokscope as gs
from grokscope.analyses.irreps.accounts.neuron_by_neuron import idealise
from grokscope.analyses.irreps.whole.neurons import classify


def mlp(left, right, out):
    width = left.shape[1]
    weights = {"W_left": left, "W_right": right, "W_in": np.vstack([np.eye(width)] * 2)}
    return gs.MLP.from_weights(weights | {"W_U": out.T}).requires_grad_(False)


def account(model, group):
    """The share of the logits' variation over pairs that it predicts, and its parameters."""
    means, pairs = means_of(model, group), all_pairs(group.order)
    layer, count = idealise(model, means, classify(means))
    true = model(pairs) - model(pairs).mean(0)
    error = true - layer.network().run(*pairs.T).logits
    return float(1 - error.square().sum() / true.square().sum()), count


def rank_one(irrep, rng, width=10):
    u, v = rng.normal(size=(2, width, irrep.dim))
    return np.einsum("ki,gij,kj->gk", u, irrep.matrices, v)


@pytest.mark.parametrize(
    ("name", "own", "harmonic", "numbers"),
    [("S4", "standard", "[2,2]", 1 + 3 * 5 + 3), ("C11", "freq_2", "freq_4", 1 + 3 * 2 + 2)],
)
def test_neurons_of_that_form_are_predicted_exactly_with_no_symmetry(name, own, harmonic, numbers):
    group, rng = gs.group(name), np.random.default_rng(1)
    left, right, out, extra = (rank_one(group.irrep(k), rng) for k in (own, own, own, harmonic))
    out, extra = (x / np.linalg.norm(x, axis=0) for x in (out, extra))
    model = mlp(left + 0.1, right, out + 0.3 * extra)
    assert account(model, group) == (pytest.approx(1), 10 * numbers)


def test_an_irrep_that_the_activation_cannot_make_is_no_harmonic():
    group, rng = gs.group("C12"), np.random.default_rng(0)
    left, right, out = (rank_one(group.irrep(k), rng) for k in ("freq_3", "freq_3", "freq_1"))
    assert account(mlp(left, right, out), group)[0] == pytest.approx(0)


def test_inputs_of_full_rank_or_of_many_irreps_are_not_predicted():
    group = gs.group("A5")
    noise = np.random.default_rng(0).normal(size=(3, 60, 30))
    assert account(mlp(*noise), group)[0] < 0.01
    assert account(mlp(*(group.project(x, "5d") for x in noise)), group)[0] < 0.1


@pytest.mark.parametrize("name", ["S5_MLP_seed1", "A5_MLP_seed1", "S5_MLP_hidden_dim_64_seed1"])
def test_the_authors_untidy_networks_and_their_memoriser(name, published):
    result = gs.analyze(published / "groups" / name)
    (found,) = (one for one in result.accounts if one.name == "neurons")
    assert found.fits if result.explained else found.logit_share < 0.1
