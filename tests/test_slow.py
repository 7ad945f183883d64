"""The product as a new user meets it."""

import re
from pathlib import Path

import pytest
from helpers import python

import grokscope as gs

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("name", ["S5", "C113", "D59", "SL(2,5)", "PSL(2,7)", "D60", "C3xS4"])
def test_quick_groks_within_the_size_limit(name, tmp_path):
    run = gs.train(name, out=tmp_path, quiet=True)
    assert run.analysis.accuracy.test >= 0.999
    assert run.analysis.explained
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 50e6


@pytest.mark.parametrize(
    "settings", [{"model": "transformer"}, {"activation": "square"}, {"bias": True}]
)
def test_quick_groks_with_the_other_models(settings, tmp_path):
    result = gs.train("A5", out=tmp_path, quiet=True, **settings).analysis
    assert (result.outcome, result.explained) == ("generalised", True)


@pytest.mark.parametrize(
    "settings", [{}, {"min_length": 2, "positional": False}, {"repeats": True}]
)
def test_quick_sorts(settings, tmp_path):
    result = gs.train("sort", out=tmp_path, quiet=True, **settings).analysis
    assert result.accuracy.held_out == ("min_length" not in settings)
    assert result.accuracy.list >= (0.98 if result.repeats else 0.999)
    assert result.repeats or result.certificate.lower_bound > 0.99


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.ipynb")), ids=lambda path: path.stem)
def test_the_notebooks_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = (
        "import nbclient, nbformat, sys; from jupyter_client import AsyncKernelManager as Manager;"
        "book = nbformat.read(sys.argv[1], 4);"
        "nbclient.execute(book, km=Manager(transport='ipc')); print(book)"
    )
    assert "The network generalised" in python("-c", script, path).stdout


def test_the_wheel_trains_from_anywhere_and_writes_nothing_into_itself(tmp_path, monkeypatch):
    site = tmp_path / "site"
    python("-m", "build", "--outdir", tmp_path, ROOT)
    python("-m", "pip", "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl"))
    installed = set(site.rglob("*"))
    monkeypatch.chdir(tmp_path)
    environment = {"PYTHONPATH": site, "GROKSCOPE_CACHE_DIR": tmp_path / "cache"}
    assert str(site) in python("-c", "import grokscope; print(grokscope)", **environment).stdout
    first, second = (
        python("-B", "-m", "grokscope", "train", "S4", "--seed", seed, **environment)
        for seed in (1, 2)
    )
    assert "Compiling" in first.stderr
    assert "Compiling" not in second.stderr
    assert Path("runs/S4-mlp-2/report.html").exists()
    assert set(site.rglob("*")) == installed


@pytest.mark.parametrize(
    "snippet",
    [
        pytest.param(snippet, id=page.stem)
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
        for snippet in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    ],
)
def test_the_manuals_snippets_run(snippet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Warning" not in python("-c", snippet).stderr
