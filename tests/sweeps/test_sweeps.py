"""Grids, sweep folders and clusters. Every server listens on 127.0.0.1."""

import json
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import psutil
import pytest
from helpers import FIXTURES, contents, flags, python, same_weights, wait_until
from hypothesis import given
from hypothesis import strategies as st

import grokscope as gs
from grokscope.ranges import listed, whole
from grokscope.runs.sweep_folder import SweepFolder
from grokscope.sweeps import dispatch
from grokscope.sweeps.grid import expand
from grokscope.tasks.registry import parse_task

TINY = {"d_model": 8, "d_mlp": 12}
HOSTILE = "=1+1</script><b>"


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1-3,7", [1, 2, 3, 7]),
        ("[1, 2]", [1, 2]),
        ("2..3", [2, 3]),
        ("1e3,2.5k,1_0", [1000, 2500, 10]),
    ],
)
def test_lists_as_people_type_them(text, values):
    assert [*map(whole, listed("steps", text))] == values


@given(st.text("0123456789-.,_ekm[] ", max_size=12))
def test_any_list_gives_runs_or_our_own_error(text):
    if "-" not in text and ".." not in text:  # a range could be long
        try:
            cells = expand([parse_task("C2")], {"seeds": text}, [])
        except gs.GrokscopeError:
            return
        assert all(isinstance(cell.settings["seed"], int) for cell in cells)


def test_a_grid_has_each_run_once_with_the_settings_that_apply_to_it():
    given = {"seeds": "1,2,1", "model": "mlp,transformer", "heads": [1, 2], "length": 3}
    assert [
        cell.entry.name for cell in expand([parse_task("S3"), parse_task("sort")], given, [])
    ] == [
        f"{name}-{seed}"
        for name in [
            "S3-mlp",
            *(f"{t}-transformer-heads_{h}" for t in ("S3", "sort") for h in (1, 2)),
        ]
        for seed in (1, 2)
    ]


def test_impossible_combinations_are_left_out_aloud():
    said = []
    assert (
        len(expand([parse_task("sort")], {"length": [3, 9], "values": [5, 20]}, [], said.append))
        == 3
    )
    assert "Leaving out 1" in said[0]
    with pytest.raises(gs.GrokscopeError, match="without repeats"):
        expand([parse_task("sort")], {"length": 9, "values": 5}, [])


