"""Kill runs and sweeps at random moments, and then spoil their folders. Exits with 1 on any fault.

    python benchmarks/faults.py [--runs 75] [--sweeps 25] [--steps 20000]

Each command is a real process. Half of the kills wait on for a file that is being written.
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import resource
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import grokscope as gs
from grokscope.cli import main

SMALL = ["A5", "--d-model=32", "--d-mlp=64"]

processes = multiprocessing.get_context("forkserver")  # which spares each command its imports
processes.set_forkserver_preload(
    ["grokscope.api.runs", "grokscope.api.sweeps", "grokscope.sweeps.dispatch"]
)


def command(arguments, log, largest_file):
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    with log.open("w") as file, contextlib.redirect_stdout(file), contextlib.redirect_stderr(file):
        main(arguments)


def start(arguments, out, log, largest_file=None):
    process = processes.Process(
        target=command, args=([*arguments, f"--out={out}"], log, largest_file)
    )
    process.start()
    return process


def finish(arguments, out, log, largest_file=None):
    (process := start(arguments, out, log, largest_file)).join()
    return process.exitcode, log.read_text()


def outcome(out):
    """The last weights and the history of each run, as bytes."""
    runs = (manifest.parent for manifest in sorted(out.rglob("run.json")))
    return [
        ({k: w.numpy().tobytes() for k, w in run.model.state_dict().items()}, run.history.to_csv())
        for run in map(gs.load, runs)
    ]


def saved_steps(out):
    """Opening a run checks its files."""
    begun = {path.parents[1] for path in out.rglob("checkpoints/*.safetensors")}
    return {run: gs.load(run).step for run in begun}


def last_save(out):
    return max((path.stat().st_mtime for path in out.rglob("checkpoints/*.safetensors")), default=0)


def is_writing(out):
    return any(name.endswith(".partial") for *_, names in os.walk(out) for name in names)


def kill_often(arguments, kills, root, rng):
    log, began = root / "log", time.time()
    assert finish(arguments, root / "straight", log)[0] == 0, log.read_text()
    seconds, expected = time.time() - began, outcome(root / "straight")
    ages, mid_write, finished, out, before = [], 0, 0, root / "killed", {}
    while len(ages) < kills or out.exists():
        process, began = start(arguments, out, log), time.time()
        process.join(rng.uniform(0, seconds) if len(ages) < kills else None)
        while len(ages) % 2 and process.is_alive() and not is_writing(out):
            time.sleep(0.0002)
        process.kill()
        ended = time.time()
        process.join()
        if process.exitcode == 0:
            assert outcome(out) == expected, "It ended with other weights or another history."
            shutil.rmtree(out)
            finished, before = finished + 1, {}
            continue
        assert process.exitcode < 0, log.read_text()
        time.sleep(0.2)  # a sweep's workers follow it
        mid_write += is_writing(out)
        steps = saved_steps(out)
        assert all(steps[run] >= step for run, step in before.items()), "A checkpoint was lost."
        ages.append(max(ended - max(last_save(out), began), 0))
        before = steps
    assert max(ages) < 60
    cells = f"`{arguments[0]}`", kills, mid_write, f"{max(ages):.1f} s", f"all {finished}"
    print("", *cells, "", sep=" | ", flush=True)
    return expected


@contextlib.contextmanager
def small_disk(path):
    """Yields a function that remounts it, or None for a user who may not mount one."""
    path.mkdir()
    if (
        not shutil.which("mount")
        or subprocess.run(["mount", "-t", "tmpfs", "tmpfs", path], capture_output=True).returncode
    ):
        yield None
        return
    try:
        yield lambda options: subprocess.run(
            ["mount", "-o", f"remount,{options}", path], check=True
        )
    finally:
        subprocess.run(["umount", path], check=True)


def spoil(arguments, root, expected):
    log, straight = root / "log", root / "straight"

    def refused(fault, words, out, largest_file=None):
        status, said = finish(arguments, out, log, largest_file)
        assert (status, words in said) == (2, True), said
        print(f'| {fault} | Refused: "{words}" |')

    def mended(fault, out):
        status, said = finish(arguments, out, log)
        assert (status, outcome(out)) == (0, expected), said
        print(f"| {fault} | The same weights and history |", flush=True)

    def copy(name):
        return shutil.copytree(straight, root / name)

    with small_disk(root / "disk") as remount:
        out = root / "disk" / "run"
        if remount:
            remount("size=1m")
            refused("A full disk", "No space left", out)
            remount("size=100m,ro")
            refused("A read-only folder", "Read-only", out)
            remount("rw")
        else:
            refused("A limit on the size of files", "File too large", out, 100_000)
            if os.geteuid():
                out.chmod(0o555)
                refused("A read-only folder", "Permission denied", out)
                out.chmod(0o755)
        mended("The same command, once it can write", out)

    latest = max((out := copy("truncated")).glob("checkpoints/*"))
    latest.write_bytes(latest.read_bytes()[:-100])
    assert gs.load(out).step < gs.load(straight).step
    mended("A truncated checkpoint", out)
    latest = max((out := copy("flipped")).glob("checkpoints/*"))
    latest.write_bytes((content := latest.read_bytes())[:-1] + bytes([content[-1] ^ 1]))
    assert gs.load(out).step < gs.load(straight).step
    mended("One flipped bit in a checkpoint", out)
    for name in "analysis.json", "history.csv":
        ((out := copy(f"no-{name}")) / name).unlink()
        mended(f"No `{name}`", out)
        assert (out / name).exists()
    ((out := copy("no-task")) / "task.safetensors").unlink()
    refused("No `task.safetensors`", "is missing", out)
    manifest = (out := copy("edited")) / "run.json"
    manifest.write_text(manifest.read_text().replace('"seed": 1', '"seed": 7'))
    refused("A changed digit in `run.json`", "is damaged", out)
    manifest = (out := copy("newer")) / "run.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 2', '"format_version": 99'))
    refused("A newer format", "Upgrade grokscope", out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=75, help="kills of a run")
    parser.add_argument("--sweeps", type=int, default=25, help="kills of a sweep")
    parser.add_argument("--steps", type=int, default=20_000, help="of a run, and of a whole sweep")
    counts, rng = parser.parse_args(), random.Random(0)
    run = ["train", *SMALL, f"--steps={counts.steps}", "--threads=1"]
    sweep = ["sweep", *SMALL, f"--steps={counts.steps // 2}", "--seeds=1-2", "--workers=1"]
    with tempfile.TemporaryDirectory() as runs, tempfile.TemporaryDirectory() as sweeps:
        finish(["train", "A5", "--steps=1"], Path(runs, "compiled"), Path(runs, "log"))
        print(
            "| Command | Kills | In a write | Oldest last checkpoint | Ended bit for bit the same |"
        )
        print("|---|---|---|---|---|")
        expected = kill_often(run, counts.runs, Path(runs), rng)
        kill_often(sweep, counts.sweeps, Path(sweeps), rng)
        print("\n| Fault | Result |\n|---|---|")
        spoil(run, Path(runs), expected)
