import numpy as np
import pytest
import torch
from helpers import all_pairs, perturbed

import grokscope as gs
from grokscope.analyses.irreps.accounts.folded_weights import FoldedWeights
from grokscope.analyses.proofs.groups.rounding import RoundingBound, has_half_precision
from grokscope.models.parts import ACTIVATIONS

PAIRS = all_pairs(6)


def bound_and_error(model):
    rounded = model.float()(PAIRS)
    hidden = FoldedWeights.of(model.double()).network().run(*PAIRS.T).hidden
    error = (rounded - model(PAIRS)).abs().amax(1).nan_to_num(torch.inf)
    return RoundingBound(model).bound(hidden, *PAIRS.T), error


def mlp(activation="relu"):
    model = gs.MLP(6, d_model=4, d_mlp=8, activation=activation, bias=True, output_bias=True)
    return perturbed(model)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("name", ["W_left", "W_right", "W_in", "b_in", "W_U", "b_U"])
def test_real_errors_stay_within_the_bound(name, activation):
    model = mlp(activation)
    getattr(model, name).mul_(1e5)
    bound, error = bound_and_error(model)
    assert (error <= bound).all()
    assert error.max() > 0


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_underflow_and_overflow_are_covered(scale):
    for names in ["W_left", "W_right", "W_in"], ["W_in", "W_U"]:
        model = mlp()
        model.b_in.zero_(), model.b_U.zero_()
        for name in names:
            getattr(model, name).mul_(scale)
        bound, error = bound_and_error(model)
        assert not (error > bound).any()


@pytest.mark.parametrize("activation", ["silu", "square"])
def test_every_term_on_one_neuron(activation):
    """All weights are negative, so that a missing absolute value shows."""
    weights = {"W_left": [[-2.0], [0]], "W_right": [[-3.0], [0]], "W_in": [[-5.0], [-7.0]]}
    weights |= {"b_in": [-11.0], "W_U": [[-13.0, 1]], "b_U": [-17.0, 1]}
    model = gs.MLP.from_weights({k: np.array(w) for k, w in weights.items()}, activation=activation)
    first, second = (k * 2**-24 / (1 - k * 2**-24) for k in (2 + 16, 1 + 16))
    pre, pre_error = 10 + 21 - 11, first * (10 + 21 + 11)
    hidden, error = -0.25, 1.2 * pre_error
    if activation == "square":
        hidden, error = pre**2, 2 * pre * pre_error + pre_error**2
    zero = torch.zeros(1, dtype=torch.long)
    bound = RoundingBound(model).bound(torch.tensor([[hidden]]).double(), zero, zero)
    expected = 13 * error + second * (13 * (abs(hidden) + error) + 17)
    assert bound.item() == pytest.approx(expected, rel=1e-12, abs=0)


def test_each_term_of_a_sum_may_underflow():
    model = mlp()
    for weights in model.parameters():
        weights.zero_()
    assert (bound_and_error(model)[0] == (8 + 16) * 2.0**-126).all()


def test_a_square_may_overflow_though_its_logits_are_small():
    model = mlp("square")
    model.W_in.mul_(1e22), model.W_U.mul_(1e-30)
    bound, error = bound_and_error(model)
    assert error.isinf().all()
    assert not bound.isfinite().any()


def test_half_precision_is_recognised_from_the_weights():
    assert not has_half_precision(mlp())
    assert not has_half_precision(gs.build_mlp("C2", "sign"))
    assert has_half_precision(mlp().half().double())
    assert has_half_precision(mlp().bfloat16().double())
