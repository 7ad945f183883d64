"""Run folders: resuming, refusing, and surviving."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import (
    ENGINES,
    FIXTURES,
    TINY,
    contents,
    flags,
    same_weights,
    train_tiny,
    upgrade,
    wait_until,
)
from inline_cluster import skip_pages

import grokscope as gs
from grokscope.runs import RunFolder
from grokscope.training import loop


@pytest.fixture(autouse=True)
def no_pages(monkeypatch):
    skip_pages(monkeypatch)


def assert_same_run(one, other):
    assert same_weights(one.model, other.model)
    assert one.snapshot_steps == other.snapshot_steps
    for table in "history", "progress", "irrep_history":
        pd.testing.assert_frame_equal(getattr(one, table), getattr(other, table), check_exact=True)
    assert one.analysis == other.analysis


def test_a_run_that_is_measured_less_often_misses_no_snapshot(tmp_path, caplog):
    run = train_tiny(tmp_path, steps=260, batch_size=4)
    assert 225 not in run.snapshot_steps
    (tmp_path / "irrep_history.csv").unlink()
    assert "snapshots" not in "".join([*gs.load(tmp_path).analysis.warnings, caplog.text])


def latest_checkpoint(folder):
    return max(folder.glob("checkpoints/*.safetensors"), default=None)


@pytest.mark.parametrize(
    "settings",
    [{"engine": "fused", "bias": True}, {"engine": "torch"}, {"model": "transformer", "d_head": 4}],
)
def test_an_extended_run_equals_a_straight_one(settings, tmp_path):
    for steps in 0, 37, 130:
        extended = train_tiny(tmp_path / "extended", steps=steps, **settings)
        assert extended.step == extended.history.step.iloc[-1] == steps
    assert_same_run(extended, train_tiny(tmp_path / "straight", steps=130, **settings))


def test_a_finished_run_is_left_alone(grokked):
    before = contents(grokked.path)
    again = gs.train("A5", out=grokked.path, threads=2, quiet=True)
    assert contents(grokked.path) == before
    assert_same_run(again, grokked)


@pytest.mark.slow
def test_quick_stops_at_the_same_step_after_a_pause_but_steps_means_exactly(grokked, tmp_path):
    gs.train("A5", out=tmp_path, steps=grokked.step - 110, threads=1, quiet=True)
    assert_same_run(gs.train("A5", out=tmp_path, threads=1, quiet=True), grokked)
    assert (
        gs.train("A5", out=tmp_path, steps=grokked.step + 150, quiet=True).step
        == grokked.step + 150
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_resuming_after_a_signal_is_bit_identical(how, tmp_path):
    how = signal.Signals[how]
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from grokscope.training import loop; loop.SAVE_SECONDS = 0.05;"
        "from grokscope.cli import main; main()"
    )
    out = tmp_path / "cut"
    command = [sys.executable, "-c", script, "train", "D5", f"--out={out}", "--steps=99999999"]
    with subprocess.Popen([*command, *flags(TINY)], stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: (path := latest_checkpoint(out)) and int(path.stem) > 0)
            with pytest.raises(gs.GrokscopeError, match="Another process"):
                train_tiny(out, steps=99999999)
            process.send_signal(how)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == (130 if how == signal.SIGINT else -how)
    assert "Traceback" not in errors
    steps = gs.load(out).step + 500
    assert_same_run(train_tiny(out, steps=steps), train_tiny(tmp_path / "straight", steps=steps))


@pytest.mark.slow
def test_dying_at_any_write_loses_nothing(tmp_path, monkeypatch):
    class Death(BaseException):
        pass

    def replace_until_death(source, target):
        if len(writes) >= survives:
            raise Death
        writes.append(target)
        os.replace(source, target)  # noqa: PTH105 (it stands in for Path.replace)

    straight = train_tiny(tmp_path / "straight", steps=30)
    for survives in range(100):
        out, writes = tmp_path / str(survives), []
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace_until_death)
            try:
                train_tiny(out, steps=12)
                train_tiny(out, steps=30)
                break
            except Death:
                pass
        assert_same_run(train_tiny(out, steps=30), straight)
        assert (out / "report.html").exists()
    assert 15 < survives < 99


@pytest.mark.parametrize("engine", ENGINES)
def test_divergence_stops_and_keeps_the_last_good_checkpoint(engine, tmp_path):
    for _ in range(2):
        with pytest.raises(gs.DivergenceError, match="last good checkpoint"):
            train_tiny(tmp_path, engine=engine, lr=3, steps=500)
    run = gs.load(tmp_path)
    assert 0 < run.step == run.history.step.iloc[-1] < 500
    assert all(torch.isfinite(weights).all() for weights in run.model.parameters())
    assert not run.analysis.explained


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lr": 0.5}, r"lr is 0\.\d+, not 0.5"),
        ({"seed": 3}, "seed is 1, not 3"),
        ({"task": "C10"}, "group is D5, not C10"),
        ({"engine": "torch"}, "engine is fused, not torch"),
        ({"steps": 4}, "already trained for 5 steps"),
    ],
)
def test_other_settings_are_refused(change, message, tmp_path):
    train_tiny(tmp_path, steps=5, engine="fused")
    before = contents(tmp_path)
    with pytest.raises(gs.GrokscopeError, match=message):
        train_tiny(tmp_path, **{"steps": 9} | change)
    assert contents(tmp_path) == before


def test_a_run_keeps_its_engine_and_records_a_change_of_threads(tmp_path):
    train_tiny(tmp_path, steps=2, engine="torch", threads=2)
    assert train_tiny(tmp_path, steps=4, threads=1).settings.engine == "torch"
    recorded = json.loads((tmp_path / "run.json").read_text())["environments"]
    assert [(one["from_step"], one["threads"]) for one in recorded] == [(0, 2), (2, 1)]
    assert (recorded[0]["precision"], recorded[0]["versions"]["grokscope"]) == (
        "float32",
        gs.__version__,
    )


@pytest.mark.parametrize("name", ["thesis.tex", "run.json", "report.html", ".hidden"])
def test_a_folder_that_holds_something_else_is_refused(name, tmp_path):
    (tmp_path / name).write_text("{}")
    before = contents(tmp_path)
    with pytest.raises(gs.GrokscopeError, match="not a grokscope run"):
        train_tiny(tmp_path, steps=1)
    with pytest.raises(gs.GrokscopeError, match="is a file"):
        train_tiny(tmp_path / name, steps=1)
    assert contents(tmp_path) == before


def test_two_writers_in_one_process_are_refused_too(tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(gs.GrokscopeError, match="Another process"):
        train_tiny(tmp_path, steps=1)


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-4] + b"oops"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(damage, tmp_path, caplog):
    train_tiny(tmp_path, steps=20)
    finished = train_tiny(tmp_path, steps=40)
    path = latest_checkpoint(tmp_path)
    path.write_bytes(damage(path.read_bytes()))
    run = gs.load(tmp_path)
    assert run.step == 20
    for told in caplog.text, run.analysis.warnings[0]:
        assert f"{path} is damaged, so the checkpoint of step 20 is used" in told
    assert_same_run(train_tiny(tmp_path, steps=40), finished)


@pytest.mark.parametrize(
    "other", [{"seed": 2}, {"task": gs.Group(gs.group("C10").table, name="D5")}]
)
def test_another_runs_checkpoint_is_refused(other, tmp_path):
    same = {"lr": 0.01, "weight_decay": 1}
    ours = train_tiny(tmp_path / "ours", steps=3, **same).path
    theirs = train_tiny(tmp_path / "theirs", steps=4, **same | other).path
    shutil.copy(latest_checkpoint(theirs), ours / "checkpoints")
    with pytest.raises(gs.GrokscopeError, match=r"00000004.*another run"):
        train_tiny(ours, steps=5, **same)


def test_a_checkpoint_of_format_1_is_refused_in_another_run(tmp_path):
    old = shutil.copytree(FIXTURES / "format-1", tmp_path / "old")
    sorter = latest_checkpoint(FIXTURES / "sweep-1/runs/sort-transformer-1")
    for folder in old, train_tiny(tmp_path / "new", steps=12).path:
        shutil.copy(sorter, folder / "checkpoints")
        with pytest.raises(gs.GrokscopeError, match="another run"):
            gs.load(folder)


@pytest.mark.parametrize("name", ["task.safetensors", "checkpoints"])
def test_a_missing_part_is_named_and_not_trained_over(name, tmp_path):
    train_tiny(tmp_path, steps=5)
    (tmp_path / name).rename(tmp_path / "moved")
    with pytest.raises(gs.GrokscopeError, match=name):
        train_tiny(tmp_path, steps=9)


@pytest.mark.parametrize("name", ["analysis.json", "history.csv", "progress.csv", "report.html"])
def test_lost_results_are_made_again(name, tmp_path):
    train_tiny(tmp_path, steps=5)
    saved = (tmp_path / name).read_bytes()
    (tmp_path / name).unlink()
    train_tiny(tmp_path, steps=5)
    assert (tmp_path / name).read_bytes().count(b"\n") == saved.count(b"\n")


def test_a_report_does_not_make_a_run_finished(tmp_path):
    with pytest.raises(gs.DivergenceError):
        train_tiny(tmp_path / "run", lr=3, steps=500)
    assert gs.load(tmp_path / "run").write_report().exists()
    assert gs.load_sweep(tmp_path).runs.status.tolist() == ["unfinished"]


def test_an_edited_history_changes_nothing(tmp_path):
    straight, run = train_tiny(tmp_path / "a", steps=9), train_tiny(tmp_path / "b", steps=5)
    (run.path / "history.csv").write_text("step;train_loss\r\n5;0,1")
    assert gs.load(run.path).history.equals(straight.history[:6])
    train_tiny(run.path, steps=9)
    assert (run.path / "history.csv").read_text() == (straight.path / "history.csv").read_text()


def test_a_changed_digit_in_the_settings_is_refused(tmp_path):
    path = train_tiny(tmp_path, steps=5).path / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()), indent=8), newline="\r\n")
    assert gs.load(tmp_path).settings.seed == 1
    path.write_text(path.read_text().replace('"seed": 1', '"seed": 7'))
    with pytest.raises(gs.GrokscopeError, match=r"run\.json is damaged .*checksum"):
        gs.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("analysis.json", '"order": 10', '"order": 11'), ("progress.csv", "\n5,", "\n6,")],
)
def test_a_changed_digit_in_the_results_is_noticed(name, old, new, tmp_path):
    path = train_tiny(tmp_path, steps=5).path / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    run = gs.load(tmp_path)
    assert (run.analysis.order, run.progress.step.iloc[-1]) == (10, 5)


def test_snapshots_are_the_models_of_their_steps_and_fit_the_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "FOLDER_BYTES", 40_000)
    run = train_tiny(tmp_path / "long", steps=3000)
    size = sum(path.stat().st_size for path in run.path.glob("*/*.safetensors"))
    assert size - 2 * run.history.to_numpy().nbytes < 50_000
    assert same_weights(run.snapshot(100), train_tiny(tmp_path / "short", steps=100).model)
    with pytest.raises(gs.GrokscopeError, match="no snapshot of step 7"):
        run.snapshot(7)


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_a_released_run_opens_and_extends(fixture, tmp_path, monkeypatch):
    monkeypatch.undo()  # its page is built
    out = shutil.copytree(fixture, tmp_path / "run")
    run = gs.load(out)
    assert (run.step, run.group.name, run.snapshot_steps) == (12, "S3", [0, 10, 12])
    assert run.analysis.loss.train == pytest.approx(run.history.train_loss.iloc[-1], rel=1e-5)
    assert gs.analyze(run.model, group="S3", as_is=True).loss.all == pytest.approx(
        run.analysis.loss.all
    )
    assert len(run.irrep_history) == 3 * len(run.progress) == 9
    assert run.write_report().exists()
    skip_pages(monkeypatch)
    upgrade(monkeypatch)
    same = {"out": out, "steps": 20, "optimizer": run.settings.optimizer, "quiet": True}
    with pytest.raises(gs.GrokscopeError, match="d_mlp is 4, not 5"):
        gs.train("S3", d_mlp=5, **same)
    longer = gs.train("S3", threads=1, **same)
    assert not longer.settings.conflicts(run.settings)
    old_id, new_id = (RunFolder(one).find_manifest().run_id for one in (fixture, out))
    assert old_id in (None, new_id)
    assert (longer.step, longer.progress.step.tolist()) == (20, [0, 10, 20])
    assert same_weights(longer.snapshot(10), gs.load(fixture).snapshot(10))
    latest_checkpoint(out).unlink()
    assert gs.load(out).step == 12


def test_a_checkpoint_file_points_to_its_run(tmp_path):
    run = train_tiny(tmp_path, steps=10)
    with pytest.raises(gs.GrokscopeError, match="Name its folder"):
        gs.analyze(latest_checkpoint(run.path))


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format": "grokscope-run", "format_version": 99}')
    with pytest.raises(gs.GrokscopeError, match="Upgrade"):
        gs.load(tmp_path)
