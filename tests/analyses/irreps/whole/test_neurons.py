import numpy as np
import pytest
from analyses.irreps.support import analysed
from helpers import SEEDS, weights_of
from hypothesis import given
from hypothesis import strategies as st

import grokscope as gs
from grokscope.models import folded


@given(SEEDS, st.sampled_from([1e-3, 1, 1e3]))
def test_clusters_do_not_depend_on_scale(seed, overall):
    weights = weights_of(gs.build_mlp("S3", ["sign", "standard"]))
    weights["W_in"][:, 2] += weights["W_in"][:, 0]  # it now reads both irreps
    weights["W_U"][3] *= 1e-5
    scales = np.exp(np.random.default_rng(seed).normal(size=18) * 3)
    weights["W_in"] *= scales
    weights["W_U"] *= overall / scales[:, None] ** 2
    model = gs.MLP.from_weights(weights, activation="square")
    neurons = gs.study(model, group="S3", as_is=True).circuit.neurons()
    assert neurons.inputs == ["sign", "sign", "mixed", "dead", *["standard"] * 14]
    assert neurons.outputs[2] == "standard"


def test_a_hand_built_sign_circuit():
    """Four neurons compute sign(a) sign(b), as in the paper's appendix D.2."""
    sign = gs.group("S4").irrep("sign").character[:, None].copy()
    left, right = np.array([1, -1, 1, -1]), np.array([1, -1, -1, 1])
    weights = {"W_left": sign, "W_right": sign, "W_in": np.stack([left, right])}
    result = gs.analyze(
        gs.MLP.from_weights(weights | {"W_U": (left * right * sign).T}), group="S4", as_is=True
    )
    found = result.table().loc["sign"]
    assert result.key_irreps == ["sign"]
    assert list(found["logit_similarity":"hidden_ab"]) == pytest.approx([1] * 4 + [1 / 3] * 3)
    assert not result.explained  # the sign alone leaves twelve candidates
    assert result.accuracy.train is result.loss.excluded is None
    (circuit,) = result.sign_circuits
    assert np.allclose([n.activations for n in circuit.neurons], 2 * np.eye(4)[[0, 3, 1, 2]])
    assert np.allclose(
        [[n.left, n.right, n.output] for n in circuit.neurons], np.c_[left, right, left * right]
    )
    assert [circuit.total, *(n.contribution for n in circuit.neurons)] == pytest.approx(
        [2] + [0.5] * 4
    )


def test_neurons_are_dead_by_what_they_contribute():
    weights = weights_of(gs.build_mlp("S3", "standard"))
    copies = [0, 0, 1, 1, 2]
    w_in = np.hstack([weights["W_in"], weights["W_in"][:, copies]])
    # Two huge neurons that cancel, a faint one, a weak one and a silent one.
    scales = np.array([1e5, -1e5, 3e-3, 0.5, 0])[:, None]
    w_u = np.vstack([weights["W_U"], scales * weights["W_U"][copies]])
    model = gs.MLP.from_weights(weights | {"W_in": w_in, "W_U": w_u}, activation="square")
    result = analysed(folded.freeze(model), "S3")
    assert (result.clusters[-1].name, result.clusters[-1].neurons) == ("dead", [18, 20])
    assert len(result.neurons) == result.cosets.live_neurons == 19