def test_a_larger_grid_keeps_the_names_of_earlier_runs():
    (first,) = expand([parse_task("S3")], {"lr": 0.1}, [])
    later = expand([parse_task("S3")], {"lr": "1e-1,0.2"}, [first.entry])
    assert [cell.entry.name for cell in later] == ["S3-mlp-1", "S3-mlp-lr_0.2-1"]
    assert expand([parse_task("S3")], {"lr": 0.3}, [first.entry])[0].entry.name == "S3-mlp-1-2"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["S3", "--seeds=5-1"], "a range goes up"),
        (["S3", "--steps=1,000"], "write 1_000"),
        (["S3", "--lr=0.1,fast"], "lr cannot be 'fast'"),
        (["S3", "--repeats"], "applies to none"),
        (["S3", "--seeds=1-99", "--split-seed=1-99", "--steps=1-99"], "970,299 runs"),
        (["S3", "--workers=2", "--scheduler=tcp://127.0.0.1:1"], "either workers"),
        (["--seeds=1"], "at least one task"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(arguments, words, cli, tmp_path):
    status, _, error = cli("sweep", *arguments)
    assert (status, words in error, [*tmp_path.iterdir()]) == (2, True, [])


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


def test_seeds_are_batched_only_on_a_gpu():
    def sizes(**settings):
        cells = expand([parse_task("S3")], {"seeds": range(20), "lr": [0.1, 0.2]} | settings, [])
        return [len(batch) for batch in dispatch._batches(cells, is_local=False)]

    assert (sizes(device="cuda"), set(sizes())) == ([16, 4, 16, 4], {1})


def test_progress_leaves_out_the_steps_of_an_earlier_command(tmp_path):
    (cell,) = expand([parse_task("S3")], TINY | {"steps": 50}, [])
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


LONG = {"seeds": "1-3", "steps": 50_000, "d_model": 64, "lr": 0.001}  # several checkpoints long
GROKSCOPE = (  # a shell may have started the tests with Ctrl-C ignored
    "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
    "from grokscope.cli import main; main()"
)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return gs.sweep("S4", out=tmp_path_factory.mktemp("undisturbed"), quiet=True, **LONG)


def assert_same(sweep, other):
    assert set(sweep.runs.status) == {"done"}
    for paths in zip(sweep.runs.path, other.runs.path, strict=True):
        one, two = map(gs.load, paths)
        assert same_weights(one.model, two.model)
        pd.testing.assert_frame_equal(one.history, two.history)


def start(stack, program, *arguments):
    how = ["-c", GROKSCOPE] if program == "grokscope" else ["-m", program]
    process = stack.enter_context(subprocess.Popen([sys.executable, *how, *arguments]))
    stack.callback(process.kill)
    return process


def is_under_way(folder):
    return any(int(path.stem) for path in folder.glob("runs/*/checkpoints/[0-9]*"))


@pytest.mark.slow
def test_a_worker_killed_mid_run_changes_nothing(undisturbed, tmp_path):
    loopback = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    with ExitStack() as stack:
        file = tmp_path / "scheduler.json"
        start(stack, "dask", "scheduler", "--port=0", f"--scheduler-file={file}", *loopback)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        worker = "dask", "worker", address, "--nthreads=1", "--no-nanny", *loopback
        victim, _ = start(stack, *worker), start(stack, *worker)
        out = tmp_path / "sweep"
        sweep = start(
            stack,
            "grokscope",
            "sweep",
            "S4",
            f"--out={out}",
            f"--scheduler={address}",
            *flags(LONG),
        )

        def held():
            paths = (Path(one.path) for one in psutil.Process(victim.pid).open_files())
            return [path.parent for path in paths if path.name == ".lock"]

        wait_until(lambda: any(len([*run.glob("checkpoints/[0-9]*")]) > 1 for run in held()))
        (run,) = held()
        victim.kill()
        assert 0 < gs.load(run).step < LONG["steps"]
        assert sweep.wait(900) == 0
    assert_same(gs.load_sweep(out), undisturbed)


@pytest.mark.slow
def test_a_stopped_sweep_leaves_no_process_and_carries_on(undisturbed, tmp_path):
    for how, status in (signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130):
        with ExitStack() as stack:
            fewer = flags(LONG | {"seeds": "1-2"})
            sweep = start(stack, "grokscope", "sweep", "S4", f"--out={tmp_path}", *fewer)
            children = psutil.Process(sweep.pid).children
            wait_until(lambda: children() and is_under_way(tmp_path))  # noqa: B023
            workers = children()
            sweep.send_signal(how)
            assert sweep.wait(60) == status
            wait_until(lambda: not any(map(is_alive, workers)), 20)  # noqa: B023
    assert "unfinished" in set(gs.load_sweep(tmp_path).runs.status)
    assert_same(gs.sweep("S4", out=tmp_path, quiet=True, **LONG), undisturbed)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_users_client_is_checked_first_and_left_open(tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, processes=False, **options) as cluster,
        Client(cluster) as client,
    ):
        monkeypatch.setattr(dispatch, "_on_gpu", lambda *_, **__: True)
        settings = {"scheduler": client, "steps": 5, "engine": "torch", "quiet": True} | TINY
        assert (
            len(gs.sweep("S3", "sort", seeds=range(3), out=tmp_path, **settings).analysis.cohorts)
            == 2
        )
        monkeypatch.setattr("grokscope.runs.sweep_folder.SweepFolder.holds", lambda *_: False)
        with pytest.raises(gs.GrokscopeError, match="cannot see or write"):
            gs.sweep("S3", out=tmp_path / "unshared", **settings)
        assert client.status == "running"


def test_workers_have_to_fit_in_memory(tmp_path, monkeypatch, cli):
    monkeypatch.setattr("grokscope.sweeps.dispatch.usable_memory", lambda: 1_200_000_000)
    monkeypatch.setattr("grokscope.sweeps.dispatch.usable_cores", lambda: 64)
    sweep = "sweep", "S3", "--seeds=1-2", "--steps=1", "--d-model=4", "--d-mlp=4"
    status, _, error = cli(*sweep, "--workers=2")
    assert (status, "about 0.5 GB" in error, "at most 1 with" in error) == (2, True, True)
    status, *said = cli(*sweep)
    assert (status, "on 1 worker," in "".join(said)) == (0, True)
