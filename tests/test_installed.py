"""As someone meets it on a shared server: installed elsewhere, read-only, and cut short."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import contents, python

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_from_anywhere_read_only_and_with_no_compiler(source, tmp_path):
    if source == "wheel":
        python("-m", "build", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.resolve().as_uri()}"
    else:
        pytest.skip("This is no git checkout.")
    site, here = tmp_path / "site", tmp_path / "a földer"
    python("-m", "pip", "install", "--no-deps", "--target", site, package)
    for path in site, *site.rglob("*"):
        path.chmod(path.stat().st_mode & ~0o222)
    installed = contents(site)  # root could write anyway
    here.mkdir()
    environment = {
        "PATH": "",
        "PYTHONPATH": str(site),
        "GROKSCOPE_CACHE_DIR": str(tmp_path / "cache"),
    }

    def run(*arguments):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=here, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    script = site / "bin" / "grokscope"
    assert str(site) in run("-c", "import grokscope; print(grokscope)")
    assert "The network generalised on A5" in run(script, "train", "A5")
    if source == "wheel":  # both install the same files
        assert "Compiling" not in run(script, "train", "S3", "--steps=2")
        assert "1 runs of S3" in run(script, "sweep", "S3", "--steps=2")
        assert "groups-table-3" in run(script, "reproduce")
    assert (here / "runs/A5-mlp-1/report.html").exists()
    assert contents(site) == installed


def test_training_imports_no_tracker_and_opens_no_socket(tmp_path):
    script = f"""
import sys
network = "socket.connect", "socket.getaddrinfo"
sys.addaudithook(lambda event, _: event in network and sys.exit(event))
import grokscope as gs
gs.train("S3", steps=2, out={str(tmp_path)!r}).figures["loss"].save({str(tmp_path / "loss.pdf")!r})
print(*sys.modules)
"""
    imported = {name.partition(".")[0] for name in python("-c", script).stdout.split()}
    assert "torch" in imported
    assert not imported & {"wandb", "tensorboard", "requests", "httpx", "distributed", "sklearn"}


@pytest.mark.skipif(os.name != "posix", reason="It forks, and limits the size of files.")
def test_the_fault_script_finds_nothing():
    said = python(ROOT / "benchmarks/faults.py", "--runs=2", "--sweeps=1", "--steps=1000").stdout
    assert "Upgrade grokscope" in said
