"""Whole sweeps and their folders."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import FIXTURES, contents, python, same_weights

import grokscope as gs
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.sweeps import dispatch
from grokscope.sweeps.grid import expand
from grokscope.tasks.registry import parse_task

TINY = {"d_model": 8, "d_mlp": 12}
HOSTILE = "=1+1</script><b>"


def test_a_dry_run_reads_toml_and_writes_nothing(cli, tmp_path):
    Path("grid.toml").write_text('tasks = ["S3"]\nseeds = "1-3"\nsteps = [10, "1k"]\nd-mlp = 8')
    runs = json.loads(cli("sweep", "--config=grid.toml", "--seeds=4,5", "--dry-run", "--json")[1])[
        "runs"
    ]
    assert [(run["steps"], run["seed"]) for run in runs] == [(10, 4), (10, 5), (1000, 4), (1000, 5)]
    assert runs[2]["seconds"] > runs[0]["seconds"] > 0
    assert [path.name for path in tmp_path.iterdir()] == ["grid.toml"]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """From a script with no guard: two seeds that train, and two that diverge."""
    folder = tmp_path_factory.mktemp("swept")
    (folder / "script.py").write_text(
        "import grokscope as gs\n"
        f"group = gs.Group(gs.group('S3').table, name={HOSTILE!r})\n"
        f"gs.sweep(group, seeds=[1, 2], lr=[0.01, 1e30], steps=60, train_fraction=1, workers=1, "
        f"out={str(folder / 'sweep')!r}, **{TINY})"
    )
    python(folder / "script.py")
    return gs.load_sweep(folder / "sweep")


def test_a_failed_run_is_shown_and_stops_no_other(swept):
    assert [run.status for run in swept.analysis.runs] == ["done", "done", "failed", "failed"]
    assert "diverged" in swept.analysis.runs[2].error
    assert swept.analysis.warnings[0].startswith("Failed: ")


def test_a_run_in_a_sweep_is_the_run_alone_without_its_snapshots(swept, tmp_path):
    run = gs.load(swept.runs.path[1])
    settings = {"seed": 2, "lr": 0.01, "train_fraction": 1, "threads": 1, "quiet": True} | TINY
    alone = gs.train("S3", out=tmp_path / "alone", steps=60, **settings)
    assert same_weights(run.model, alone.model)
    assert (run.snapshot_steps, len([*run.path.glob("*/*.safetensors")])) == ([60], 1)
    longer = gs.train(
        run.group, out=shutil.copytree(run.path, tmp_path / "more"), steps=99, **settings
    )
    assert longer.progress.step.tolist() == [0, 10, 25, 50, 60, 75, 99]


def test_users_text_stays_text(swept):
    assert set(pd.read_csv(swept.path / "runs.csv").task) == {f"'{HOSTILE}"}
    assert HOSTILE not in (swept.path / "report.html").read_text("utf-8")
    assert set(swept.irreps.task) == {HOSTILE}


def test_report_rebuilds_a_sweep_and_leaves_its_runs_alone(swept, cli):
    before = contents(swept.path / "runs")
    status, out, _ = cli("report", swept.path, "--json")
    assert (status, json.loads(out)["runs"][0]["seed"]) == (0, 1)
    assert contents(swept.path / "runs") == before
    assert "holds many runs" in cli("analyze", swept.path)[2]
    assert "not a grokscope sweep" in cli("sweep", "S3", "--out", swept.runs.path[0])[2]


def test_report_summarises_the_authors_runs(published, cli):
    for name in "S5_MLP_seed1", "S5_MLP_seed2", "S5_MLP_hidden_dim_64_seed1":
        shutil.copytree(published / "groups" / name, Path("theirs", name))
    narrow, usual = json.loads(cli("report", "theirs", "--out=page", "--json")[1])["cohorts"]
    assert (narrow["set_apart"], usual["generalised"]["count"]) == (
        ["S5_MLP_hidden_dim_64_seed1"],
        2,
    )
    assert [(one["earlier"], one["later"]) for one in usual["order"]] == [("sign", "standard")]
    assert sorted(path.name for path in Path("theirs").iterdir())[0].startswith("S5")


def test_progress_leaves_out_the_steps_of_an_earlier_command(tmp_path):
    (cell,) = expand([parse_task("S3")], TINY | {"steps": 50})
    folder, name = SweepFolder(tmp_path), cell.entry.name
    gs.train("S3", **TINY, steps=30, out=folder.run(name).path)
    progress = dispatch._Progress(folder, 1, [cell])
    progress.start([cell])
    assert [progress.snapshot({name: step}, 1).share for step in (0, 30, 40)] == [0, 0, 0.5]


def test_format_1_opens(tmp_path):
    sweep = gs.load_sweep(shutil.copytree(FIXTURES / "sweep-1", tmp_path / "s"))
    assert sweep.runs[["task", "status", "steps"]].to_numpy().tolist() == [
        ["S3", "done", 12],
        ["sort", "done", 12],
    ]
    assert [gs.load(path).step for path in sweep.runs.path] == [12, 12]
    assert sweep.write_report().exists()
