"""The engine against edits made by hand, and its fast paths against its plain forward pass."""

import numpy as np
import pytest
import torch
from helpers import perturbed
from torch import nn
from torch.nn.functional import cross_entropy

import grokscope as gs
from grokscope.analyses.causal import engine, scoring
from grokscope.analyses.causal.edits import (
    BYPASS,
    INITIAL_STATE,
    LOGITS,
    NEURONS,
    Add,
    Project,
    Replace,
    Rows,
    Scale,
    Weights,
)
from grokscope.analyses.causal.engine import run, score
from grokscope.analyses.causal.examples import Examples
from grokscope.analyses.causal.whole_table import score_cells
from grokscope.interop.black_box import as_network
from grokscope.models.folded import freeze
from grokscope.models.recurrent import Recurrent

N, WIDTH = 66, 9
RNG = np.random.default_rng(0)
VALUES = np.where(RNG.random((N, N)) < 0.9, RNG.integers(N, size=(N, N)), -1)  # no group's table
TRAIN = RNG.random((N, N)) < 0.4
CELLS = Examples.of_table(VALUES, TRAIN)
MODEL = perturbed(gs.MLP(N, d_model=8, d_mlp=WIDTH, bias=True, output_bias=True))


def normal(*shape):
    return torch.from_numpy(RNG.normal(size=shape))


def basis(width, rank):
    return torch.linalg.qr(normal(width, rank)).Q


def table(key):
    return Rows(normal(N, N), key)


OUTPUTS, HALF = basis(N, 5), Scale(NEURONS, normal(WIDTH))
LINEAR = [
    [],
    *([Add(LOGITS, table("target"))] for _ in range(5)),
    [Replace(LOGITS, table("target"))],
    [Replace(LOGITS, table(0)), Add(LOGITS, table(1))],
    [Project(LOGITS, OUTPUTS)],
    [Project(LOGITS, OUTPUTS, keeps=False), Add(LOGITS, table(0))],
    [HALF, Project(LOGITS, OUTPUTS, keeps=False)],
    [HALF, Project(NEURONS, basis(WIDTH, 4)), Scale(BYPASS, 0)],
    [Scale(NEURONS, 0, at=(slice(3),)), Add(LOGITS, table(1)), Add(LOGITS, table("target"))],
]
OTHERS = [
    [Add(LOGITS, table(0)), Add(LOGITS, table(0))],
    [Replace(NEURONS, 1.0, at=(2,))],
    [Add(LOGITS, Rows(normal(len(CELLS), N), "example"))],
    [Weights([normal(N, WIDTH), normal(N, WIDTH)], normal(WIDTH, N)), HALF],
]


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(scoring, "_BLOCK", 2**15)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("is_float32", "variants", "unused"),
    [
        (True, LINEAR, "PlainScorer"),
        (True, OTHERS, "CompiledScorer"),
        (False, LINEAR, "CompiledScorer"),
    ],
)
def test_scores_are_those_of_the_edited_logits(is_float32, variants, unused, monkeypatch):
    network, targets, is_train = freeze(MODEL), CELLS.targets.long(), CELLS.is_train.numpy()
    every = [run(network, CELLS, edits) for edits in variants]
    monkeypatch.delattr(engine, unused)
    found = score(network.plain_float32() if is_float32 else network, CELLS, *variants)
    for one, logits in zip(found, every, strict=True):
        losses = cross_entropy(logits, targets, reduction="none").numpy()
        expected = [losses[is_train].mean(), losses[~is_train].mean(), losses.mean()]
        assert [one.loss.train, one.loss.test, one.loss.all] == pytest.approx(expected, rel=1e-5)
        assert one.accuracy.all == pytest.approx((logits.argmax(1) == targets).numpy().mean())


@pytest.mark.parametrize("is_float32", [False, True])
def test_each_cell_is_scored_in_its_place(is_float32):
    logits = MODEL(torch.cartesian_prod(*[torch.arange(N)] * 2)).view(N, N, N)
    network = freeze(MODEL).plain_float32() if is_float32 else freeze(MODEL)
    for values in VALUES, np.where(TRAIN, logits.argmax(-1), VALUES):
        found, labels = score_cells(network, values), torch.from_numpy(values)
        losses = cross_entropy(logits.movedim(2, 1), labels, ignore_index=-1, reduction="none")
        np.testing.assert_allclose(found.loss, losses, atol=1e-4)
        assert np.array_equal(found.is_right, logits.argmax(-1) == labels)
        assert score_cells(network, values.copy()) is found


@pytest.mark.usefixtures("small_batches")
def test_one_edit_gives_the_same_logits_however_the_model_is_reached():
    (a, b), change, gains = (one.long() for one in CELLS.inputs), normal(N, WIDTH), normal(WIDTH)
    hidden = (MODEL.W_a[a] + MODEL.W_b[b] + MODEL.b_in + change[b]).relu()
    expected, network = MODEL.unembed(hidden * gains), freeze(MODEL)
    pairs = Examples((torch.stack([a, b], 1),), CELLS.targets)
    scaled = Scale("hook_post", gains)
    for model, examples, edits in [
        (MODEL, pairs, [scaled, Add("hook_pre", Rows(change[b], "example"))]),
        (network, CELLS, [scaled, Add("hook_pre", Rows(change, 1), at=(0,))]),
        (network, CELLS, [Weights([MODEL.W_a, MODEL.W_b + change]), Scale(NEURONS, gains)]),
    ]:
        torch.testing.assert_close(run(model, examples, edits), expected)


def test_the_embeddings_of_a_black_box_are_replaced_one_input_at_a_time():
    module = perturbed(nn.Sequential(nn.Embedding(N, 3), nn.Flatten(), nn.Linear(6, N)))
    (a, b), new = (one.long() for one in CELLS.inputs), normal(N, 3)
    found = run(as_network(module, (N, N), N), CELLS, [Weights([new, module[0].weight])])
    torch.testing.assert_close(found, module[2](torch.cat([new[a], module[0](b)], 1)))


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_a_sequence_goes_on_from_a_state_and_is_right_if_all_its_answers_are(cell):
    model = Recurrent(5, cell=cell, d_model=4).requires_grad_(False)
    tokens = torch.from_numpy(RNG.integers(5, size=(8, 6)))
    targets = model(tokens)[:, 3:].argmax(-1)
    targets[:2, 1] = (targets[:2, 1] + 1) % 5
    targets[1:4, 1] = -100
    start = Replace(INITIAL_STATE, Rows(model.continue_from(None, tokens[:, :3])[1], "example"))
    examples = Examples((tokens[:, 3:],), targets)
    torch.testing.assert_close(run(model, examples, [start]), model(tokens)[:, 3:])
    assert score(model, examples, [start])[0].accuracy.all == 7 / 8


def test_an_unknown_place_is_refused():
    pairs = Examples((torch.zeros(2, 2, dtype=torch.long),), torch.zeros(2, dtype=torch.long))
    for model, examples in (MODEL, pairs), (freeze(MODEL), CELLS):
        with pytest.raises(gs.GrokscopeError, match=r"no place 'hook_z'.*hook_pre"):
            score(model, examples, [Scale("hook_z", 0)])
