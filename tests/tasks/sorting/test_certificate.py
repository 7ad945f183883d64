"""The sorting proof against every list, run through the plain float32 model."""

import itertools

import pytest
import torch
from helpers import ordering_head, perturbed

import grokscope as gs
from grokscope.tasks.sorting.certificate import margins, proof
from grokscope.tasks.sorting.certificate.certify import certify
from grokscope.tasks.sorting.lists import ListSampler
from grokscope.tasks.sorting.sorter import Sorter

LISTS = torch.tensor([*itertools.permutations(range(10), 4)])
ANSWERS = LISTS.sort().values


def check(sorter):
    """Every wrong step lies in a gap of the proof. Returns the bound and the truth."""
    wrong = sorter.model(sorter.sequence(LISTS))[:, -4:].argmax(-1) != ANSWERS
    found, unproven = proof.prove(sorter, 4, 10), torch.zeros_like(wrong)
    for step, first, runs, shares in found.gaps:
        inside = (ANSWERS[:, None, first : first + runs.shape[1]] == torch.tensor(runs)).all(-1)
        assert inside.double().mean(0).tolist() == pytest.approx(shares)
        unproven[:, step] |= inside.any(1)
    assert not (wrong & ~unproven).any()

    certificate, truth = certify(sorter, ListSampler(4, 10)), (~wrong.any(1)).double().mean().item()
    assert certificate.unrefined <= certificate.lower_bound <= (~unproven.any(1)).double().mean()
    assert bool(certificate.counterexamples) == (truth < 1)
    for failure in certificate.counterexamples:
        assert wrong[(torch.tensor(failure.given) == LISTS).all(1)].any()
    return certificate.lower_bound, truth


@pytest.mark.parametrize("step", [0, 10, 25, None])
@pytest.mark.parametrize("damage", [0, 0.02, 0.05])
def test_sound_on_trained_half_trained_and_damaged_models(step, damage, sorter):
    model = perturbed(sorter.snapshot(sorter.step if step is None else step), damage).float()
    bound, _ = check(Sorter.of_paper(model))
    assert bound > 0.95 or damage or step is not None


def test_sound_when_the_budget_runs_out(sorter, monkeypatch):
    model = Sorter.of_paper(sorter.snapshot(10).requires_grad_(False))
    monkeypatch.setattr(proof, "_BRANCHES", 100)
    assert min(gap.runs.shape[1] for gap in proof.prove(model, 4, 10).gaps) < 4
    check(model)


def test_sound_with_large_biases_and_without_start(sorter):
    model = sorter.snapshot(sorter.step).requires_grad_(False)
    model.unembed.b_U += 3 * torch.randn(12, generator=torch.Generator().manual_seed(0))
    check(Sorter.of_paper(model))
    check(Sorter(model, None, 11))


@pytest.mark.parametrize("sharpness", [0.3, 8, 500])
def test_weights_beyond_float64s_range(sharpness):
    assert check(Sorter.of_paper(ordering_head(4, 10, sharpness))) == (1, 1)


def test_a_margin_within_rounding_is_not_proven():
    assert proof.prove(Sorter.of_paper(ordering_head(4, 10, 1e-6)), 4, 10).share == 0


def test_float32_errs_by_far_less_than_the_allowance(sorter):
    model = sorter.snapshot(sorter.step).requires_grad_(False)
    tokens = Sorter.of_paper(model).sequence(LISTS)
    rounded, exact = model.run_with_cache(tokens), model.double().run_with_cache(tokens)
    q, k = (exact[1][f"blocks.0.attn.hook_{name}"].norm(dim=-1)[..., 0] for name in "qk")
    scores = [one[1]["blocks.0.attn.hook_attn_scores"][:, 0].tril() for one in (rounded, exact)]
    allowed = margins.ALLOWANCE * (1 + q[:, :, None] * k[:, None] * model.layers[0].attn.scale)
    assert ((scores[0] - scores[1]).abs() < allowed / 10).all()
    assert (rounded[0] - exact[0]).abs().max() < margins.ALLOWANCE * exact[0].abs().max() / 4


@pytest.mark.parametrize(
    ("shape", "task", "words"),
    [
        ({"layers": 2}, ListSampler(2, 4), "exactly one layer"),
        ({"d_mlp": 3}, ListSampler(2, 4), "MLP"),
        ({}, ListSampler(5, 4, repeats=True), "without repeats"),
        ({}, ListSampler(5, 128), "--deep"),
    ],
)
def test_it_says_why_it_does_not_apply(shape, task, words):
    model = gs.Transformer(task.values + 2, n_ctx=12, **{"heads": 1, "d_mlp": 0} | shape)
    certificate = certify(Sorter.of_paper(model), task)
    assert (certificate.lower_bound, words in certificate.reason) == (None, True)
