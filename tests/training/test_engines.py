import json

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ENGINES, train_tiny
from hypothesis import given
from hypothesis import strategies as st

import grokscope as gs
from grokscope.experiment.plan import Plan, initial_checkpoint
from grokscope.experiment.run import run_experiments
from grokscope.models.recurrent import GRUArchitecture, Recurrent
from grokscope.report.progress import RunDisplay
from grokscope.tasks.registry import parse_task
from grokscope.tasks.tables import group_presets
from grokscope.training import objectives
from grokscope.training.engine import make_engine, make_engines
from grokscope.training.hardware import Hardware, choose_hardware
from grokscope.training.losses import cross_entropy
from grokscope.training.machine import usable_cores, usable_memory
from grokscope.training.schedule import is_measured, snapshot_steps


@pytest.mark.parametrize("engine", ENGINES)
def test_paper_preset_starts_as_the_mainline_did(engine, tmp_path):
    run = gs.train("S5", preset="paper", seed=2, steps=11, engine=engine, out=tmp_path, quiet=True)
    losses = run.history.set_index("step").train_loss
    assert list(losses[[0, 1, 11]]) == pytest.approx([4.78817, 4.783958, 4.747249], abs=5e-6)


@pytest.mark.parametrize("engine", ENGINES)
def test_paper_preset_follows_the_authors_log(engine, published, tmp_path):
    run = gs.train("S5", preset="paper", seed=2, steps=200, engine=engine, out=tmp_path, quiet=True)
    log = pd.read_csv(published / "groups" / "S5_MLP_seed2" / "metrics.csv")
    both = run.history.merge(log.assign(step=log.epoch + 1), on="step", suffixes=("", "_theirs"))
    assert len(both) > 40
    for column in "train_loss", "test_loss":
        np.testing.assert_allclose(both[column], both[f"{column}_theirs"], rtol=1e-3)
    np.testing.assert_allclose(both.train_accuracy, both.train_acc, atol=5e-3)


@pytest.mark.parametrize("variation", [{}, {"bias": True}, {"activation": "square", "bias": True}])
def test_engines_agree(variation, tmp_path, monkeypatch):
    monkeypatch.setattr(objectives, "_CHUNK", 200)  # as on a large group
    fused, plain = (
        train_tiny(tmp_path / e, engine=e, steps=30, lr=0.01, **variation) for e in ENGINES
    )
    pd.testing.assert_frame_equal(fused.history, plain.history, rtol=1e-4)
    torch.testing.assert_close(
        fused.model.state_dict(), plain.model.state_dict(), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    "settings", [{}, {"model": "transformer"}, {"model": "transformer", "layers": 2}]
)
def test_measuring_changes_no_step_although_the_next_one_reuses_its_pass(settings, tmp_path):
    _, setup, hardware, *_ = Plan.make(parse_task("S4"), settings, tmp_path, deep=False)
    measured, plain = (
        make_engine(setup.spec, setup.data, initial_checkpoint(setup), hardware) for _ in range(2)
    )
    for steps in 1, 0, 3, 2:
        expected = plain._model.evaluate(plain._parts["train"])
        for part in "train", "test", "train":
            assert (measured.evaluate(part) == expected) == (part == "train")
        np.testing.assert_equal(measured.state(), plain.state())
        measured.advance(steps)
        plain.advance(steps)
    np.testing.assert_equal(measured.state(), plain.state())


@pytest.mark.parametrize("cell", ["gru", "lstm"])
@pytest.mark.parametrize("layers", [1, 2])
def test_a_recurrent_model_folds(cell, layers):
    model, tokens = (
        Recurrent(3, cell=cell, d_model=5, layers=layers),
        torch.arange(12).view(3, 4) % 3,
    )
    with torch.no_grad():
        folded = GRUArchitecture().last_logits(model, tokens, 2)
    torch.testing.assert_close(folded, model(tokens)[:, -2:])


