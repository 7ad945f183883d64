"""The whole certificate, against running the network in float32 on every pair."""

import copy

import numpy as np
import pytest
import torch
from analyses.irreps.support import lead, means_of, wus_network
from helpers import all_pairs, perturbed, weights_of
from hypothesis import given, settings
from hypothesis import strategies as st

import grokscope as gs
from grokscope.analyses.proofs.groups.certify import certify
from grokscope.analyses.proofs.groups.proof import prove, provers
from grokscope.analyses.proofs.groups.rounding import RoundingBound
from grokscope.results import at_least

IRREPS = {"C23": ["freq_1", "freq_5", "freq_8"], "S4": ["sign", "standard"], "Q8": ["4d"]}
GROUPS = {name: gs.group(name) for name in IRREPS}


def sound(name):
    """A hand-built network, with both biases and two spare neurons."""
    weights = weights_of(gs.build_mlp(GROUPS[name], IRREPS[name]))
    weights["W_in"] = np.pad(weights["W_in"], [(0, 0), (0, 2)])
    weights["W_U"] = np.pad(weights["W_U"], [(0, 2), (0, 0)])
    weights |= {"b_in": 0 * weights["W_U"][:, 0], "b_U": 0 * weights["W_U"][0]}
    return gs.MLP.from_weights(weights, activation="square").requires_grad_(False)


def lead_in_float32(model, group):
    logits = copy.deepcopy(model).float()(all_pairs(group.order))
    return lead(logits.double(), torch.tensor(group.table).flatten())


def check(model, group):
    """Hold every bound against the truth. Return the shares that are proven, and right."""
    model = model.float().double()
    means, truth = means_of(model, group), lead_in_float32(model, group)
    for prover in provers(model, means):
        full, lazy = (prover.bounds(*all_pairs(group.order).T, is_lazy=x) for x in (False, True))
        assert not (full.lead > truth).any()
        for debit in full.omitted, full.rounding, full.omitted + full.rounding:
            assert torch.equal(lazy.margin > debit, full.margin > debit)
    proven, is_right = prove(model, means).proven.flatten(), (truth > 0).numpy()
    assert not (proven & ~is_right).any()
    return proven.mean(), is_right.mean()


def add_noise(model, size, rng):
    for weights in model.parameters():
        weights += 0.2 * size * torch.from_numpy(rng.normal(size=weights.shape))


def rescale(model, size, rng):
    model.W_in *= 10.0 ** (25 * size * rng.choice([-1, 1]))


def cancel_in_the_logits(model, size, rng):
    model.b_in[-1] = 1
    model.W_U[-1] = torch.from_numpy(rng.normal(size=len(model.b_U))).float() * 2 ** (30 * size)
    model.b_U -= model.W_U[-1]


def cancel_in_the_neurons(model, size, rng):
    shift = 2.0 ** (26 * size)
    model.W_left += shift
    model.b_in -= shift * model.W_in.chunk(2)[0].sum(0)


def cancel_two_neurons(model, size, rng):
    model.W_in[:, -2:] = model.W_in[:, :1]
    model.W_U[-2] = torch.from_numpy(rng.normal(size=len(model.b_U))) * 2 ** (30 * size)
    model.W_U[-1] = -model.W_U[-2]


def spoil_a_row(model, size, rng):
    model.W_left[0] = torch.lerp(model.W_left[0], model.W_left[1], size)


def favour_an_output(model, size, rng):
    model.b_U[rng.integers(len(model.b_U))] += 8 * size


def drop_neurons(model, size, rng):
    model.W_U[torch.from_numpy(rng.random(len(model.W_U)) < size / 2)] = 0


DAMAGES = [
    add_noise,
    rescale,
    cancel_in_the_logits,
    cancel_in_the_neurons,
    cancel_two_neurons,
    spoil_a_row,
    favour_an_output,
    drop_neurons,
]


@settings(max_examples=30)
@given(st.integers(0, 2**32 - 1))
def test_no_damage_makes_a_bound_false(seed):
    rng = np.random.default_rng(seed)
    model = sound(name := rng.choice([*IRREPS]))
    for damage in rng.choice(DAMAGES, 2, replace=False):
        damage(model, rng.random(), rng)
    check(model, GROUPS[name])


