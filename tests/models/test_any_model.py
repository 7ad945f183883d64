"""Any model trains on any task whose inputs it can take."""

import json
from functools import partial

import pytest
import torch
from extensions.convolution import CausalConvolution
from helpers import python, same_weights
from inline_cluster import run_inline, skip_pages
from reversing import reverse
from torch import nn

import grokscope as gs
from grokscope.models import registry

pytestmark = pytest.mark.usefixtures("few_lists", "few_examples")
CONVOLUTION = "convolution", "extensions.convolution:Convolution"
QUIET = {"quiet": True, "threads": 1, "engine": "torch"}


def table_net(values, inputs):
    return nn.Sequential(nn.Embedding(values, 4), nn.Flatten(), nn.Linear(4 * inputs, values))


# Each task's settings, and a module of the user's that fits it.
TASKS = {
    "S3": ({}, partial(table_net, 6, 2)),
    "a*b+c mod 3": ({}, partial(table_net, 3, 3)),
    "sort": ({"length": 3, "values": 6, "batch_size": 8}, partial(CausalConvolution, 8, 7, 8)),
    "running C3": ({"length": 3, "batch_size": 8}, partial(CausalConvolution, 3, 3, 8)),
    "reverse": ({"batch_size": 8}, partial(CausalConvolution, 11, 6, 8)),
}
SMALL = {"mlp": {"d_mlp": 8}, "transformer": {"d_mlp": 8, "d_head": 4}}


@pytest.fixture
def convolution(monkeypatch):
    """Registered for one test only, as others list the public flags."""
    monkeypatch.setattr(registry, "_CLASSES", dict(registry._CLASSES))
    registry.register(*CONVOLUTION)


def train(task, model, out, steps):
    settings, own = TASKS[task]
    chosen = {"model": own} if model == "own" else {"model": model, "d_model": 8}
    task = gs.sequences(reverse, min_length=2, length=3) if task == "reverse" else task
    return gs.train(
        task, out=out, steps=steps, **settings, **chosen, **SMALL.get(model, {}), **QUIET
    )


@pytest.mark.parametrize(
    ("task", "model"),
    [(task, model) for task in TASKS for model in [*registry.model_names(), "convolution", "own"]],
)
def test_it_trains_and_is_judged(task, model, convolution, tmp_path, monkeypatch):
    skip_pages(monkeypatch)
    run = train(task, model, tmp_path, 3)
    assert run.history.train_loss.iloc[-1] != run.history.train_loss.iloc[0]
    assert run.analysis.outcome in ("unfitted", "partial", "undecided")
    loaded = gs.load(tmp_path, model=TASKS[task][1] if model == "own" else None)
    assert loaded.analysis == run.analysis
    assert same_weights(loaded.model, run.model)


@pytest.mark.parametrize(
    ("task", "model"), [("S3", "gru"), ("sort", "own"), ("running C3", "convolution")]
)
def test_it_resumes_exactly_and_gets_a_page(task, model, convolution, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        skip_pages(patch)
        whole, first = (train(task, model, tmp_path / str(steps), steps) for steps in (4, 2))
    resumed = train(task, model, first.path, 4)
    assert same_weights(resumed.model, whole.model)
    assert "accuracy" in resumed.figures
    page = gs.load(first.path).write_report(tmp_path / "page").read_text("utf-8")
    assert resumed.analysis.headline[:25] in page


def test_a_new_architecture_joins_a_sweep(convolution, tmp_path, monkeypatch):
    run_inline(monkeypatch)
    grid = {"model": ["convolution", "gru"], "d_model": 8, "layers": 2, "length": 3, "steps": 2}
    runs = gs.sweep("S3", "running C3", "sort", out=tmp_path, quiet=True, **grid).runs
    assert sorted(runs.model) == ["convolution"] * 3 + ["gru"] * 3
    assert runs.outcome.notna().all()
    with pytest.raises(gs.GrokscopeError, match=r"'gur'\. Use mlp, .*, convolution or"):
        gs.sweep("S3", model=["gru", "gur"], dry_run=True)


@pytest.mark.slow
def test_a_new_architecture_gets_a_flag(tmp_path, request):
    script = f"""
import sys
sys.path.append({str(request.config.rootpath / "tests")!r})
from grokscope.models.registry import register
register(*{CONVOLUTION})
from grokscope.cli import main
main()"""
    line = "train", "running C2", "--model=convolution", "--length=3", f"--out={tmp_path}", "--json"
    found = python("-c", script, *line).stdout
    assert json.loads(found)["accuracy"]["all"] == 1


class Peeking(CausalConvolution):
    def forward(self, tokens):
        return super().forward(tokens.roll(-1, 1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": partial(Peeking, 8, 7, 8)}, "depend on later tokens"),
        ({"model": partial(CausalConvolution, 7, 7, 8)}, "7 positions and 8 different tokens"),
        ({"model": partial(CausalConvolution, 9, 7, 8)}, r"logits of shape \[16, 7, 8\]"),
        ({"model": "gru", "heads": 2}, "A GRU has no setting heads"),
        ({"model": "lstm", "layers": 0}, "layers cannot be 0"),
        ({"model": "custom"}, "model cannot be 'custom'"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(settings, message, tmp_path):
    with pytest.raises(gs.GrokscopeError, match=message):
        gs.train("sort", length=3, values=6, out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_an_edited_module_does_not_continue_a_sorter(tmp_path, monkeypatch):
    class Edited(CausalConvolution):
        def forward(self, tokens):
            logits = super().forward(tokens)
            return torch.dropout(logits, 0.5, self.training)  # which only a replay can show

    skip_pages(monkeypatch)
    train("sort", "own", tmp_path, 2)
    edited = partial(Edited, 8, 7, 8)
    with pytest.raises(gs.GrokscopeError, match="other code: at step"):
        gs.train("sort", model=edited, out=tmp_path, steps=3, **TASKS["sort"][0], **QUIET)