@pytest.mark.parametrize("margin", [25.0, 0.0, -100.0])
def test_float32_loss_keeps_its_precision(margin):
    logits = torch.tensor([[margin, 0.0, -1.0]], requires_grad=True)
    loss = cross_entropy(logits, torch.tensor([0]))
    loss.backward()
    odds = np.exp(np.array([0, -1]) - margin)
    assert loss.item() == pytest.approx(np.log1p(odds.sum()), rel=1e-5, abs=0)
    np.testing.assert_allclose(
        logits.grad[0], np.r_[-odds.sum(), odds] / (1 + odds.sum()), rtol=1e-5
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_global_state_is_neither_used_nor_changed(engine, tmp_path):
    plain = train_tiny(tmp_path / "plain", engine=engine, steps=3)
    before = torch.get_rng_state(), torch.get_num_threads()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            run = train_tiny(tmp_path / "odd", engine=engine, steps=3, threads=before[1] + 1)
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.get_num_threads() == before[1]
    pd.testing.assert_frame_equal(run.history, plain.history)


@pytest.mark.parametrize(
    ("name", "seed", "fraction", "steps"),
    [
        ("C113", 1, 0.3, 250_000),
        ("C118", 1, 0.3, 250_000),
        ("D59", 1, 0.3, 250_000),
        ("D61", 1, 0.3, 250_000),
        ("S5", 2, 0.4, 250_000),
        ("S6", 1, 0.25, 250_000),
        ("S6", 2, 0.25, 100_000),
        ("A5", 1, 0.5, 250_000),
    ],
)
def test_presets_of_the_papers_groups(name, seed, fraction, steps):
    paper = group_presets.complete(gs.group(name), {"preset": "paper", "seed": seed}, "fused")
    quick = group_presets.complete(gs.group(name), {"seed": seed}, "fused")
    assert (paper.train_fraction, paper.steps, paper.split_seed) == (fraction, steps, seed)
    assert paper.conflicts(quick).keys() >= {"preset", "lr"}


@pytest.mark.parametrize(
    "name",
    [
        f"{g}_{m}_seed1"
        for g in ("C113", "C118", "D59", "D61", "S5", "S6", "A5")
        for m in ("MLP", "T")
    ],
)
def test_the_paper_preset_is_what_the_authors_ran(name, published):
    theirs = json.loads((published / "groups" / name / "cfg.json").read_text())
    settings = {"preset": "paper", "model": "transformer" if "_T_" in name else "mlp"}
    ours = group_presets.complete(gs.group(name.partition("_")[0]), settings, "torch")
    assert [
        ours.train_fraction,
        ours.steps,
        ours.lr,
        ours.weight_decay,
        [ours.beta1, ours.beta2],
    ] == [theirs[key] for key in ("frac_train", "num_epochs", "lr", "weight_decay", "betas")]


@pytest.mark.parametrize("shape", [{}, {"layer_norm": True, "bias": True}, {"layers": 2}])
def test_engines_agree_on_transformers(shape, tmp_path):
    settings = {"model": "transformer", "d_head": 4, "steps": 20, "cycle": 10} | shape
    fused, plain = (train_tiny(tmp_path / e, engine=e, **settings) for e in ENGINES)
    pd.testing.assert_frame_equal(fused.history, plain.history, rtol=1e-3)


def seeds_together(folder, task, settings, seeds=(1, 2, 3)):
    given = {"engine": "torch", "d_model": 8, "threads": 1} | settings
    return [
        Plan.make(parse_task(task), given | {"seed": seed}, folder / str(seed), deep=False)
        for seed in seeds
    ]


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("D5", {"d_mlp": 12, "lr": 0.01}),
        ("D5", {"d_mlp": 12, "model": "transformer", "layers": 2, "d_head": 4}),
        ("sort", {"values": 9, "length": 3, "min_length": 2, "preset": "paper", "batch_size": 8}),
    ],
)
def test_batched_seeds_end_as_each_would_alone(task, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(objectives, "_CHUNK", 2000)
    watcher = RunDisplay(quiet=True)
    run_experiments(seeds_together(tmp_path, task, settings | {"steps": 7}, [2]), watcher)
    runs = run_experiments(seeds_together(tmp_path, task, settings | {"steps": 15}), watcher)
    for plan, run in zip(
        seeds_together(tmp_path / "alone", task, settings | {"steps": 15}), runs, strict=True
    ):
        (alone,) = run_experiments([plan], watcher)
        together, alone = ([row[:-1] for row in one.checkpoint.history] for one in (run, alone))
        np.testing.assert_allclose(together, alone, rtol=1e-4)
    assert runs[0].checkpoint.history[-1] != runs[1].checkpoint.history[-1]


@pytest.mark.parametrize("task", ["D5", "sort"])
def test_batched_steps_never_wait_for_the_device(task, tmp_path):
    """A tensor on the meta device has no values, so that any attempt to read one raises."""
    setups = [plan.setup for plan in seeds_together(tmp_path, task, {})]
    tasks, starts = [one.data for one in setups], [*map(initial_checkpoint, setups)]
    engines, advance = make_engines(setups[0].spec, tasks, starts, Hardware("torch", "meta", 1))
    advance([0, 2], 2)
    with pytest.raises((RuntimeError, NotImplementedError), match="meta"):
        engines[0].evaluate("train")


def test_other_groups_get_the_mainline_settings():
    other, mainline = (
        group_presets.complete(gs.group(name), {"preset": "paper"}, "fused")
        for name in ("D7", "S5")
    )
    assert other == mainline.model_copy(update={"group": "D7"})


def test_split_seed_changes_only_the_data(tmp_path):
    one, other = (train_tiny(tmp_path / str(s), steps=0, seed=0, split_seed=s) for s in (0, 1))
    assert torch.equal(one.model.W_U, other.model.W_U)
    assert not np.array_equal(one.train_mask, other.train_mask)


def test_cuda_is_chosen_when_present_but_mps_is_not(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_hardware({})[:2] == ("fused", "cpu")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "zeros", lambda *_, **__: torch.ones(1))
    assert choose_hardware({"engine": "torch"})[:2] == ("torch", "cuda")
    assert choose_hardware({})[:2] == ("fused", "cpu")


@pytest.mark.parametrize(("quota", "cores"), [("250000 100000", 3), ("max 100000", 8)])
def test_container_quota_limits_the_threads(quota, cores, tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    (tmp_path / "cpu.max").write_text(quota)
    assert usable_cores(tmp_path) == cores


@given(st.integers(0, 10**6), st.integers(0, 10**6), st.integers(1, 100))
def test_snapshots_fit_their_limit_and_are_never_wanted_back(step, more, limit):
    now, later = snapshot_steps(step, limit), snapshot_steps(step + more, limit)
    assert 1 <= len(now) <= limit
    assert {s for s in later if s <= step} <= set(now)
    assert all(map(is_measured, now))


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_a_batch_jobs_limit_counts_as_the_memory(membership, file, tmp_path):
    (tmp_path / "self").write_text(membership)
    (tmp_path / "memory.max").write_text("max\n")
    assert usable_memory(tmp_path, tmp_path / "self") > 10**8
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("1000\n")
    assert usable_memory(tmp_path, tmp_path / "self") == 1000
