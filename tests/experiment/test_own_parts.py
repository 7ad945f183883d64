"""A user's own model, optimiser and loss, in our loop and in theirs."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TINY, all_pairs, python
from torch import nn
from torch.nn import functional

import grokscope as gs
from grokscope.experiment import monitored


class Net(nn.Module):
    def __init__(self, width=12, activation=torch.relu):
        super().__init__()
        self.embed, self.activation = nn.Embedding(6, 4), activation
        self.first, self.norm = nn.Linear(8, width), nn.BatchNorm1d(width)
        self.drop, self.last = nn.Dropout(0.2), nn.Linear(width, 6)

    def forward(self, pairs):
        pre = self.norm(self.first(self.embed(pairs).flatten(1)))
        return self.last(self.drop(self.activation(pre)))


def rmsprop(params):
    return torch.optim.RMSprop(params, lr=0.01, momentum=0.5)


def smoothed(logits, labels):
    return functional.cross_entropy(logits, labels, label_smoothing=0.1)


def train(out, **changes):
    own = {"model": Net, "optimizer": rmsprop, "loss": smoothed, "steps": 8}
    return gs.train("S3", out=out, quiet=True, threads=1, **own | changes)


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    return train(tmp_path_factory.mktemp("own"))


def test_an_interrupted_run_ends_as_a_straight_one(straight, tmp_path):
    rows, before = [], torch.get_rng_state()

    def interrupt(row):
        rows.append(row)
        if row["step"] == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, callback=interrupt)
    resumed = train(tmp_path, callback=rows.append)
    torch.testing.assert_close(
        resumed.model.state_dict(), straight.model.state_dict(), atol=0, rtol=0
    )
    pd.testing.assert_frame_equal(pd.DataFrame(rows), straight.history)
    assert torch.equal(torch.get_rng_state(), before)


def test_it_is_the_plain_loop(tmp_path):
    def factory():
        return nn.Sequential(nn.Embedding(6, 4), nn.Flatten(), nn.Tanh(), nn.Linear(8, 6))

    def lbfgs(params):
        return torch.optim.LBFGS(params, max_iter=2)

    train(tmp_path, model=factory, optimizer=lbfgs, steps=1, seed=4)
    run = train(tmp_path, model=factory, optimizer=lbfgs, steps=3, seed=4)
    with torch.random.fork_rng():
        torch.manual_seed(4)
        model = factory()
    pairs = torch.tensor(np.argwhere(run.train_mask))
    labels, optimizer = torch.tensor(run.group.table[run.train_mask]), lbfgs(model.parameters())

    def closure():
        optimizer.zero_grad()
        (loss := smoothed(model(pairs), labels)).backward()
        return loss

    for _ in range(3):
        optimizer.step(closure)
    torch.testing.assert_close(run.model.state_dict(), model.state_dict(), atol=1e-4, rtol=0)


def test_the_folder_opens_without_the_code(straight, cli):
    run = gs.load(straight.path)
    assert run.analysis == straight.analysis
    assert len(run.irrep_history) == len(straight.irrep_history)
    assert cli("report", run.path, "--out", "copy")[0] == cli("analyze", run.path)[0] == 0
    with pytest.raises(gs.GrokscopeError, match=r"gs.load\(path, model=MyNet\)"):
        _ = run.model
    logits = gs.load(straight.path, model=Net).model.eval()(all_pairs(6))
    right = logits.argmax(1).numpy() == run.group.table.ravel()
    assert run.analysis.accuracy.all == right.mean()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": lambda: Net(width=13)}, r"first.\w+ is of shape \[12.*not of shape \[13"),
        ({"model": lambda: Net(activation=torch.sigmoid)}, "its logits differ"),
        ({"model": lambda: Net(activation=torch.sigmoid), "steps": 9}, "its logits differ"),
        (
            {"optimizer": lambda p: torch.optim.RMSprop(p, lr=0.02, momentum=0.5)},
            "lr=0.01.*lr=0.02",
        ),
        ({"loss": functional.cross_entropy}, "the training loss is"),
        ({"model": Net()}, "a function that builds a new module"),
        ({"model": lambda: nn.Linear(3, 3)}, r"must take \[batch, inputs\]"),
        ({"model": lambda: nn.Embedding(6, 6)}, r"needs logits of shape \[16, 6\]"),
        ({"lr": 0.1}, "Your own optimizer decides lr"),
        ({"d_mlp": 5}, "Your own model has no setting d_mlp"),
    ],
)
def test_other_parts_are_refused_with_the_difference(straight, change, message):
    with pytest.raises(gs.GrokscopeError, match=message):
        train(straight.path, **change)
    assert gs.load(straight.path).step == 8


@pytest.mark.slow
def test_a_sweep_takes_them(tmp_path):
    script = """
import torch, sys, grokscope as gs
from torch import nn
def narrow(): return nn.Sequential(nn.Embedding(6, 2), nn.Flatten(), nn.Linear(4, 6))
def wide(): return nn.Sequential(nn.Embedding(6, 4), nn.Flatten(), nn.Linear(8, 6))
sgd = lambda params: torch.optim.SGD(params, lr=1)
found = gs.sweep("S3", model=[narrow, wide], optimizer=sgd, steps=4, out=sys.argv[1], workers=1)
"""
    python("-c", script, tmp_path)
    runs = gs.load_sweep(tmp_path).runs
    assert [*runs.status] == ["done", "done"]
    assert all(Path(path, "report.html").exists() for path in runs.path)


def test_a_monitor_measures_what_a_run_does(tmp_path):
    run = gs.train("S4", out=tmp_path, quiet=True, steps=30, **TINY)
    model = run.snapshot(0)
    monitor = gs.Monitor(model, task="S4", train_split=run.train_mask)
    for step in run.snapshot_steps:
        model.load_state_dict(run.snapshot(step).state_dict())
        row = monitor.record(step)
    study, last = monitor.study(), run.irrep_history.query("step == 30").set_index("irrep")
    pd.testing.assert_frame_equal(study.progress, run.progress)
    pd.testing.assert_frame_equal(study.irrep_history, run.irrep_history)
    assert row["logit_similarity/standard"] == last.logit_similarity["standard"]
    assert row["restricted_loss"] == run.progress.restricted_loss.iloc[-1]
    assert row["test_loss"] == pytest.approx(run.history.test_loss.iloc[-1], rel=1e-5)
    assert study.analysis.irreps == run.analysis.irreps


def test_a_monitor_leaves_no_trace_and_stays_small(tmp_path, monkeypatch):
    monkeypatch.setattr(monitored, "_MOST_ROWS", 6)
    monkeypatch.setattr(monitored, "_MOST_SNAPSHOTS", 4)
    model = Net()
    model(all_pairs(6)).sum().backward()
    before, random = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    gradient, monitor = model.last.weight.grad.clone(), gs.Monitor(model, task="S3")
    rows = [monitor.record(step) for step in range(0, 100, 10)]
    assert all(type(value) in (int, float) for value in rows[0].values())
    assert model.training
    assert torch.equal(model.last.weight.grad, gradient)
    assert torch.equal(torch.get_rng_state(), random)
    torch.testing.assert_close(model.state_dict(), before)
    study = monitor.study()
    assert (len(study.history), len(study.progress), study.history.step.max()) == (6, 4, 90)
    assert study.write_report(tmp_path).exists()
