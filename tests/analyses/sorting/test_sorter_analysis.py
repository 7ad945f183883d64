"""Analyses of sorters, against their definitions, hand-built models and the authors' models."""

import itertools
import math

import numpy as np
import pytest
import torch
from helpers import ordering_head, perturbed
from hypothesis import given
from hypothesis import strategies as st

import grokscope as gs
from grokscope.analyses.sorting.zero_layer import transitions
from grokscope.models.last_logits import last_logits
from grokscope.results import wilson
from grokscope.tasks.sequences.sorting.sorter import Sorter


@pytest.fixture(scope="module")
def by_hand():
    return gs.study(ordering_head(5, 20), repeats=False)


def plain_decode(model, prompt, count):
    for _ in range(count):
        prompt = torch.cat([prompt, model(prompt)[:, -1:].argmax(-1)], 1)
    return prompt[:, -count:]


@given(st.integers(0, 2), st.sampled_from([0, 5]), st.booleans(), st.integers(1, 7))
def test_last_logits_are_the_plain_ones(layers, d_mlp, norm, count):
    model = perturbed(
        gs.Transformer(
            9, n_ctx=8, d_model=6, layers=layers, d_mlp=d_mlp, layer_norm=norm, bias=norm
        )
    )
    tokens = torch.randint(9, (3, 7), generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(last_logits(model, tokens, count), model(tokens)[:, -count:])


def test_answers_are_plain_greedy_decoding(sorter):
    half_trained = Sorter.of_paper(sorter.snapshot(25).requires_grad_(False))
    lists = torch.tensor([*itertools.permutations(range(10), 4)])
    answers = half_trained.answer(lists)
    assert 0 < (answers == lists.sort().values).all(1).sum() < len(lists)
    assert torch.equal(answers, plain_decode(half_trained.model, half_trained.prompt(lists), 4))


def test_a_hand_built_head_scores_one_and_is_proven(by_hand):
    result = by_hand.analysis
    (head,) = result.heads
    assert (result.length, result.values, result.explained) == (5, 20, True)
    assert min(head.ordering_score, head.mid_to_minimum, *head.by_position, head.by_rank[0]) > 0.99
    assert head.by_distance[1] > 0.99 > 0.01 > head.by_distance[0]
    assert head.chance == pytest.approx(np.mean(1 / np.arange(7, 12)))
    assert head.interventions.ablated < 0.01 < head.interventions.ideal_pattern == 1
    assert result.accuracy.list == result.certificate.lower_bound == 1
    assert [case.accuracy.value for case in result.hard_cases][:2] == [1, 1]


def test_a_model_that_ignores_positions_feels_only_the_missing_mid(by_hand):
    rows = {row.name: row for row in by_hand.analysis.corruptions}
    for name in "START removed", "START injected", "MID injected":
        assert rows[name].accuracy.value == rows[name].shift_only.value == 1
    at_once = rows["MID removed, with no spare step"]
    assert at_once.accuracy.value == at_once.token_only.value < 0.1 < at_once.shift_only.value


def test_the_circuits_show_the_hand_built_weights(by_hand):
    circuit = by_hand.circuit
    for raw in False, True:
        best = circuit.qk(raw=raw).idxmax(axis=1)
        assert [*best[:19], best["MID"]] == [*map(str, range(1, 20)), "0"]
        assert [*circuit.ov(raw=raw).idxmax(axis=1)] == [*circuit.ov().index]
        assert not circuit.direct(raw=raw).any(axis=None)
    pattern = circuit.attention([7, 3, 12])
    assert [*pattern.iloc[-3:].idxmax(axis=1)] == circuit.labels(circuit.sort([7, 3, 12]))
    with pytest.raises(gs.GrokscopeError, match=r"no head 0\.1"):
        circuit.qk(head=1)


def test_qk_is_the_mean_of_the_real_scores(sorter):
    model, given = sorter.model, torch.tensor([3, 8])
    tokens = torch.cat([torch.tensor([[10]]).expand(2, 1), given[:, None].expand(2, 4)], 1)
    tokens = torch.cat([tokens, torch.tensor([[11, 5, 5, 5]]).expand(2, 4)], 1)
    scores = model.run_with_cache(tokens)[1]["blocks.0.attn.hook_attn_scores"][:, 0, 6:, 1:5]
    row = sorter.circuit.qk().loc["5"]
    assert row["8"] - row["3"] == pytest.approx((scores[1] - scores[0]).mean().item(), rel=1e-4)


@pytest.mark.usefixtures("few_lists")
def test_a_random_head_scores_chance():
    shape = {"d_model": 16, "d_head": 4, "d_mlp": 0, "layer_norm": True, "bias": True}
    model = gs.Transformer(14, n_ctx=8, heads=2, **shape)
    result = gs.analyze(model.state_dict(), length=3, values=12, start=True)
    assert (result.outcome, result.explained) == ("undecided", False)
    for head in result.heads:
        assert head.ordering_score == pytest.approx(head.chance, abs=0.02)
    assert "forward pass had to be assumed" in result.headline
    assert result.headline.startswith("Could not tell")
    assert (result.sharing, result.certificate.lower_bound) == (None, 0)


@pytest.mark.parametrize(("length", "values"), [(1, 3), (3, 6), (4, 4)])
@pytest.mark.parametrize("repeats", [False, True])
def test_transitions_are_those_of_all_lists(length, values, repeats):
    lists = [*itertools.product(range(values), repeat=length)]
    lists = [sorted(one) for one in lists if repeats or len(set(one)) == length]
    counts = np.zeros((length, values + 1, values))
    for one in lists:
        counts[range(length), [values, *one[:-1]], one] += 1
    np.testing.assert_allclose(
        transitions(length, values, repeats), counts / len(lists), atol=1e-12
    )


def test_the_optimum_is_length_over_values_and_lower_with_repeats():
    def optimum(*arguments):
        return transitions(*arguments).max(-1).sum(-1).mean()

    assert optimum(54, 90, False) == pytest.approx(54 / 90)
    assert [optimum(13, 18, True), optimum(25, 26, True)] == pytest.approx(
        [0.4087, 0.4411], abs=1e-4
    )


@pytest.mark.parametrize("repeats", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_zero_layer_model_reaches_the_optimum(repeats, tmp_path):
    task = {"length": 7, "values": 18, "repeats": repeats}
    run = gs.train(
        "sort", layers=0, d_model=32, batch_size=256, threads=1, out=tmp_path, quiet=True, **task
    )
    table = run.analysis.zero_layer
    assert table.optimum - 0.01 < table.accuracy <= table.optimum + 1e-12
    assert run.analysis.accuracy.teacher_forced == pytest.approx(table.accuracy, abs=0.01)
    assert repeats or table.successors[:10] == [*range(1, 11)]
    np.testing.assert_allclose(run.circuit.lookup().sum(axis=1), 1, rtol=1e-5)


def test_wilson_covers_the_truth():
    assert wilson(0.5, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert wilson(1, 10) == pytest.approx((0.7225, 1), abs=1e-4)


def test_the_authors_first_model(published):
    result = gs.analyze(published / "sorting" / "model_1.pkl")
    (head,), rows = result.heads, {row.name: row for row in result.corruptions}
    assert (result.length, result.values, result.repeats) == (5, 64, False)
    assert result.accuracy.list == pytest.approx(0.9995, abs=5e-4)
    assert result.hard_cases[0].accuracy.value == pytest.approx(0.971, abs=0.01)
    assert head.by_step == pytest.approx([0.88, 0.65, 0.59, 0.59, 0.93], abs=0.02)
    assert rows["MID removed"].accuracy.value == pytest.approx(0.687, abs=0.02)
    assert rows["START removed"].accuracy.value == pytest.approx(0.18, abs=0.02)
    assert 0.85 < result.certificate.unrefined < 0.998 < result.certificate.lower_bound < 0.9996


def test_the_authors_second_model(published):
    result = gs.analyze(published / "sorting" / "model_2.pkl")
    assert result.repeats
    assert result.hard_cases[2].accuracy.value == pytest.approx(0.92, abs=0.012)
    assert result.certificate.lower_bound <= math.perm(64, 5) / 64**5
