"""The whole certificate against every list, run through the model in its own precision."""

import copy
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from helpers import ordering_head

import grokscope as gs
from grokscope.analyses.proofs.sorters.certify import certify, rounded_down
from grokscope.tasks.sequences.sorting.lists import ListSampler
from grokscope.tasks.sequences.sorting.sorter import Sorter

LISTS = torch.tensor([*itertools.permutations(range(10), 4)])

pytestmark = pytest.mark.usefixtures("few_lists")


def check(sorter):
    """Return the bound, and the share of sets that are sorted in every order."""
    wrong = LISTS[~sorter.is_right(LISTS).all(1)]
    truth = 1 - Fraction(len(wrong.sort().values.unique(dim=0)) if len(wrong) else 0, 210)
    certificate = certify(sorter, ListSampler(4, 10))
    assert (certificate.unrefined or 0) <= (certificate.lower_bound or 0) <= truth
    assert certificate.lower_bound is not None or "rounding" in certificate.reason
    assert all(failure.given in wrong.tolist() for failure in certificate.counterexamples)
    return certificate.lower_bound or 0, truth


def with_heads(model, heads):
    """Return the same function, computed by several equal heads."""
    weights = dict(model.state_dict())
    for name in [name for name in weights if ".attn." in name and not name.endswith("b_O")]:
        weights[name] = torch.cat([weights[name]] * heads) / (heads if name.endswith("O") else 1)
    return gs.Transformer.from_weights(weights).requires_grad_(False)


def noise(model, rng, size):
    for weights in model.parameters():
        weights += 0.1 * size * torch.from_numpy(rng.normal(size=weights.shape))


def rescaled(model, rng, size):
    weights = [*model.parameters()]
    weights[rng.integers(len(weights))] *= 30 ** (size * rng.choice([-1, 1]))


def tiny_logits(model, rng, size):
    for weights in model.unembed.parameters():
        weights *= 2 ** (-150 * size)


def cancelling_values(model, rng, size):
    attn = model.layers[0].attn
    attn.b_V += 2 ** (27 * size)
    attn.b_O -= 2 ** (27 * size) * attn.W_O.sum((0, 1))


def cancelling_embeddings(model, rng, size):
    shift = 2 ** (25 * size) * torch.from_numpy(rng.normal(size=model.W_E.shape[1]))
    model.W_E.add_(shift)
    model.pos_embed["W_pos"].sub_(shift)


def shifted(name):
    """Return a damage that adds a constant which, but for rounding, changes no answer."""
    return lambda model, rng, size: model.get_parameter(name).add_(2 ** (28 * size))


def wrong_row(model, rng, size):
    table = [model.W_E, model.pos_embed["W_pos"], model.W_U.T][rng.integers(3)]
    first, second = rng.choice(len(table), 2, replace=False)
    table[first] = table[first].lerp(table[second], size)


def large_biases(model, rng, size):
    model.unembed.b_U += 6 * size * torch.from_numpy(rng.normal(size=12))


SHIFTS = ["embed.W_E", "blocks.0.attn.b_K", "blocks.0.attn.b_O", "unembed.W_U", "unembed.b_U"]
DAMAGES = [noise, rescaled, tiny_logits, cancelling_values, cancelling_embeddings, wrong_row]
DAMAGES += [large_biases, *map(shifted, SHIFTS)]


@pytest.mark.parametrize(
    "damages", [DAMAGES[:7], pytest.param(DAMAGES * 3, marks=pytest.mark.slow)]
)
def test_no_damage_gets_a_bound_above_the_truth(damages, sorter):
    rng, outcomes = np.random.default_rng(1), []
    for damage in damages:
        model = with_heads(sorter.model, rng.integers(1, 4))
        noise(model, rng, 0.05)  # so that the heads differ
        damage(model, rng, rng.uniform(0.2, 1))
        outcomes.append(check(Sorter.of_paper(model)))
    assert any(0 < bound <= truth < 1 for bound, truth in outcomes)


@pytest.mark.parametrize("heads", [1, 2])
def test_a_trained_sorter_is_proven_and_a_half_trained_one_in_part(heads, sorter):
    assert check(Sorter.of_paper(with_heads(sorter.model, heads)))[0] > 0.99
    bound, truth = check(Sorter.of_paper(with_heads(sorter.snapshot(25), heads)))
    assert 0 < bound <= truth < 1


def test_the_bound_is_for_the_models_own_precision(sorter):
    model = with_heads(sorter.model, 1).double()
    cancelling_values(model, None, 0.6)
    assert check(Sorter.of_paper(model)) == (1, 1)
    cancelling_values(model, None, 0.95)
    bound, truth = check(Sorter.of_paper(copy.deepcopy(model).float()))
    assert bound == 0 <= truth < 1


def test_sound_without_start(sorter):
    check(Sorter(with_heads(sorter.model, 2), None, 11))


@pytest.mark.parametrize(("sharpness", "bound"), [(1e-6, 0), (0.3, 1), (500, 1)])
def test_margins_within_rounding_and_weights_beyond_float64s_range(sharpness, bound):
    assert check(Sorter.of_paper(ordering_head(4, 10, sharpness)))[0] == bound


def test_no_share_is_rounded_up():
    assert rounded_down(1 - Fraction(1, 10**30)) < 1 == rounded_down(Fraction(1))
    assert Fraction(1, 10) - Fraction(1, 10**16) < rounded_down(Fraction(1, 10)) < Fraction(1, 10)
    found = certify(Sorter.of_paper(ordering_head(3, 7)), ListSampler(3, 7, True, 2))
    bound = found.lower_bound
    assert found.unrefined == bound
    assert bound <= Fraction(math.perm(7, 3), 7**3) < math.nextafter(bound, 1)


@pytest.mark.parametrize(
    ("shape", "task", "words"),
    [
        ({"layers": 2}, ListSampler(2, 4), "exactly one layer"),
        ({"d_mlp": 3}, ListSampler(2, 4), "MLP"),
        ({"causal": False}, ListSampler(2, 4), "causal"),
        ({}, ListSampler(5, 4, repeats=True), "without repeats"),
        ({}, ListSampler(5, 128), "--deep"),
    ],
)
def test_it_says_why_it_does_not_apply(shape, task, words):
    model = gs.Transformer(task.values + 2, n_ctx=12, **{"heads": 1, "d_mlp": 0} | shape)
    certificate = certify(Sorter.of_paper(model), task)
    assert (certificate.lower_bound, words in certificate.reason) == (None, True)
