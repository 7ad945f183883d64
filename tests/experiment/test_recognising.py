"""Telling one run from another: by its settings, its table and what the user's code does."""

import numpy as np
import pytest
import torch
from helpers import TINY, contents, upgrade
from inline_cluster import run_inline
from torch import nn
from torch.nn import functional

import grokscope as gs
from grokscope.analyses.irreps.analysers.whole import Irreps
from grokscope.experiment import replay
from grokscope.tasks.tables.setup import FixedSetup
from grokscope.training import loop


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_inline(monkeypatch)


def net(scale=1.0, dropout=0.0, frozen=False, last_row=1.0):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.mix, self.out = nn.Embedding(7, 8), nn.Linear(16, 16), nn.Linear(16, 7)
            self.embed.weight.data *= scale
            self.embed.weight.requires_grad_(not frozen)

        def forward(self, x):
            hidden = self.mix(self.embed(x).flatten(1)).relu()
            logits = self.out(functional.dropout(hidden, dropout, self.training))
            return logits * torch.where(x[:, :1] == 6, last_row, 1.0)

    return Net


def descent(by_sign=False, decay=0.0, warmup=1, slower_from=10**6):
    class Descent(torch.optim.Optimizer):
        def __init__(self, parameters):
            super().__init__(parameters, {"lr": 0.05})

        @torch.no_grad()
        def step(self, closure=None):
            for w in self.param_groups[0]["params"]:
                step = self.state[w]["t"] = self.state[w].get("t", 0) + 1
                lr = 0.05 * min(1, step / warmup) * (0.9 if step >= slower_from else 1)
                w -= lr * ((w.grad.sign() if by_sign else w.grad) + decay * w)

    return Descent


def decay_from(k, **more):
    def optimizer(parameters):
        w = list(parameters)
        groups = [{"params": w[:k], "weight_decay": 0}, {"params": w[k:], "weight_decay": 3}]
        return torch.optim.AdamW([group | more for group in groups], lr=0.01)

    return optimizer


def smoothing(share):
    return lambda logits, labels: functional.cross_entropy(logits, labels, label_smoothing=share)


def train(task="C7", **settings):
    return gs.train(task, **{"steps": 40, "threads": 1, "quiet": True} | settings)


def sweep(task="C7", **settings):
    return gs.sweep(task, **{"steps": 12, "quiet": True} | settings)


@pytest.mark.parametrize(
    ("part", "old", "new"),
    [
        ("loss", nn.CrossEntropyLoss, lambda: nn.CrossEntropyLoss(label_smoothing=0.5)),
        ("loss", lambda: smoothing(0), lambda: smoothing(1e-3)),
        ("model", net, lambda: net(scale=8)),
        ("model", net, lambda: net(dropout=0.5)),
        ("model", net, lambda: net(frozen=True)),
        ("optimizer", descent, lambda: descent(by_sign=True)),
        ("optimizer", descent, lambda: descent(decay=1e-4)),
        ("optimizer", descent, lambda: descent(warmup=2)),
        ("optimizer", descent, lambda: descent(slower_from=35)),
        ("optimizer", lambda: decay_from(1), lambda: decay_from(2)),
        ("optimizer", lambda: decay_from(1, cut_at=500), lambda: decay_from(1, cut_at=900)),
    ],
)
def test_edited_code_gets_its_own_folder_and_unchanged_code_its_run(part, old, new):
    sizes = {} if part == "model" else TINY
    first = train(**sizes, **{part: old()})
    before, second = contents(first.path), train(**sizes, **{part: new()})
    assert second.path.name == f"{first.path.name}-2"
    assert [train(**sizes, **{part: one()}).path for one in (old, new)] == [first.path, second.path]
    with pytest.raises(gs.GrokscopeError, match="trained by other code"):
        train(**sizes, **{part: new()}, out=first.path, steps=50)
    assert contents(first.path) == before