@pytest.mark.parametrize("damage", DAMAGES)
def test_each_damage_takes_the_bound_down_with_the_accuracy(damage):
    model = sound("C23")
    damage(model, 1.0, np.random.default_rng(0))
    proven, accuracy = check(model, GROUPS["C23"])
    assert proven <= accuracy < 1


@pytest.mark.parametrize(("stage", "noise"), [(0.1, 0), (0.3, 0.002), (1, 0.01)])
def test_no_bound_is_false_as_a_relu_network_trains(stage, noise, grokked):
    step = min(grokked.snapshot_steps, key=lambda step: abs(step - stage * grokked.step))
    check(perturbed(grokked.snapshot(step), noise), grokked.group)


def test_on_an_exact_network_only_rounding_is_taken_from_the_lead():
    model, group, pairs = sound("S4"), GROUPS["S4"], all_pairs(24)
    means = means_of(model, group)
    hidden = means.network.run(*pairs.T).hidden
    own_error = 1e-7 * hidden.square().mean(0).sqrt() @ model.W_U.abs().amax(1)
    expected = 3 - 2 * RoundingBound(model).bound(hidden, *pairs.T) - own_error
    found = next(provers(model, means)).bounds(*pairs.T).lead
    assert found == pytest.approx(expected, rel=1e-10)


def test_later_idealisations_prove_more():
    model, group = perturbed(sound("C23"), 0.04), GROUPS["C23"]
    means = means_of(model, group)
    first, *later = (p.bounds(*all_pairs(23).T).lead > 0 for p in provers(model, means))
    assert first.sum() < prove(model, means).proven.sum() <= (first | later[0] | later[1]).sum()


def certificate_of(model, name="C23", *, deep=False, no_proof=None):
    return certify(means_of(model, GROUPS[name]), deep=deep, no_proof=no_proof)


def test_pairs_are_counted_as_integers():
    model = sound("C23")
    spoil_a_row(model, 1.0, None)
    found = certificate_of(model)
    assert (found.total, found.lower_bound) == (529, found.proven / 529)
    assert 0 < found.proven <= 506
    assert float(at_least(found.lower_bound)[:-1]) <= 100 * found.proven / 529


def test_the_reasons_to_decline():
    assert certificate_of(sound("C23")).proven == 529
    for found, reason in [
        (certificate_of(sound("C23"), no_proof="Only a sample matched."), "sample"),
        (certificate_of(sound("C23").bfloat16()), "half precision"),
        (certificate_of(gs.MLP(23)), "--deep"),
    ]:
        assert found.lower_bound is found.proven is None
        assert reason in found.reason


def test_rounding_is_named_when_it_holds_the_bound_back():
    model = sound("C23")
    model.b_U += 2.0**24
    found = certificate_of(model)
    assert (found.lower_bound, "float32 rounding" in found.reason) == (0, True)


@pytest.mark.parametrize(
    ("reads", "bias", "writes"),
    [(0, 0, 1e-3), (0, 0, 1e3), (0, 0.7, 1e-3), (1, -1e6, 10), (1, 0, 0)],
    ids=["pruned", "pruned and loud", "constant", "dead", "mute"],
)
def test_a_neuron_that_changes_no_answer_does_not_break_the_proof(reads, bias, writes):
    weights, rng = wus_network([-2, -1, 0, 1, 2]), np.random.default_rng(0)
    left, right, out = rng.normal(size=(3, 120, 1))
    more = {
        "W_left": np.hstack([weights["W_a"], reads * left]),
        "W_right": np.hstack([weights["W_b"], reads * right]),
        "W_in": np.vstack([np.eye(26)] * 2),
        "b_in": np.append(np.zeros(25), bias),
        "W_U": np.vstack([weights["W_U"], writes * out.T]),
    }
    means = means_of(gs.MLP.from_weights(more), "S5")
    assert prove(means.network.mlp(), means).proven.all()
