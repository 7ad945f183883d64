"""The search over cases, against every list, on made-up slots in which every term matters."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest

from grokscope.analyses.proofs.sorters import margins, proof
from grokscope.analyses.proofs.sorters.cases import Cases
from grokscope.analyses.proofs.sorters.slots import Range

N, V, START, MID = 4, 7, 7, 8
LISTS = np.array([*itertools.permutations(range(V), N)])
ANSWERS = np.sort(LISTS)
TOKENS = np.hstack([np.full((len(LISTS), 1), START), LISTS, np.full((len(LISTS), 1), MID), ANSWERS])


def made_up_slots(seed, heads):
    """An ordering head with noise, and with a wide range around one kind of number."""
    rng = np.random.default_rng([seed, heads])
    width, size, in_list = 2 * N + 1, V + 2, slice(1, N + 1)

    def noise(*shape):
        by_position = rng.normal(size=(heads, width, size, *shape))
        by_position[:, in_list] = by_position[:, 1:2] + seed % 2 * 0.3 * by_position[:, in_list]
        return by_position

    def around(x, kind):
        error = rng.random(x.shape[-1:]) * (seed % 5 == kind)
        return Range(x - error, x + error)

    key, logits = np.arange(size), 6 * np.eye(size) / heads + 0.7 * noise(size) / heads
    scores, scales = 0.4 * noise(), np.exp(0.5 * noise()) / heads

    def scores_of(position, token):
        last = -1 if token == MID else token
        return around_scores(
            np.where((key > last) & (key < V), 1.2 * (last + 1 - key), -3) + scores
        )

    spread = 0.5 * (seed % 5 == 0)

    def around_scores(x):
        return Range(x - spread, x + spread)

    return SimpleNamespace(
        sorter=SimpleNamespace(start=START, mid=MID),
        length=N,
        heads=heads,
        inputs=in_list,
        is_normed=seed % 3 > 0,
        logits=around(logits, 1),
        direct=around(0.4 * rng.normal(size=(width, size, size)), 2),
        bias=around(0.4 * rng.normal(size=size), 3),
        scores=scores_of,
        scales=lambda position, token: scales,
    )


def can_fail(slots):
    """Return for each list and step whether numbers within the ranges make a rival win."""
    failing, rows = np.zeros(LISTS.shape, bool), np.arange(len(LISTS))
    for t in range(N):
        position, y = N + 1 + t, ANSWERS[:, t]
        places, query = (np.arange(position + 1), TOKENS[:, : position + 1]), TOKENS[:, position]
        scores = np.array([slots.scores(position, token) for token in range(V + 2)])
        low, high = np.exp(scores[query[:, None], :, :, *places]).transpose(2, 3, 0, 1)[..., None]
        bias = slots.bias.low[y, None] - slots.bias.high
        bias = bias.clip(max=0) if slots.is_normed else bias
        terms = slots.logits.low[:, *places, y[:, None], None] - slots.logits.high[:, *places]
        terms += slots.scales(position, 0)[:, *places, None] * bias[:, None]
        mean = np.zeros_like(terms[:, :, :1])
        for _ in range(3):  # Dinkelbach's iteration, for the worst weights
            weights = np.where(terms < mean, high, low)
            mean = (weights * terms).sum(2, keepdims=True) / weights.sum(2, keepdims=True)
        direct = slots.direct.low[position, query, y, None] - slots.direct.high[position, query]
        margin = mean.sum(0)[:, 0] + direct
        margin[rows, y] = np.inf
        failing[:, t] = margin.min(1) <= 0
    return failing


@pytest.mark.parametrize("heads", [1, 2, 3])
def test_no_list_that_can_fail_is_counted(heads, monkeypatch):
    monkeypatch.setattr(proof, "Slots", lambda slots, *_: slots)
    lost, needlessly = 0, 0
    for seed in range(10):
        monkeypatch.setattr(proof, "_ROWS", {8: 0, 9: 200}.get(seed, 2**20))
        slots = made_up_slots(seed, heads)
        found, failing = proof.prove(slots, N, V, None), can_fail(slots)
        unproven = np.zeros_like(failing)
        for step, first, runs, count in found.gaps:
            inside = (ANSWERS[:, None, first : first + runs.shape[1]] == runs).all(-1).any(1)
            assert inside.sum() == count * math.factorial(N)
            unproven[:, step] |= inside
        assert not (failing & ~unproven).any()
        assert [24 * sets for sets in found.by_step] == (~unproven).sum(0).tolist()
        assert found.unrefined <= found.proven <= (~unproven.any(1)).sum() / 24
        assert seed != 8 or 24 * found.unrefined == (~unproven.any(1)).sum()
        if seed in (0, 2) and heads == 1:  # positions in the list do not matter, so it is exact
            assert (failing == unproven)[:, :2].all()
        lost, needlessly = lost + failing.sum(), needlessly + (unproven & ~failing).sum()
    assert 0 < lost < 0.5 * 10 * LISTS.size
    assert needlessly < 0.25 * 10 * LISTS.size


def test_a_floor_rises_to_where_the_line_between_two_sums_crosses_zero():
    levels = np.array([-1.0, 1.0, 3.0])[:, None, None] + np.zeros(3)
    sums = np.array([[9, 9, -1], [3, 3, -2], [-1, 1, -3]], float)[:, None]
    found = margins.raised(np.full((1, 3), -2.0), levels, sums)[0]
    assert found.tolist() == [pytest.approx(2.499, abs=0.001), 3, -2]
    assert (
        margins.raised(np.full((1, 1), -2.0), np.zeros((1, 1, 1)), np.full((1, 1, 1), 1e-300)) < 0
    )
    floors = np.array([[1, 1, 1], [-0.99, -1.01, -1 + 1e-15]])
    assert margins.is_proven(floors).tolist() == [True, False, False]


@pytest.mark.parametrize(("position", "token"), [(0, START), (2, 6), (5, MID), (6, 1), (7, 3)])
def test_a_heads_first_floor_is_below_every_slot(position, token):
    slots = made_up_slots(0, 2)
    slots.logits.low[0, position, token] -= 1000
    cases = Cases(slots, margins.list_margins(slots), V, t=2, q=3)
    first, second = cases._least_margins(margins.Pairs(np.array([4]), np.array([5])))
    assert first < -900 < second


def test_a_loss_beyond_float64s_range_outweighs_such_a_gain():
    slots, scores = made_up_slots(0, 1), np.zeros((1, 2 * N + 1, V + 2))
    scores[..., 5:7] = 5000
    slots.scores = lambda position, token: Range(scores, scores)
    found = margins.Margins(slots, margins.list_margins(slots), 7, 3)
    terms = found.in_list(slice(5, 7), margins.Pairs(np.array([4]), np.array([5])))
    gain, loss = terms._replace(margin=np.array([[[1e6]], [[-1e-6]]])).at(np.zeros((1, 1, 1)))
    assert -np.inf < gain + loss < 0 < gain
