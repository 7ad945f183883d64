"""Workers that die, expire or belong to the user. Every server listens on 127.0.0.1."""

import asyncio
import itertools
import json
import signal
import subprocess
import sys
import time
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import psutil
import pytest
from distributed import Client, KilledWorker, LocalCluster, Worker, get_worker
from helpers import flags, python, same_weights, wait_until
from inline_cluster import run_inline, skip_pages

import grokscope as gs
from grokscope.sweeps.cluster import Cluster
from grokscope.training import loop

TINY = {"d_model": 8, "d_mlp": 12}
# Several checkpoints long.
LONG = {"seeds": "1-3", "steps": 50_000, "d_model": 64, "d_mlp": 128, "lr": 0.001}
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
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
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
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, processes=False, **options) as cluster,
        Client(cluster) as client,
    ):
        monkeypatch.setattr("grokscope.sweeps.placement._on_gpu", lambda *_: True)
        settings = {"scheduler": client, "steps": 5, "engine": "torch", "quiet": True} | TINY
        assert (
            len(gs.sweep("S3", "sort", seeds=range(3), out=tmp_path, **settings).analysis.cohorts)
            == 2
        )
        monkeypatch.setattr("grokscope.runs.sweep_folder.SweepFolder.holds", lambda *_: False)
        with pytest.raises(gs.GrokscopeError, match="cannot see or write"):
            gs.sweep("S3", out=tmp_path / "unshared", **settings)
        assert client.status == "running"


@contextmanager
def short_lived_workers(count, seconds):
    """Yield a client whose workers expire or are lost, by turns. Dask itself retries nothing."""
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    no_retries = {"scheduler_kwargs": {"allowed_failures": 0}}
    cluster = LocalCluster(n_workers=0, processes=False, **no_retries, **loopback)

    async def replace_forever():
        for is_lost in itertools.cycle([False, True]):
            address = cluster.scheduler_address
            async with Worker(address, nthreads=1, memory_limit=0, **loopback) as worker:
                await asyncio.sleep(seconds)
                if is_lost:
                    await cluster.scheduler.remove_worker(worker.address, stimulus_id="lost")
                else:
                    await worker.close_gracefully()  # as at the end of `--lifetime`
                await worker.finished()

    with cluster, Client(cluster, set_as_default=False) as client:
        events = cluster.loop.asyncio_loop
        jobs = [asyncio.run_coroutine_threadsafe(replace_forever(), events) for _ in range(count)]
        try:
            yield client
        finally:
            for job in jobs:
                job.cancel()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_runs_that_outlast_every_worker_end_bit_identical(tmp_path, monkeypatch):
    settings = {"seeds": range(20), "steps": 20, "engine": "torch", "quiet": True} | TINY
    with monkeypatch.context() as patch:
        run_inline(patch)
        straight = gs.sweep("S3", out=tmp_path / "straight", **settings)

    record, train, starts = loop.Loop.record_steps, loop.train, []
    monkeypatch.setattr(loop.Loop, "record_steps", lambda *given: (time.sleep(0.2), record(*given)))
    monkeypatch.setattr("grokscope.sweeps.work._REPORT_SECONDS", 0.1)
    # On busy cores, a few of these workers in a row can expire before a run has made a step.
    monkeypatch.setattr("grokscope.sweeps.cluster._ATTEMPTS", 30)
    monkeypatch.setattr(
        "grokscope.experiment.run.train", lambda *given: (starts.append(1), train(*given))
    )
    skip_pages(monkeypatch)
    with short_lived_workers(6, seconds=2) as client:  # a run takes 4 seconds
        sweep = gs.sweep("S3", out=tmp_path / "expiring", scheduler=client, **settings)
    assert len(starts) >= 40
    assert_same(sweep, straight)


@pytest.mark.parametrize(("saves", "submissions"), [(0, 3), (5, 8)])
def test_a_run_is_given_up_after_three_lost_workers_in_a_row(saves, submissions, monkeypatch):
    """Each worker is lost before it reports. The first few have saved a step by then."""
    client, cell = Mock(status="running"), Mock()

    def submit(*_, key):
        (future := Future()).set_exception(KilledWorker(key, Mock(), 0))
        return future

    client.submit.side_effect = submit
    monkeypatch.setattr(Cluster, "_saved_steps", lambda *_: min(client.submit.call_count, saves))
    cluster, ended = Cluster(client, Mock()), []
    cluster.submit([cell])
    while cluster.pending:
        ended += cluster.collect(0)
    assert client.submit.call_count == submissions
    assert "died several times" in ended[0][1]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_run_that_never_gets_further_fails_in_the_end(tmp_path, monkeypatch):
    def stall(options, cells, report, is_wanted):
        worker = get_worker()
        wait_until(lambda: worker.status.name != "running", 10)

    monkeypatch.setattr("grokscope.sweeps.cluster.work", stall)
    skip_pages(monkeypatch)
    with short_lived_workers(1, seconds=0.5) as client:
        sweep = gs.sweep("S3", out=tmp_path, scheduler=client, steps=1, quiet=True, **TINY)
    assert "died several times" in sweep.runs.error[0]


@pytest.mark.slow
def test_own_models_reach_the_workers_and_their_runs_open_without_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("nets.py").write_text(
        "from torch import nn\n"
        "def narrow():\n"
        "    return nn.Sequential(nn.Embedding(6, 4), nn.Flatten(), nn.ReLU(), nn.Linear(8, 6))\n"
    )
    Path("script.py").write_text(
        "import torch, nets, grokscope as gs\n"
        "gs.sweep('S3', model=nets.narrow, optimizer=lambda p: torch.optim.SGD(p, lr=1), steps=5,"
        " out='own', workers=1)"
    )
    python("script.py")
    assert gs.load_sweep("own").runs.status.tolist() == ["done"]
    monkeypatch.setattr("grokscope.runs.results.ANALYSIS_VERSION", 99)
    (path,) = gs.load_sweep("own").runs.query("status == 'done'").path
    assert "from an earlier version" in gs.load(path).analysis.warnings[-1]