def test_an_edit_beyond_the_steps_from_the_seed_shows_in_the_last_stretch(monkeypatch):
    monkeypatch.setattr(replay, "_MOST", 25)
    monkeypatch.setattr(loop, "SAVE_SECONDS", 10**6)
    for steps in 60, 80:
        train(optimizer=descent(), out="run", steps=steps, **TINY)
    assert train(optimizer=descent(), out="run", steps=80, **TINY).step == 80
    with pytest.raises(gs.GrokscopeError, match="at step 70"):
        train(optimizer=descent(slower_from=68), out="run", steps=80, **TINY)


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_code_that_only_rounds_otherwise_is_the_same(optimizer):
    def by_hand(logits, labels):
        return (logits.logsumexp(1) - logits[range(len(labels)), labels]).flip(0).mean()

    same = {"model": net(dropout=0.1), "optimizer": optimizer, "lr": 0.01}
    first = train(loss=smoothing(0), threads=2, **same)
    assert not train(loss=by_hand, out="apart", **same).history.equals(first.history)
    longer = train(loss=by_hand, steps=45, **same)
    assert (longer.path, longer.step) == (first.path, 45)


def test_code_that_never_repeats_itself_is_not_taken_for_the_same():
    scales = iter(np.arange(1, 99.0))

    def drifting():
        return net(scale=next(scales))()

    with pytest.raises(gs.GrokscopeError, match="does not start alike twice"):
        train(model=drifting, out=train(model=drifting).path)


def test_load_refuses_a_model_that_differs_on_any_example():
    path = train(model=net()).path
    assert gs.load(path, model=net(scale=3)).model is not None  # the stored weights replace those
    with pytest.raises(gs.GrokscopeError, match="another model: with the same weights"):
        gs.load(path, model=net(last_row=2))


def test_other_settings_and_tables_get_folders_of_their_own():
    other_table = gs.Group(gs.group("S3").table, name="C6")
    requests = {
        "C6-mlp-1-lr_0.01": {"lr": 0.01},
        "C6-mlp-1": {},
        "C6-mlp-1-2": {"task": other_table},
        "C6-mlp-1-3": {"steps": 2},
        "C6-mlp-1-4": {"engine": "torch"},
        "C6-mlp-2-paper-bias_true": {"bias": True, "seed": 2, "preset": "paper"},
    }
    for _ in range(2):
        found = [train(**{"task": "C6", "steps": 3} | one).path.name for one in requests.values()]
        assert found == [*requests]
    longer = train("C6", steps=5, bias=False)
    assert (longer.path.name, longer.step) == ("C6-mlp-1", 5)


def test_a_run_with_flags_under_the_plain_name_resumes_and_is_not_the_default():
    old = train(lr=0.01, steps=2, out="runs/C7-mlp-1").path
    assert train(lr=0.01, steps=3).path == old
    assert train(steps=3).path.name == "C7-mlp-1-2"
    with pytest.raises(gs.GrokscopeError, match=r"lr is 0\.01, not"):
        train(steps=3, out=old)


def test_a_run_that_an_earlier_rule_stopped_stays_finished(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(FixedSetup, "is_done", lambda _, checkpoint: checkpoint.step == 5)
        patch.setattr(Irreps, "lets_stop", lambda *_: True)
        path = train(steps=None, **TINY).path
    upgrade(monkeypatch)
    before = contents(path)
    assert (train(steps=None, **TINY).step, contents(path)) == (5, before)


def test_a_sweep_never_returns_the_runs_of_other_code():
    first, second = (sweep(loss=smoothing(share), seeds=[1, 2], **TINY) for share in (0, 0.5))
    assert (first.path.name, second.path.name) == ("C7", "C7-2")
    assert {*first.runs.test_loss}.isdisjoint(second.runs.test_loss)
    assert len(sweep(loss=smoothing(0), seeds=[1, 3], **TINY).runs) == 3

    both = sweep(loss=[smoothing(0.5), smoothing(0)], out=first.path, **TINY)
    assert (len(both.runs), both.analysis.axes) == (4, ["loss"])
    assert both.runs.test_loss.iloc[-1] == second.runs.test_loss.iloc[0]


def test_a_default_sweep_folder_is_shared_only_by_grids_that_overlap():
    other_table = gs.Group(gs.group("S3").table, name="C6")
    grids = [("C6", 0.01), ("C6", 0.02), ("C6", [0.01, 0.03]), (other_table, 0.01), ("C6", 0.02)]
    found = [sweep(task, lr=lr, **TINY).path.name for task, lr in grids]
    assert found == ["C6", "C6-2", "C6", "C6-3", "C6-2"]
