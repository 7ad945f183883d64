"""Repeating a sweep with other flags or other tables."""

import shutil

import pytest
from helpers import FIXTURES, contents, upgrade
from inline_cluster import run_inline

import grokscope as gs

TINY = {"d_model": 4, "d_mlp": 4, "steps": 12, "threads": 1, "quiet": True}


@pytest.fixture(autouse=True)
def inline(monkeypatch):
    run_inline(monkeypatch)


def named(group, name):
    return gs.Group(gs.group(group).table, name=name)


def test_snapshots_that_were_kept_stay(tmp_path):
    gs.sweep("S3", out=tmp_path, keep_snapshots=True, **TINY)
    runs = gs.sweep("S3", out=tmp_path, seeds=[1, 2], deep=True, **TINY).runs
    assert [gs.load(path).snapshot_steps for path in runs.path] == [[0, 10, 12], [12]]


def test_a_changed_table_of_curves_is_set_aside_aloud(tmp_path, caplog):
    gs.sweep("S3", out=tmp_path, **TINY)
    table = tmp_path / "runs/S3-mlp-1/progress.csv"
    table.write_text(edited := table.read_text().replace(",", ";"))
    assert gs.sweep("S3", out=tmp_path, **TINY).runs.status.tolist() == ["done"]
    assert "progress.csv is missing or was changed" in caplog.text
    assert table.with_name("progress.changed-1.csv").read_text() == edited


@pytest.mark.parametrize("dry_run", [False, True])
def test_another_table_of_the_same_name_is_refused_in_format_1_too(dry_run, tmp_path):
    out = shutil.copytree(FIXTURES / "sweep-1", tmp_path / "sweep")
    (out / ".lock").touch()
    before = contents(out)
    with pytest.raises(gs.GrokscopeError, match="another table of the same name, S3"):
        gs.sweep(named("C6", "S3"), out=out, seeds=5, dry_run=dry_run, **TINY)
    assert contents(out) == before


def test_a_folder_of_runs_does_not_pool_two_tables_of_one_name(tmp_path):
    for seed, group in enumerate(["S3", "S3", "C6"]):
        gs.train(named(group, "G"), out=tmp_path / str(seed), seed=seed, **TINY)
    sweep = gs.load_sweep(tmp_path)
    assert len(sweep.analysis.cohorts) == sweep.runs.task.nunique() == 2


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("sweep-*")), ids=lambda path: path.name)
def test_a_released_sweep_opens_and_extends(fixture, tmp_path, monkeypatch):
    upgrade(monkeypatch)
    out = shutil.copytree(fixture, tmp_path / "sweep")
    runs = gs.load_sweep(out).runs
    assert runs.task.tolist()[:2] == ["S3", "sort"]
    assert (set(runs.status), set(runs.steps)) == ({"done"}, {12})
    first = gs.load(out / "runs/S3-mlp-1")
    steps, sizes = (
        first.progress.step.tolist(),
        first.settings.model_dump(include={"d_model", "d_mlp"}),
    )
    more = gs.sweep("S3", out=out, seeds=[1, 2], **TINY | sizes).runs
    assert (more.run.tolist(), set(more.status)) == ([*runs.run, "S3-mlp-2"], {"done"})
    assert gs.load(first.path).progress.step.tolist() == steps == [0, 10, 12]
    added = gs.load(out / "runs/S3-mlp-2").settings
    assert added.conflicts(first.settings).keys() == {"seed", "split_seed"}
